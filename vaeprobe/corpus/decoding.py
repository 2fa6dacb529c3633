"""From a path to bytes, and from bytes to text with Unix line ends."""

import bz2
import codecs
import gzip
import io
import json
import lzma
import math
import re
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

from vaeprobe.corpus.size_checks import measure_bytes, measure_text
from vaeprobe.corpus.table import Origin, count
from vaeprobe.utils.files import STANDARD_STREAM

_CHUNK = 2**20
_HEAD = 4096  # the bytes that tell the format and the encoding
_COMPRESSIONS: dict[bytes, Callable[[BinaryIO], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY&SY": bz2.open,
    rb"\xfd7zXZ\0": lzma.open,
}
_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive, a checkpoint or a workbook in another format than .xlsx",
    b"\xd0\xcf\x11\xe0": "an old or encrypted Excel or Word file",
    b"%PDF-": "a PDF file",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard",
    b"version https://git-lfs": "a Git LFS pointer, not the data",
    b"<!DOCTYPE html": "a web page",
    b"<!doctype html": "a web page",
    b"<html": "a web page",
    b"<?xml ": "XML",
    b"{\\rtf": "rich text (RTF)",
}
_CONVERT = "Give the corpus as plain text, TSV, CSV, JSON, Parquet or .xlsx."
_ENCODINGS = {"utf_16": "UTF-16", "utf_32": "UTF-32", "cp1252": "Windows-1252"}  # besides UTF-8
USUAL_ODDNESS = 0.2  # the library's own limit
_SAVE_AS_UTF8 = "Save the file as UTF-8."


def read_bytes(path: Path, origin: Origin) -> bytes:
    """The file's content, decompressed."""
    try:
        if str(path) == STANDARD_STREAM:
            if sys.stdin is None or sys.stdin.isatty():
                raise origin.error("nothing is piped in", "Pipe the corpus in, or name a file.")
            return _content(_held(sys.stdin.buffer, origin), origin)
        origin.check_size(size=path.stat().st_size)
        with path.open("rb") as file:
            return _content(file if path.is_file() else _held(file, origin), origin)
    except OSError as error:
        raise origin.error(f"cannot be read ({error.strerror or error})", "Check the path.") from error


def _held(pipe: BinaryIO, origin: Origin) -> BinaryIO:
    """A copy that can be read twice."""
    content = io.BytesIO()
    while chunk := pipe.read(_CHUNK):
        content.write(chunk)
        origin.check_size(size=content.tell())
    content.seek(0)
    return content


def _content(file: BinaryIO, origin: Origin) -> bytes:
    head = _head(file)
    unpack = next((unpack for magic, unpack in _COMPRESSIONS.items() if re.match(magic, head)), None)
    if unpack is None:
        return _measured(file, origin)
    try:
        with unpack(file) as stream:
            return _measured(stream, origin)
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise origin.error("the compressed data is damaged or cut short", "Copy the file again.") from error


def _measured(stream: BinaryIO, origin: Origin) -> bytes:
    """Measured first, so that refusing takes no memory."""
    head = _head(stream)
    if is_parquet(head, origin) or head.startswith(b"PK\x03\x04"):
        measure_bytes(stream, origin)
    else:
        measure_text(stream, json.detect_encoding(head), origin)
    stream.seek(0)
    return stream.read()


def _head(stream: BinaryIO) -> bytes:
    head = stream.read(_HEAD)
    stream.seek(0)
    return head


def is_parquet(data: bytes, origin: Origin) -> bool:
    return data.startswith(b"PAR1") and (origin.suffix == ".parquet" or b"\0" in data[:_HEAD])


def decode(data: bytes, origin: Origin) -> str:
    for magic, what in _OTHER_FORMATS.items():
        if data.startswith(magic):
            raise origin.error(f"this is {what}", _CONVERT)
    if origin.suffix in {".yaml", ".yml"}:
        raise origin.error("this is YAML", _CONVERT)
    try:  # not left to the library, which takes some UTF-8 with a symbol such as ™ for Windows-1252
        text = data.decode()
    except UnicodeDecodeError as error:
        text = _other_encoding(data, len(data[: error.start + 1].splitlines()), origin)
    if len(re.findall(r"[\0-\x08\x0e-\x1a]", text[:_HEAD])) > 2 + len(text[:_HEAD]) / 20:
        raise origin.error("this is a binary file, or UTF-16 without a byte-order mark", _SAVE_AS_UTF8)

    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if "\ufeff" in text:  # joining files leaves marks at the start of later lines
        text = text.lstrip("\ufeff").replace("\n\ufeff", "\n")
    if nuls := text.count("\0"):
        origin.notes.append(f"Removed {count(nuls, 'NUL character')}.")
        text = text.replace("\0", "")
    return _without_code_fence(text.removesuffix("\x1a"), origin)


def _other_encoding(data: bytes, first_bad_line: int, origin: Origin) -> str:
    from charset_normalizer import from_bytes

    # A byte-order mark settles it, however odd the text looks.
    oddness = math.inf if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else USUAL_ODDNESS
    found = from_bytes(data, threshold=oddness, cp_isolation=[*_ENCODINGS], preemptive_behaviour=False).best()
    if found is None:
        problem = "this is a binary file, or text in neither UTF-8, UTF-16 nor Windows-1252"
        raise origin.error(problem, _SAVE_AS_UTF8, first_bad_line)
    # Windows-1252 takes nearly any bytes, and would garble each accent of the lines that are UTF-8.
    as_utf8, high = _beyond_ascii(data.decode(errors="ignore").encode()), _beyond_ascii(data)
    if found.encoding == "cp1252" and as_utf8 > high / 5:
        raise origin.error("UTF-8 is mixed with another encoding", _SAVE_AS_UTF8, first_bad_line)
    origin.notes.append(f"Read the file as {_ENCODINGS[found.encoding]}. If that is wrong, save it as UTF-8.")
    return str(found)


def _beyond_ascii(data: bytes) -> int:
    return len(data.translate(None, bytes(range(128))))


def _without_code_fence(text: str, origin: Origin) -> str:
    opening = re.match(r"\s*```\w*(?=\n)", text)
    if not opening or not text.rstrip().endswith("\n```"):
        return text
    origin.notes.append("Skipped the 2 lines of a Markdown code fence.")
    return "\n" * opening[0].count("\n") + text[opening.end() :].rstrip().removesuffix("```")
