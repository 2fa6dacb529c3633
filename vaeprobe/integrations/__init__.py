"""Callbacks that probe a model while a trainer trains it. docs/during-training.md is the guide."""
