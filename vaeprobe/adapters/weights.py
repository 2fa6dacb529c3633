"""Finding the state dict in a file, and loading it with every key accounted for."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from vaeprobe.adapters.tensor_files import read_object
from vaeprobe.utils.errors import CheckFailedError, InputError
from vaeprobe.utils.files import file_sha256

_STATE_DICT_ENTRIES = ("state_dict", "model_state_dict", "model", "model_state", "net", "module")
_WRAPPERS = ("module", "_orig_mod")
_HALVES = ("encoder", "decoder", "transformer")  # part of a model's own keys even when all keys share it


@dataclass(frozen=True)
class Weights:
    path: Path
    sha256: str
    content: Any  # the file's object as it was saved
    tensors: dict[str, Tensor]  # its state dict; empty if it is not one
    notes: tuple[str, ...] = ()

    def shape(self, key: str, dimensions: int = 2) -> tuple[int, ...]:
        tensor = self.tensors.get(key)
        if tensor is None or tensor.dim() != dimensions:
            problem = "lacks" if tensor is None else "has the wrong number of dimensions in"
            raise InputError(f"{self.path} {problem} {key}.", "Use the complete file that training saved.")
        if not tensor.numel():
            raise InputError(f"In {self.path}, {key} is empty.", "Use the complete file that training saved.")
        return tuple(tensor.shape)

    @property
    def arguments(self) -> dict[str, Any]:
        """The training arguments saved beside the state dict, if any."""
        entries = self.content if isinstance(self.content, Mapping) else {}
        return as_arguments(entries.get("args") or entries.get("hyper_parameters"))

    def count(self, pattern: str) -> int:
        """How many of the keys `pattern.format(0)`, `pattern.format(1)`, ... there are."""
        return next(index for index in itertools.count() if pattern.format(index) not in self.tensors)

    def under(self, prefix: str) -> "Weights":
        inside = {key.removeprefix(prefix): t for key, t in self.tensors.items() if key.startswith(prefix)}
        return replace(self, tensors=inside)

    def without(self, prefix: str) -> "Weights":
        return replace(self, tensors={k: t for k, t in self.tensors.items() if not k.startswith(prefix)})


def read_weights(path: Path, allow_pickle: bool = False) -> Weights:
    content = read_object(path, allow_pickle)
    notes: list[str] = []
    tensors = without_wrappers(_state_dict(content, notes), path, notes)
    widths = {tensor.element_size() for tensor in tensors.values() if tensor.is_floating_point()}  # in bytes
    if widths & {1, 2}:
        precision = "8-bit" if 1 in widths else "half"
        notes.append(f"The weights were saved in {precision} precision, and are computed in float32.")
    return Weights(path, file_sha256(path), content, tensors, tuple(notes))


def as_arguments(saved: object) -> dict[str, Any]:
    """The fields of an `argparse.Namespace` or a dict."""
    return dict(saved) if isinstance(saved, Mapping) else dict(getattr(saved, "__dict__", {}))


def _is_state_dict(value: object) -> bool:
    return (
        isinstance(value, Mapping)
        and len(value) > 0
        and all(isinstance(key, str) and isinstance(tensor, Tensor) for key, tensor in value.items())
    )


def _state_dict(content: Any, notes: list[str]) -> dict[str, Tensor]:
    if isinstance(content, nn.Module):
        return content.state_dict()
    if _is_state_dict(content):
        return dict(content)
    if not isinstance(content, Mapping):
        return {}
    entries = {
        name: _state_dict(value, notes)
        for name, value in content.items()
        if isinstance(value, nn.Module) or _is_state_dict(value)
    }
    if {"encoder", "decoder"} == entries.keys():
        notes.append("The weights are the file's entries 'encoder' and 'decoder'.")
        return {f"{half}.{key}": tensor for half in entries for key, tensor in entries[half].items()}
    named = [name for name in _STATE_DICT_ENTRIES if name in entries] or list(entries)
    if len(named) != 1:
        return {}
    others = [repr(name) for name in entries if name != named[0]]
    unused = f"; {', '.join(others)} went unused" if others else ""
    notes.append(f"The weights are the file's entry {named[0]!r}{unused}.")
    return entries[named[0]]


def without_wrappers(tensors: dict[str, Tensor], path: Path, notes: list[str]) -> dict[str, Tensor]:
    """Drop the names that DataParallel, torch.compile and trainer classes put in front of a model's own."""
    paths = [key.split(".") for key in tensors]
    removed = [name for name in _WRAPPERS if any(name in parts[:-1] for parts in paths)]
    paths = [[part for part in parts[:-1] if part not in _WRAPPERS] + parts[-1:] for parts in paths]
    while _share_an_owner(paths):
        removed.append(paths[0][0])
        paths = [parts[1:] for parts in paths]
    stripped = dict(zip(map(".".join, paths), tensors.values(), strict=True))
    if len(stripped) != len(tensors):
        raise InputError(
            f"{path} holds the same keys with and without a wrapper's prefix.", "Save only one copy."
        )
    if removed:
        notes.append(
            f"Removed from the keys: {', '.join(f'{name}.' for name in removed)} (a wrapper's prefix)."
        )
    return stripped


