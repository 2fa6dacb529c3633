"""The text VAEs among the native checkpoints."""

from dataclasses import replace

from vaeprobe.adapters.native import filled_network
from vaeprobe.adapters.reference import ReferenceAdapter
from vaeprobe.adapters.weights import Weights
from vaeprobe.protocols import ModelInfo
from vaeprobe.reference_models.config import VaeConfig
from vaeprobe.reference_models.native import NativeFile
from vaeprobe.reference_models.tokenization import SPLITTERS
from vaeprobe.reference_models.vae import TextVae


def adapt(file: NativeFile, weights: Weights, info: ModelInfo) -> ReferenceAdapter:
    network = filled_network(TextVae, VaeConfig, file, weights)
    info = replace(info, regularised=not network.config.deterministic)
    return ReferenceAdapter(network, file.words(), info, SPLITTERS[file.tokenization])
