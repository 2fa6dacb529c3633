"""Batching, noise, scoring and search: written once, for every adapter and every probe."""
