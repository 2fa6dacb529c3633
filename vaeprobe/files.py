"""Hashing files and writing them so that a crash never leaves half of one."""

import hashlib
import json
import os
import secrets
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from vaeprobe.errors import InputError

STANDARD_STREAM = "-"


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(*parts: object) -> str:
    """The SHA-256 of JSON-like values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Yield a file that replaces `path` only once it is complete and on disk."""
    try:
        if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
            with path.open("wb") as file:
                yield file
            return
        target = path.resolve()  # write through a link, not over it
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.partial")
        try:
            with partial.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        finally:
            with suppress(OSError):
                partial.unlink()
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror or error}.", "Free some space or choose another path."
        ) from error


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 atomically; `-` is standard output."""
    if str(path) == STANDARD_STREAM:
        sys.stdout.write(text)
        sys.stdout.flush()
        return
    with atomic_write(path) as file:
        file.write(text.encode(errors="backslashreplace"))


def check_writable(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before the long work starts, an output that cannot be written or that is an input."""
    if str(path) == STANDARD_STREAM:
        return
    if path.is_dir():
        raise InputError(f"The output {path} is a folder.", "Give a file name.")
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise InputError(f"The output {path} is also an input.", "Choose another name for the output.")
    if path.exists() and not path.is_file():
        return
    folder = next(parent for parent in path.resolve().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write {path}: {folder} is not a writable folder.", "Choose another path.")
