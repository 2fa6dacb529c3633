"""From a path to bytes, and from bytes to text with Unix line ends.

No library guesses the encoding: on short files, and on UTF-8 with one damaged line, they pick a wrong one
without a word, and every accented word then becomes an unknown one.
"""

import bz2
import codecs
import gzip
import io
import json
import lzma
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
        measure_text(stream, _wide_encoding(head) or "utf-8", origin)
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
    encoding = _wide_encoding(data)
    if not encoding and len(re.findall(rb"[\0-\x08\x0e-\x1a]", data[:_HEAD])) > 2 + len(data[:_HEAD]) / 20:
        raise origin.error("this is a binary file, not text", _CONVERT)
    try:
        text = data.decode(encoding or "utf-8")
    except UnicodeDecodeError as error:
        if encoding:
            raise origin.error(f"the {encoding.upper()} text is damaged", _SAVE_AS_UTF8) from error
        text = _decode_windows(data, error.start, origin)

    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if "\ufeff" in text:  # joining files leaves marks at the start of later lines
        text = text.lstrip("\ufeff").replace("\n\ufeff", "\n")
    if nuls := text.count("\0"):
        origin.notes.append(f"Removed {count(nuls, 'NUL character')}.")
        text = text.replace("\0", "")
    return _without_code_fence(text.removesuffix("\x1a"), origin)


def _wide_encoding(data: bytes) -> str | None:
    if (marked := json.detect_encoding(data)) in ("utf-16", "utf-32"):  # named so only after a mark
        return marked
    # Without a mark, UTF-16 shows in the zero half of each Latin letter, space and line end.
    head = data[:_HEAD]
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > max(len(head) / 20, 10 * min(even, odd), 2):
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def _decode_windows(data: bytes, first_bad: int, origin: Origin) -> str:
    """Windows-1252 accepts nearly any bytes, so rule out damaged UTF-8 and other scripts first."""
    line = len(data[: first_bad + 1].splitlines())
    high = len(data.translate(None, bytes(range(128))))
    as_utf8 = high - data.decode(errors="replace").count("\ufffd")
    in_runs = sum(map(len, re.findall(rb"[\x80-\xff]{4,}", data)))
    text = data.decode("cp1252", errors="replace")
    if max(as_utf8, in_runs) > high / 5 or "\ufffd" in text or data.startswith(codecs.BOM_UTF8):
        raise origin.error("the text is neither UTF-8 nor Windows-1252", _SAVE_AS_UTF8, line)
    origin.notes.append(f"Read {count(high, 'character')} as Windows-1252, since the file is not UTF-8.")
    return text


def _without_code_fence(text: str, origin: Origin) -> str:
    opening = re.match(r"\s*```\w*(?=\n)", text)
    if not opening or not text.rstrip().endswith("\n```"):
        return text
    origin.notes.append("Skipped the 2 lines of a Markdown code fence.")
    return "\n" * opening[0].count("\n") + text[opening.end() :].rstrip().removesuffix("```")
