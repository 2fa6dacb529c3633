"""The part of a `ModelInfo` that every family fills in alike: where the model came from."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from vaeprobe.adapters.loading.source import Source
from vaeprobe.protocols import ModelInfo
from vaeprobe.utils.files import digest


def provenance(source: Source, family: str, sha256: str, *decisive: object, seed: object = None) -> ModelInfo:
    """`sha256` is that of the weights, and `decisive` is all else that shapes the model's outputs."""
    return ModelInfo(
        family=family,
        device=source.device,
        path=source.name,
        sha256=sha256,
        fingerprint=digest(family, sha256, *decisive),
        seed=seed if isinstance(seed, int) else None,
    )


def recorded_splits(source: Source, arguments: Mapping[str, Any], **keys: str) -> dict[str, Path]:
    """The files that can still be found. `keys` gives, for each split, the training argument that names it."""
    return {split: path for split, key in keys.items() if (path := source.locate(arguments.get(key)))}
