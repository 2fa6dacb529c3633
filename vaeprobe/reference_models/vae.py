"""An encoder and a decoder, combined into any model of Bosc & Vincent (2020)."""

from torch import nn

from vaeprobe.reference_models.config import VaeConfig
from vaeprobe.reference_models.decoders import LstmDecoder, UnigramDecoder
from vaeprobe.reference_models.encoders import PoolingEncoder


class TextVae(nn.Module):
    def __init__(self, config: VaeConfig) -> None:
        super().__init__()
        self.config = config
        self.encoder = PoolingEncoder(config) if config.encoder else None
        self.decoder = LstmDecoder(config) if config.decoder == "lstm" else UnigramDecoder(config)
