"""Reading small files, hashing any, and writing them so that a crash never leaves half of one."""

import codecs
import hashlib
import io
import json
import os
import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from vaeprobe.utils.errors import InputError

STANDARD_STREAM = "-"
MAX_TEXT_BYTES = 2**30
_ELSEWHERE = "Choose another path."


class Outlet(io.FileIO):
    """A stream whose reader may leave, as `head` does. The work goes on, and keeps its files and exit code."""

    def write(self, content: Any, /) -> int:
        try:
            return super().write(content)
        except BrokenPipeError:
            return len(content)


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_file(path: Path) -> bool:
    """Unlike `Path.is_file`, false for a name too long or a folder that may not be read."""
    return os.path.isfile(path)  # noqa: PTH113


def expanded(path: str | Path) -> Path:
    """With `~` as the home folder. Unlike `Path.expanduser`, it leaves the name of an unknown user as it is."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def decode_text(content: bytes, errors: str = "strict") -> str:
    """UTF-8, or the UTF-16 with a mark that PowerShell, Notepad and Excel write."""
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return content.decode("utf-16" if wide else "utf-8-sig", errors)


def read_text(path: Path, fix: str) -> str:
    """A vocabulary or a file of settings, with Unix line ends."""
    try:
        with path.open("rb") as file:
            content = b"" if path.stat().st_size > MAX_TEXT_BYTES else file.read(MAX_TEXT_BYTES)
            if file.read(1):  # what is left over tells also for a pipe, which has no size
                raise InputError(f"{path} is over the limit of {MAX_TEXT_BYTES:,} bytes.", fix)
        return decode_text(content).replace("\r\n", "\n").replace("\r", "\n")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.", fix) from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text.", fix) from error


def digest(*parts: object) -> str:
    """The SHA-256 of JSON-like values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Yield a file that replaces `path` only once it is complete and on disk."""
    try:
        if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
            with io.BufferedWriter(Outlet(path, "w")) as file:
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
            with suppress(OSError):  # a private report stays private
                shutil.copymode(target, partial)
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
    try:
        _check_writable(path, inputs)
    except (OSError, RuntimeError) as error:  # the latter for a loop of links
        reason = error.strerror if isinstance(error, OSError) else "its links form a loop"
        raise InputError(f"Cannot write {path}: {reason}.", _ELSEWHERE) from error


def check_outputs(paths: Sequence[Path], inputs: Sequence[Path]) -> None:
    for path in paths:
        check_writable(path, inputs)
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("Two outputs have the same path.", "Give each its own.")


def _check_writable(path: Path, inputs: Iterable[Path]) -> None:
    if path.is_dir():
        raise InputError(f"The output {path} is a folder.", "Give a file name.")
    if path.exists():
        if any(os.path.exists(source) and path.samefile(source) for source in inputs):  # noqa: PTH110
            raise InputError(f"The output {path} is also an input.", "Choose another name for the output.")
        if not os.access(path, os.W_OK):  # renaming over it would work, against its owner's wish
            raise InputError(f"Cannot write {path}: it is read-only.", _ELSEWHERE)
        if not path.is_file():
            return
    folder = next(parent for parent in path.resolve().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write {path}: {folder} is not a writable folder.", _ELSEWHERE)
