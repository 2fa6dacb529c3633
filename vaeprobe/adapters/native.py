"""Checkpoints written by `probe train`, the bundled ones included."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

from torch import nn

from vaeprobe.adapters.size_limits import built_for
from vaeprobe.adapters.source import Source
from vaeprobe.adapters.weights import Weights, load_strictly
from vaeprobe.protocols import Encoder, ModelInfo
from vaeprobe.reference_models.families import FAMILIES
from vaeprobe.reference_models.native import NativeFile, is_native
from vaeprobe.utils.files import digest, is_file

Network = TypeVar("Network", bound=nn.Module)

FAMILY = "native"


def detects(source: Source) -> bool:
    return is_native(source.weights.content)


def load(source: Source) -> Encoder:
    source.allow_options(())
    weights = source.weights
    file = NativeFile.parse(weights.content, source.path)
    data, warnings = _find_data(file, source)
    if not file.key:
        warnings.append("Training did not finish: these are the last good weights of a run that diverged.")
    if source.vocab is not None:
        warnings.append(f"{source.vocab} was not used: the checkpoint holds its own vocabulary.")
    info = ModelInfo(
        family=FAMILY,
        device=source.device,
        path=source.name,
        sha256=weights.sha256,
        fingerprint=digest(FAMILY, weights.sha256),
        files=[source.path],
        data=data,
        data_columns=file.columns,
        architecture=file.preset,
        hyperparameters=_hyperparameters(file),
        seed=file.settings.get("seed"),
        notes=[f"{file.preset}, trained by `probe train` on {' and '.join(map(str, file.devices))}."],
        warnings=warnings,
    )
    adapt = import_module(FAMILIES[file.family].adapter).adapt
    model: Encoder = adapt(file, replace(weights, tensors=file.weights), info)
    return model


def filled_network(
    build: Callable[[Any], Network], config_type: type, file: NativeFile, weights: Weights
) -> Network:
    with built_for(weights.path):
        network = build(file.network_config(config_type, weights.path))
    load_strictly(network, weights)
    return network


def _hyperparameters(file: NativeFile) -> dict[str, Any]:
    """The main settings, and a digest of all but the seed, so that only replicas count as seeds."""
    settings = file.config | file.settings | {"seed": None, "first_phase": None}
    names = {"d": "latent_size", "hidden": "decoder_size", "rate": "rate"}
    shown = {name: settings[key] for name, key in names.items() if key in settings}
    return shown | {"settings": digest(settings, file.vocabulary)[:6]}


def _find_data(file: NativeFile, source: Source) -> tuple[dict[str, Path], list[str]]:
    found, warnings = {}, []
    for split, place in file.data.items():
        if "name" in place:
            found[split] = Path(str(place["name"]))
        elif candidates := _candidates(place, source):
            same = [path for path in candidates if path.stat().st_size == place.get("bytes")]
            found[split] = (same or candidates)[0]
            if not same and source.corpus is None:
                warnings.append(f"{found[split]} is not the size it had when this model was trained.")
    return found, warnings


def _candidates(place: Mapping[str, Any], source: Source) -> list[Path]:
    """Where a file may be: moved along with the checkpoint, still in place, or under a parent folder."""
    beside = source.path.resolve().parent / str(place.get("relative", ""))
    paths = [beside.resolve()] if is_file(beside) else []
    located = source.locate(place.get("path"))
    return [*paths, located] if located else paths
