"""The text VAEs among the native checkpoints."""

from dataclasses import replace

from vaeprobe.adapters.reference import ReferenceAdapter
from vaeprobe.adapters.weights import Weights, load_strictly
from vaeprobe.protocols import ModelInfo
from vaeprobe.reference_models.config import VaeConfig
from vaeprobe.reference_models.native import NativeFile, damaged
from vaeprobe.reference_models.tokenization import SPLITTERS
from vaeprobe.reference_models.vae import TextVae


def adapt(file: NativeFile, weights: Weights, info: ModelInfo) -> ReferenceAdapter:
    try:
        network = TextVae(VaeConfig(**file.config))
    except (TypeError, ValueError, KeyError, RuntimeError) as error:
        raise damaged(weights.path, "config") from error
    if network.config.vocabulary_size != len(file.vocabulary):
        raise damaged(weights.path, "vocabulary")
    load_strictly(network, weights)
    info = replace(info, regularised=not network.config.deterministic)
    return ReferenceAdapter(network, file.words(), info, SPLITTERS[file.tokenization])