def _share_an_owner(paths: list[list[str]]) -> bool:
    """Whether all keys start with one attribute's name, such as a Lightning module's `model.`."""
    owners = {parts[0] for parts in paths}
    holds_layers = all(len(parts) > 2 and not parts[1].isdecimal() for parts in paths)
    return len(owners) == 1 and holds_layers and owners.isdisjoint(_HALVES)


def load_strictly(
    network: nn.Module,
    weights: Weights,
    renames: Mapping[str, str] | None = None,
    ignored: Iterable[str] = (),
) -> None:
    """Fill `network`. `renames` maps the network's key prefixes to the file's."""
    expected = network.state_dict()
    file_keys = {key: _renamed(key, renames or {}) for key in expected}
    tensors = weights.tensors
    if unknown := tensors.keys() - file_keys.values() - set(ignored):
        raise InputError(
            f"{weights.path} has keys that this family does not have: {some(unknown)}.",
            "Ignoring them could change the numbers. Give its class with --model.",
        )
    if missing := set(file_keys.values()) - tensors.keys():
        raise InputError(
            f"{weights.path} lacks these keys: {some(missing)}.",
            "Use the complete file that training saved.",
        )
    for key, file_key in file_keys.items():
        found, wanted = list(tensors[file_key].shape), list(expected[key].shape)
        if found != wanted:
            raise InputError(
                f"In {weights.path}, {file_key} has shape {found}, but the other weights imply {wanted}.",
                "If the architecture was changed, give its class with --model.",
            )
        _require_usable(weights.path, file_key, tensors[file_key], expected[key].dtype)
    network.load_state_dict({key: tensors[file_key] for key, file_key in file_keys.items()})


def _require_usable(path: Path, key: str, tensor: Tensor, wanted: torch.dtype) -> None:
    if tensor.is_meta:
        raise InputError(
            f"In {path}, {key} has a shape but no values: it was saved from the meta device.",
            "Gather the offloaded or sharded weights, and save them again.",
        )
    if tensor.layout != torch.strided:
        raise InputError(f"In {path}, {key} is a sparse tensor.", "Save it again after .to_dense().")
    if wanted.is_floating_point and not tensor.is_floating_point():
        raise InputError(
            f"In {path}, {key} holds {tensor.dtype} values: it was quantised.",
            "Use the floating-point weights.",
        )
    require_finite(path, key, tensor.to(wanted))  # a finite float64 may overflow


def require_finite(origin: object, key: str, tensor: Tensor) -> None:
    if not tensor.isfinite().all():
        raise CheckFailedError(
            f"In {origin}, {key} holds NaN or infinite values.",
            "Training diverged: use an earlier checkpoint.",
        )


def _renamed(key: str, renames: Mapping[str, str]) -> str:
    prefix = max((prefix for prefix in renames if key.startswith(prefix)), key=len, default=None)
    return key if prefix is None else renames[prefix] + key.removeprefix(prefix)


def some(keys: Iterable[str], most: int = 4) -> str:
    names = sorted(keys)
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
