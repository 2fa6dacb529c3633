"""Sizes taken piece by piece, so that a file over a limit is refused before it is held in memory.

Each count is a lower bound. The readers check the exact ones, once the file is known to be near its limits.
"""

import io
import re
from typing import Any, BinaryIO

from vaeprobe.corpus import limits
from vaeprobe.corpus.table import Origin

_CHUNK = 2**20
_MAX_DEPTH = 100_000  # far past what Python's parser follows
_BEFORE_CONTENT = re.compile(r"[\s\ufeff]*(```\w*\n\s*)?")
_SCALARS = b" \t\n:0123456789+-.eE" + b"true false null NaN Infinity"
_MARK = re.compile(rb",+|.")


def measure_text(stream: BinaryIO, encoding: str, origin: Origin) -> None:
    """Check the bytes and the lines, and what JSON holds or else the length of a line."""
    reader = io.TextIOWrapper(stream, encoding, errors="replace")
    try:
        chunk = reader.read(_CHUNK)
        opening = _BEFORE_CONTENT.match(chunk)
        is_bracketed = chunk.startswith(("[", "{"), start := opening.end() if opening else 0)
        lines, length, shape = chunk.count("\n", 0, start), 0, _JsonShape(origin)
        chunk = chunk[start:] or reader.read(_CHUNK)
        while chunk:
            if is_bracketed:
                shape.add(chunk)
            else:
                origin.check_line(length + len(chunk.partition("\n")[0].rstrip("\0")), lines + 1)
                length = len(chunk.rpartition("\n")[2].rstrip("\0")) + (0 if "\n" in chunk else length)
            lines += chunk.count("\n")
            origin.check_size(size=stream.tell(), rows=lines)
            chunk = reader.read(_CHUNK)
    finally:
        reader.detach()  # or it would close the stream


def measure_bytes(stream: BinaryIO, origin: Origin) -> None:
    while stream.read(_CHUNK):
        origin.check_size(size=stream.tell())


class _JsonShape:
    """Counts the commas of each open array or object. It gives up where the text stops being JSON."""

    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        self.is_json, self.in_string, self.escape = True, False, b""
        self.cells = 0
        self.commas: list[int] = []  # per open container, the outermost first
        self.in_array = False  # whether the outermost is one
        self.last_width = 0  # of the last complete line of JSON Lines
        self.narrow = re.compile(rb"[\[{],{0,%d}[\]}]" % (limits.MAX_COLUMNS - 1))

    def add(self, chunk: str) -> None:
        marks = self._marks(chunk) if self.is_json else b""
        self.cells += marks.count(b",")
        self.origin.check_size(cells=self.cells)
        for mark in _MARK.findall(self.narrow.sub(b"", marks)):  # most records need no closer look
            if mark in b"[{":
                self._open(mark)
            elif self.commas and mark in b"]}":
                self._close()
            elif self.commas:
                self.commas[-1] += len(mark)
        self.origin.check_size(rows=max(self.commas, default=0))

    def _marks(self, chunk: str) -> bytes:
        """The brackets and commas outside strings."""
        data = (self.escape + chunk.encode("ascii", "ignore")).replace(b"\\\\", b"").replace(b'\\"', b"")
        self.escape = b"\\" if data.endswith(b"\\") else b""
        pieces = data.translate(None, _SCALARS).split(b'"')
        marks = b"".join(pieces[self.in_string :: 2])
        self.in_string ^= len(pieces) % 2 == 0
        self.is_json = not marks.translate(None, b"[]{},") and len(self.commas) < _MAX_DEPTH
        return marks if self.is_json else b""

    def _open(self, mark: bytes) -> None:
        if not self.commas:
            self.origin.check_size(columns=self.last_width)
            self.in_array = mark == b"["
        self.commas.append(0)

    def _close(self) -> None:
        width = self.commas.pop() + 1
        if not self.commas:
            self.last_width = width
        elif self.in_array and len(self.commas) == 1 and width > limits.MAX_COLUMNS:
            self.origin.check_size(columns=width)


def measure_parquet(data: bytes, origin: Origin) -> None:
    """A repeated value is stored once, so the sizes that a file states can be far too low."""
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    meta = pq.read_metadata(pa.BufferReader(data))
    chunks = [
        (group, meta.row_group(group).column(column))
        for group in range(meta.num_row_groups)
        for column in range(meta.num_columns)
    ]
    origin.check_size(size=sum(chunk.total_uncompressed_size for _, chunk in chunks), rows=meta.num_rows)
    origin.check_size(cells=sum(chunk.num_values for _, chunk in chunks))
    shared = [(group, chunk.path_in_schema) for group, chunk in chunks if _shares_strings(chunk)]
    file = pq.ParquetFile(pa.BufferReader(data), read_dictionary=list({path for _, path in shared}))
    size = 0
    for group, path in shared:
        for values in file.read_row_group(group, columns=[path], use_threads=False).column(0).chunks:
            while pa.types.is_list(values.type) or pa.types.is_large_list(values.type):
                values = values.flatten()
            if pa.types.is_dictionary(values.type):
                size += pc.sum(pc.binary_length(values.dictionary).take(values.indices)).as_py() or 0
        origin.check_size(size=size)


def _shares_strings(chunk: Any) -> bool:
    return bool(chunk.physical_type == "BYTE_ARRAY" and chunk.has_dictionary_page)
