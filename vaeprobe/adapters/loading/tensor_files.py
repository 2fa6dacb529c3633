"""Opening a PyTorch or safetensors file without running any code that it holds."""

import argparse
import pickle
import re
import warnings
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from vaeprobe.adapters.loading.hydra import STAND_INS
from vaeprobe.adapters.loading.size_limits import check_unpacked_size
from vaeprobe.engine.pickles import load_plain
from vaeprobe.utils.errors import InputError

_NUMPY_SCALAR = np.float64(0).__reduce__()[0]
_INERT_TYPES: list[Any] = [
    argparse.Namespace,
    (_NUMPY_SCALAR, "numpy._core.multiarray.scalar"),
    (_NUMPY_SCALAR, "numpy.core.multiarray.scalar"),  # its name in files written under NumPy 1
    np.dtype,
    *dict.fromkeys(type(np.dtype(code)) for code in "?bBhHiIlLqQefd"),
]
_REFUSED_TYPE = re.compile(r"GLOBAL ([\w.]+)|but got <class '([\w.]+)'>")
_TEXT = re.compile(
    rb"(?!PK|\x80)[^\0-\x08\x0e-\x1f]{16,}"
)  # every kind of checkpoint starts with some binary
_AGAIN = "Copy or download it again, or save the model's state_dict() with torch.save."
_UNPICKLE = "Unpickling can run any code. If you trust the file, add --allow-pickle."


def read_object(path: Path, allow_pickle: bool = False, classes: Sequence[str] = ()) -> Any:
    """The object that was saved, with its tensors on the CPU.

    `classes` names another project's classes. Each is replaced by an empty one, which only takes the fields.
    """
    try:
        with path.open("rb") as file:
            head = file.read(64)
    except OSError as error:
        reason = (error.strerror or str(error)).lower()
        raise InputError(f"Cannot read {path}: {reason}.", "Make the file readable.") from error
    _refuse_lookalikes(path, head)
    check_unpacked_size(path)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if head[8:9] == b"{" and not head.startswith(b"PK"):
                return _read_safetensors(path)
            return _unpickle(path, head, allow_pickle, classes)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # damaged bytes surface as almost any exception type
        raise InputError(
            f"{path} cannot be read as plain weights: it is truncated, damaged or not a PyTorch file.", _AGAIN
        ) from error


def _read_safetensors(path: Path) -> dict[str, torch.Tensor]:
    """`save_model` writes tied weights once, and their other names into the metadata."""
    from safetensors import safe_open

    with safe_open(path, "pt") as file:
        tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        aliases = file.metadata() or {}
    return {alias: tensors[key] for alias, key in aliases.items() if key in tensors} | tensors


def _refuse_lookalikes(path: Path, head: bytes) -> None:
    if head.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer, not the weights.", "Run `git lfs pull`.")
    if head.lstrip().lower().startswith((b"<!doctype", b"<html")):
        raise InputError(f"{path} is a web page, not the weights: the download failed.", _AGAIN)
    if _TEXT.fullmatch(head):
        raise InputError(
            f"{path} is text, not a PyTorch file.",
            "Save latents as an .npz: np.savez('rows.npz', mean=..., label=...). A corpus goes after --data.",
        )
    packed = head.startswith(b"\x1f\x8b\x08")
    if head.startswith(b"PK") and zipfile.is_zipfile(path):
        try:
            with zipfile.ZipFile(path) as archive:
                names = {name.rpartition("/")[2] for name in archive.namelist()}
        except zipfile.BadZipFile:
            return
        if "constants.pkl" in names:
            raise InputError(f"{path} is a TorchScript program.", "Save the model's state_dict() instead.")
        packed = "data.pkl" not in names
    if packed:
        raise InputError(f"{path} is an archive, not a PyTorch file.", "Unpack it and name what is inside.")


def _unpickle(path: Path, head: bytes, allow_pickle: bool, classes: Sequence[str]) -> Any:
    inert = [*_INERT_TYPES, *STAND_INS, *((type("Fields", (), {}), name) for name in classes)]
    # On leaving, `safe_globals` forgets its entries, even those that the caller's program had allowed.
    allowed = torch.serialization.get_safe_globals()
    try:
        with torch.serialization.safe_globals([entry for entry in inert if entry not in allowed]):
            return load_plain(path)
    except pickle.UnpicklingError as error:
        if not allow_pickle:  # torch's wording only chooses the message
            refused = _REFUSED_TYPE.search(str(error))
            if not refused and not ("operand 149" in str(error) and head.startswith((b"PK", b"\x80"))):
                raise
            need = f"the type {refused[1] or refused[2]}" if refused else "a full unpickler (protocol 4 or 5)"
            raise InputError(f"{path} holds more than weights: it needs {need}.", _UNPICKLE) from error
    try:
        with path.open("rb") as file:
            return torch.load(file, map_location="cpu", weights_only=False)
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"{path} needs the code that saved it: {error}.",
            "Add that project's folder to PYTHONPATH, or save the model's state_dict() there.",
        ) from error
