"""The papers' networks, their presets, and the native checkpoint file."""

from vaeprobe.reference_models.families import bundled_path

__all__ = ["bundled_path"]
