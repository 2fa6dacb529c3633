"""Arrays kept on disk between runs. Entries hold no pickles, and a damaged one is computed again."""

import hashlib
import json
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vaeprobe.utils.errors import InputError
from vaeprobe.utils.files import atomic_write, digest

Arrays = Mapping[str, NDArray[Any]]

_PATTERNS = ("*.vaeprobe.npz", ".*.vaeprobe.npz.*.partial")
_LIBRARIES = (
    "torch",
    "transformers",
    "tokenizers",
    "nltk",
    "numpy",
    "scipy",
    "scikit-learn",
)  # they move numbers


def folder() -> Path:
    if chosen := os.environ.get("VAEPROBE_CACHE"):
        return Path(chosen)
    from platformdirs import user_cache_path

    return user_cache_path("vaeprobe")


def fetch(key: object, compute: Callable[[], Arrays]) -> Arrays:
    """The arrays stored under `key`, which must cover everything that can change them."""
    path = folder() / f"{digest(_software(), key)}.vaeprobe.npz"
    with suppress(Exception), path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
        return dict(stored)
    arrays = compute()
    # Two runs at once write the same content, each atomically. A full disk only costs the speed-up.
    with suppress(InputError), atomic_write(path) as output:
        np.savez(output, allow_pickle=False, **arrays)
    return arrays


def size() -> tuple[int, int]:
    """The number of entries and their bytes."""
    sizes = []
    for path in _entries():
        with suppress(OSError):
            sizes.append(path.stat().st_size)
    return len(sizes), sum(sizes)


def clear() -> None:
    """Delete the entries, and nothing else that is in the folder."""
    for path in _entries():
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            raise InputError(f"Cannot delete {path}: {error.strerror}.", "Check its permissions.") from error


def pack_texts(texts: Sequence[str]) -> NDArray[np.uint8]:
    return np.frombuffer(json.dumps(list(texts)).encode(), dtype=np.uint8)


def unpack_texts(packed: NDArray[np.uint8]) -> list[str]:
    texts: list[str] = json.loads(packed.tobytes())
    return texts


def _entries() -> list[Path]:
    return [path for pattern in _PATTERNS for path in folder().glob(pattern)]


@cache
def _software() -> str:
    """Our source and not only our version, since two installs from git can share a version number."""
    installed = [
        each.version for name in _LIBRARIES for each in distributions(name=name)
    ]  # some may be absent
    code = hashlib.sha256(" ".join(installed).encode())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        code.update(path.read_bytes())
    return code.hexdigest()
