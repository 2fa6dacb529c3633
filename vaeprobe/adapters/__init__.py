"""Reading checkpoints. Each family is a module with `detects(source)` and `load(source)`."""

from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from vaeprobe.adapters.fit import judge_fit, measure_fit
from vaeprobe.adapters.source import Source, sample_texts
from vaeprobe.corpus import corpus_from_files
from vaeprobe.errors import InputError, suggest
from vaeprobe.protocols import Encoder, info_of, why_not

# In the order of detection. A module is imported only when its turn comes.
FAMILIES = {
    "he-li-bosc": "vaeprobe.adapters.lineage",
}
WEIGHT_SUFFIXES = (".pt", ".pth", ".ckpt", ".pytorch", ".safetensors")


def load_checkpoint(source: Source, adapter: str | None = None) -> Encoder:
    source = replace(source, path=_weights_file(source.path))
    if adapter is not None and adapter not in FAMILIES:
        raise InputError(f"There is no adapter named {adapter!r}.", suggest(adapter, FAMILIES))
    for name in [adapter] if adapter else FAMILIES:
        family = import_module(FAMILIES[name])
        if adapter or family.detects(source):
            return _checked(family.load(source), source)
    keys = ", ".join(list(source.weights.tensors)[:4]) or "none"
    raise InputError(
        f"{source.name} is of no known family (its first keys: {keys}).",
        "Wrap the model yourself and pass --adapter.",
    )


def checkpoints_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.suffix in WEIGHT_SUFFIXES and path.is_file())


def _weights_file(path: Path) -> Path:
    if not path.exists():
        raise InputError(
            f"The checkpoint {path} does not exist.", "Give the path of a weights file or a run folder."
        )
    if not path.is_dir():
        return path
    found = [path / "model.pt"] if (path / "model.pt").is_file() else checkpoints_in(path)
    if len(found) != 1:
        names = ", ".join(file.name for file in found[:6]) or "none"
        raise InputError(f"{path} does not hold exactly one checkpoint (found: {names}).", "Name the file.")
    return found[0]


def _checked(model: Any, source: Source) -> Encoder:
    """Try the vocabulary on some text: the run's own where it can be found, since other text fits worse."""
    info = info_of(model)
    if why_not(model, "score") is None:
        if texts := sample_texts(corpus_from_files(info.data) if info.data else source.corpus):
            certain = info.vocabulary_certain or source.trust_vocab
            if warning := judge_fit(measure_fit(model, texts), source.name, certain):
                model.info = replace(info, warnings=[*info.warnings, warning])
    assert isinstance(model, Encoder)
    return model
