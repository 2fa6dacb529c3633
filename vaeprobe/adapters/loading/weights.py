"""The weights in a file, and loading them with every key accounted for."""

import itertools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from vaeprobe.adapters.loading.hydra import without_omegaconf
from vaeprobe.adapters.loading.size_limits import built_for
from vaeprobe.adapters.loading.state_dicts import find_state_dict
from vaeprobe.adapters.loading.tensor_files import read_object
from vaeprobe.utils.errors import CheckFailedError, InputError
from vaeprobe.utils.files import digest, file_sha256

Network = TypeVar("Network", bound=nn.Module)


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


def read_weights(path: Path, allow_pickle: bool = False, chosen: str | None = None) -> Weights:
    content = read_object(path, allow_pickle)
    notes: list[str] = []
    tensors = find_state_dict(content, path, chosen, notes)
    widths = {tensor.element_size() for tensor in tensors.values() if tensor.is_floating_point()}  # in bytes
    if widths & {1, 2}:
        precision = "8-bit" if 1 in widths else "half"
        notes.append(f"The weights were saved in {precision} precision, and are computed in float32.")
    sha256 = file_sha256(path) if chosen is None else digest(file_sha256(path), chosen)
    return Weights(path, sha256, content, tensors, tuple(notes))


def as_arguments(saved: object) -> dict[str, Any]:
    """The fields of an `argparse.Namespace`, a dict or Hydra's settings."""
    saved = without_omegaconf(saved)
    return dict(saved) if isinstance(saved, Mapping) else dict(getattr(saved, "__dict__", {}))


def filled(
    build: Callable[[], Network],
    weights: Weights,
    renames: Mapping[str, str] | None = None,
    ignored: Iterable[str] = (),
) -> Network:
    """A network that is built within the file's size, and then loaded strictly."""
    with built_for(weights.path):
        network = build()
    load_strictly(network, weights, renames, ignored)
    return network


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
    if not tensor.sum().isfinite() and not tensor.isfinite().all():  # the sum is several times as fast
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
