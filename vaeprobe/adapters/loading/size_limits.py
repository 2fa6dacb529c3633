"""Sizes that a file only claims are checked against the file itself, before memory is spent on them."""

import math
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from vaeprobe.utils.errors import InputError, ProbeError, is_out_of_memory

SPARE_WEIGHTS = 2**24  # a small network is built anyway, so that the message can name the key that differs
FREELY_UNPACKED_BYTES = 2**30
MAX_COMPRESSION = 100  # real weights and latents hardly compress
MAX_LAYERS = 1000
MAX_DECODED_TOKENS = 10_000  # whatever length a checkpoint says that it was trained on
_AS_SAVED = "Use the files as training saved them."


@contextmanager
def built_for(path: Path) -> Iterator[None]:
    """For building the network that `path` describes. A weight takes a byte, which two may share."""
    try:
        with _WeightBudget(path):
            yield
    except Exception as error:  # each library has its own errors for a setting that it rejects
        if isinstance(error, ProbeError) or is_out_of_memory(error):
            raise
        reason = " ".join(str(error).split())[:200].rstrip(".")
        raise InputError(f"{path} describes no network that can be built: {reason}.", _AS_SAVED) from error


class _WeightBudget(TorchFunctionMode):
    """Layers get their weights from `torch.empty`. Building on the meta device instead takes a second."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path, self.bytes, self.weights = path, path.stat().st_size, 0

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function is torch.empty and args:
            self.weights += math.prod(args[0] if isinstance(args[0], tuple | list) else args)
            if self.weights > 2 * self.bytes + SPARE_WEIGHTS:
                raise InputError(
                    f"{self.path} has {self.bytes:,} bytes, but its settings and shapes describe a network "
                    f"of {self.weights:,} weights or more.",
                    _AS_SAVED,
                )
        return function(*args, **(kwargs or {}))


def check_unpacked_size(path: Path) -> None:
    """PyTorch's files and NumPy's .npz are zip archives. Any other file passes."""
    with suppress(zipfile.BadZipFile, OSError), zipfile.ZipFile(path) as archive:
        unpacked = sum(entry.file_size for entry in archive.infolist())
        if unpacked > max(FREELY_UNPACKED_BYTES, MAX_COMPRESSION * path.stat().st_size):
            raise InputError(
                f"{path} would unpack to {unpacked:,} bytes, over {MAX_COMPRESSION} times its size.",
                "If that is right, save it without compression.",
            )


def check_layers(name: str, config: Any) -> None:
    """`transformers` builds every layer of a config before it looks at the weights."""
    for field, value in config.to_dict().items():
        if field.endswith(("_layer", "_layers")) and isinstance(value, int) and value > MAX_LAYERS:
            raise InputError(f"{name} has {field} = {value:,}, over the limit of {MAX_LAYERS:,}.", _AS_SAVED)
