"""From a path to bytes, and from bytes to text with Unix line ends."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import sys
import zlib
from pathlib import Path
from typing import BinaryIO

from vaeprobe.corpus.table import Origin, count
from vaeprobe.files import STANDARD_STREAM

_CHUNK = 2**20
_BYTE_ORDER_MARKS = [  # UTF-32's marks come first, since one of them starts like UTF-16's
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
]
_OTHER_FORMATS = {
    b"PK\x03\x04": "a workbook, a zip archive or a checkpoint",
    b"\xd0\xcf\x11\xe0": "an Excel or Word file",
    b"%PDF-": "a PDF file",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard",
    b"version https://git-lfs": "a Git LFS pointer, not the data",
    b"<!DOCTYPE html": "a web page",
    b"<!doctype html": "a web page",
    b"<html": "a web page",
    b"<?xml ": "XML",
    b"{\\rtf": "rich text (RTF)",
}
_CONVERT = "Give the corpus as plain text, TSV, CSV, JSON or Parquet."
_SAVE_AS_UTF8 = "Save the file as UTF-8."


def read_bytes(path: Path, origin: Origin) -> bytes:
    """The file's content, decompressed."""
    try:
        if str(path) != STANDARD_STREAM:
            origin.check_size(size=path.stat().st_size)
            with path.open("rb") as file:
                data = _read_within_limit(file, origin)
        elif sys.stdin is None or sys.stdin.isatty():
            raise origin.error("nothing is piped in", "Pipe the corpus in, or name a file.")
        else:
            data = _read_within_limit(sys.stdin.buffer, origin)
    except OSError as error:
        raise origin.error(f"cannot be read ({error.strerror or error})", "Check the path.") from error
    return _decompress(data, origin)


def _read_within_limit(stream: BinaryIO, origin: Origin) -> bytes:
    content = io.BytesIO()
    while chunk := stream.read(_CHUNK):
        content.write(chunk)
        origin.check_size(size=content.tell())
    return content.getvalue()


def _decompress(data: bytes, origin: Origin) -> bytes:
    stream: io.BufferedIOBase
    if data.startswith(b"\x1f\x8b"):
        stream = gzip.GzipFile(fileobj=io.BytesIO(data))
    elif re.match(rb"BZh\d1AY&SY", data):
        stream = bz2.BZ2File(io.BytesIO(data))
    elif data.startswith(b"\xfd7zXZ\0"):
        stream = lzma.LZMAFile(io.BytesIO(data))  # noqa: SIM115
    else:
        return data
    try:
        with stream:
            while stream.read(_CHUNK):  # measure first, so that refusing takes no memory
                origin.check_size(size=stream.tell())
            stream.seek(0)
            return stream.read()
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise origin.error("the compressed data is damaged or cut short", "Copy the file again.") from error


def decode(data: bytes, origin: Origin) -> str:
    for magic, what in _OTHER_FORMATS.items():
        if data.startswith(magic):
            raise origin.error(f"this is {what}", _CONVERT)
    if origin.suffix in {".yaml", ".yml"}:
        raise origin.error("this is YAML", _CONVERT)
    encoding = _wide_encoding(data)
    if not encoding and len(re.findall(rb"[\0-\x08\x0e-\x1a]", data[:4096])) > 2 + len(data[:4096]) / 20:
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
    origin.check_size(rows=text.count("\n"))
    return _without_code_fence(text.removesuffix("\x1a"), origin)


def _wide_encoding(data: bytes) -> str | None:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows in the zero half of each Latin letter, space and line end.
    head = data[:4096]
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
