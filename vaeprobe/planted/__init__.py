"""Models of the generated corpus whose latent holds exactly what was put there, as ordinary adapters."""

from vaeprobe.planted.catalogue import NAMES, grammar_language_model, planted, planted_mix
from vaeprobe.planted.peaks import PeakedEncoder

__all__ = ["NAMES", "PeakedEncoder", "grammar_language_model", "planted", "planted_mix"]
