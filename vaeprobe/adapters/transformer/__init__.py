"""Any `transformers` encoder and decoder, joined by a latent. docs/adapters.md has examples."""

from vaeprobe.adapters.transformer.adapter import TransformerAdapter
from vaeprobe.adapters.transformer.decoder import LatentDecoder
from vaeprobe.adapters.transformer.encoder import PooledEncoder

__all__ = ["LatentDecoder", "PooledEncoder", "TransformerAdapter"]
