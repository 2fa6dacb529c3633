"""The papers' networks, their presets, and the native checkpoint file."""
