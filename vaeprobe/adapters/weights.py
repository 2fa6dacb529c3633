"""Reading tensors without running code, and loading them with every key accounted for."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from vaeprobe.errors import CheckFailedError, InputError
from vaeprobe.files import file_sha256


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
        return tuple(tensor.shape)


def read_weights(path: Path) -> Weights:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            content = torch.load(path, map_location="cpu", weights_only=True)
    except PermissionError as error:
        raise InputError(f"Cannot read {path}: permission denied.", "Make the file readable.") from error
    except Exception as error:  # damaged bytes surface as almost any exception type
        raise InputError(
            f"{path} cannot be read as plain weights: it is truncated, damaged or not a PyTorch file.",
            "Copy or download it again, or save the model's state_dict() with torch.save.",
        ) from error
    is_state_dict = isinstance(content, Mapping) and all(
        isinstance(key, str) and isinstance(value, Tensor) for key, value in content.items()
    )
    return Weights(path, file_sha256(path), content, dict(content) if is_state_dict else {})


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
            f"{weights.path} has keys that this family does not have: {_some(unknown)}.",
            "Ignoring them could change the numbers. Wrap the model yourself and pass --adapter.",
        )
    if missing := set(file_keys.values()) - tensors.keys():
        raise InputError(
            f"{weights.path} lacks these keys: {_some(missing)}.",
            "Use the complete file that training saved.",
        )
    for key, file_key in file_keys.items():
        found, wanted = list(tensors[file_key].shape), list(expected[key].shape)
        if found != wanted:
            raise InputError(
                f"In {weights.path}, {file_key} has shape {found}, but the other weights imply {wanted}.",
                "If the architecture was changed, wrap the model yourself and pass --adapter.",
            )
        if not tensors[file_key].isfinite().all():
            raise CheckFailedError(
                f"In {weights.path}, {file_key} holds NaN or infinite values.",
                "Training diverged: use an earlier checkpoint.",
            )
    network.load_state_dict({key: tensors[file_key] for key, file_key in file_keys.items()})


def _renamed(key: str, renames: Mapping[str, str]) -> str:
    prefix = max((prefix for prefix in renames if key.startswith(prefix)), key=len, default=None)
    return key if prefix is None else renames[prefix] + key.removeprefix(prefix)


def _some(keys: Iterable[str], most: int = 4) -> str:
    names = sorted(keys)
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
