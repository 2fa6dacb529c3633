"""A folder that `save_pretrained` wrote for a class that `transformers` does not have."""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from vaeprobe.adapters.loading.hub import download
from vaeprobe.adapters.loading.size_limits import MAX_LAYERS
from vaeprobe.adapters.loading.source import Source, read_json
from vaeprobe.adapters.loading.weights import Weights
from vaeprobe.utils.errors import InputError
from vaeprobe.utils.files import is_file

_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")


class Config(SimpleNamespace):
    """The fields of config.json that a family reads, with its class's defaults for the missing ones."""

    def __init__(self, source: Source, defaults: Mapping[str, Any]) -> None:
        path = source.folder / "config.json"
        saved = read_json(path)
        super().__init__(path=path, **{name: saved.get(name, default) for name, default in defaults.items()})
        for name, default in defaults.items():
            self.require(name, _is_like(getattr(self, name), default))
            if name.endswith(("_layers", "_blocks")):
                self.require(name, getattr(self, name) <= MAX_LAYERS)

    def require(self, name: str, supported: bool) -> None:
        if not supported:
            raise InputError(
                f"{self.path} has {name} = {json.dumps(getattr(self, name))[:60]}, which is not supported.",
                "If training really used that setting, wrap the model yourself and pass --adapter.",
            )

    def values(self, *names: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names}


def _is_like(value: object, default: object) -> bool:
    """A default of None stands for an optional number."""
    if isinstance(value, float) and not math.isfinite(value):
        return False
    if default is None or isinstance(default, float):
        return type(value) in (int, float, type(default))
    return type(value) is type(default) and not (type(value) is int and value < 0)


def folder_weights(source: Source) -> Weights:
    if source.path.is_file() and source.path.name != "config.json":
        return source.weights
    if file := first_file(source, [source.folder / name for name in _WEIGHT_FILES]):
        return source.read(file)
    raise InputError(
        f"{source.folder} holds neither {' nor '.join(_WEIGHT_FILES)}.",
        "Use the complete folder. Save weights that are in several shards again as one file.",
    )


def first_file(source: Source, paths: Sequence[Path]) -> Path | None:
    """The first that exists. A Hub repository is asked only if none is cached, so that this works offline."""
    if (found := next(filter(is_file, paths), None)) or not source.repository:
        return found
    snapshot = next(folder for folder in paths[0].parents if folder.parent.name == "snapshots")
    names = (path.relative_to(snapshot).as_posix() for path in paths if path.is_relative_to(snapshot))
    return next(filter(None, (download(source.repository, name, snapshot.name) for name in names)), None)
