"""Checkpoints written by `probe train`, the bundled ones included."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from vaeprobe.adapters.families.common.reference import ReferenceAdapter
from vaeprobe.adapters.families.native_paraphrase import paraphrase_adapter
from vaeprobe.adapters.loading.provenance import provenance
from vaeprobe.adapters.loading.source import Source
from vaeprobe.adapters.loading.weights import filled
from vaeprobe.protocols import Encoder
from vaeprobe.reference_models.config import VaeConfig
from vaeprobe.reference_models.families import PARAPHRASER
from vaeprobe.reference_models.native import NativeFile, is_native
from vaeprobe.reference_models.paraphrase.network import Paraphraser
from vaeprobe.reference_models.paraphrase.presets import ParaphraserConfig
from vaeprobe.reference_models.tokenization import SPLITTERS
from vaeprobe.reference_models.vae import TextVae
from vaeprobe.utils.files import digest, is_file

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
    info = replace(
        provenance(source, FAMILY, weights.sha256, seed=file.settings.get("seed")),
        files=[source.path],
        data=data,
        data_columns=file.columns,
        architecture=file.preset,
        hyperparameters=_hyperparameters(file),
        notes=[f"{file.preset}, trained by `probe train` on {' and '.join(map(str, file.devices))}."],
        warnings=warnings,
    )
    network = filled(lambda: _network(file, source.path), replace(weights, tensors=file.weights))
    if isinstance(network, Paraphraser):
        return paraphrase_adapter(network, file, info)
    info = replace(info, regularised=not network.config.deterministic)
    return ReferenceAdapter(network, file.words(), info, SPLITTERS[file.tokenization])


def _network(file: NativeFile, path: Path) -> Paraphraser | TextVae:
    if file.family == PARAPHRASER:
        return Paraphraser(file.network_config(ParaphraserConfig, path))
    return TextVae(file.network_config(VaeConfig, path))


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
