"""A file over a limit is refused before it is held in memory, and one within the limits is read."""

import bz2
import gzip
import io
import json
import lzma
import tracemalloc
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings, strategies as st

from vaeprobe.adapters.families.saved.columns import read_columns
from vaeprobe.adapters.loading.source import Source
from vaeprobe.corpus import limits, read_corpus, size_checks
from vaeprobe.corpus.table import Origin
from vaeprobe.utils.errors import InputError

SIZE = 12_000_000
WIDE = json.dumps(dict.fromkeys(map(str, range(1_001)), 0))
PACKERS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": partial(lzma.compress, preset=0), "plain": bytes}


def repeated(opening, piece, pack=gzip.compress, encoding="utf-8"):
    """Packed streams may follow one another, so the content is never built."""
    block = piece * (100_000 // len(piece))
    return pack(opening.encode(encoding)) + pack(block.encode(encoding)) * (SIZE // len(block))


@pytest.fixture
def refused(monkeypatch):
    """Check the message, and that far less than the content was held."""
    monkeypatch.setattr(size_checks, "_CHUNK", 2**14)
    monkeypatch.setattr(limits, "MAX_ROWS", 10_000)
    monkeypatch.setattr(limits, "MAX_CELLS", 300_000)

    def check(action, message):
        tracemalloc.start()
        try:
            with pytest.raises(InputError, match=f"limit of {message}"):
                action()
            assert tracemalloc.get_traced_memory()[1] < SIZE / 4
        finally:
            tracemalloc.stop()

    return check


@pytest.mark.parametrize(
    ("opening", "piece", "message"),
    [
        ("[", "[],", "10,000 rows"),
        ("[", '"ab",', "10,000 rows"),
        ("[", '{"text": "a \\"]\\\\", "refs": ["b"]},', "10,000 rows"),
        ('\ufeff```json\n{"data": [', '{"text": "a"},', "10,000 rows"),
        ('{"text": {', '"1": "a",', "10,000 rows"),
        ("", '{"text": "a"}\r', "10,000 rows"),
        ("", "a\n", "10,000 rows"),
        ("[", "[" + "0," * 99 + "0],", "300,000 cells"),
        ("[", WIDE + ",", "1,000 columns"),
        ("", WIDE + "\n", "1,000 columns"),
        ("one\n", "a", "1,000,000 characters"),
    ],
    ids=lambda value: value[:20],
)
def test_each_limit_holds_while_reading(read, refused, opening, piece, message):
    refused(partial(read, repeated(opening, piece), "a.gz"), message)


@pytest.mark.parametrize("packer", PACKERS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
def test_in_every_form(read, refused, packer, encoding):
    content = repeated("[", '"ab",', PACKERS[packer], encoding)
    refused(partial(read, content, f"a.json.{packer}"), "10,000 rows")


def test_from_standard_input(refused, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(repeated("[", "{},"))))
    refused(lambda: read_corpus("-")["test"], "10,000 rows")


def test_the_bytes_after_decompression(read, refused, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", SIZE // 2)
    refused(partial(read, repeated("", "a" * 999 + "\n"), "a.txt.gz"), "6,000,000 bytes")


@pytest.mark.parametrize("cell", ["ab", '"ab"'])
def test_wide_tables_are_refused_before_their_cells_are_made(read, monkeypatch, cell):
    monkeypatch.setattr("vaeprobe.corpus.lines.with_header", lambda *_: pytest.fail("the cells were made"))
    with pytest.raises(InputError, match="1,000 columns"):
        read("sep=,\n" + (",".join([cell] * 1_001) + "\n") * 3, "a.csv")


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (lambda: pa.DictionaryArray.from_arrays([0] * 1_000, ["a" * 50_000]), "1,000,000 bytes"),
        (lambda: [["a" * 50_000] * 4] * 50, "1,000,000 bytes"),
        (lambda: [[0] * 400_000], "300,000 cells"),
    ],
)
def test_parquet_is_measured_before_it_unfolds(read, monkeypatch, column, message):
    monkeypatch.setattr(limits, "MAX_CELLS", 300_000)
    file = io.BytesIO()
    pq.write_table(pa.table({"text": column()}), file, store_schema=False)
    monkeypatch.setattr(limits, "MAX_BYTES", 1_000_000)
    monkeypatch.setattr(pq.ParquetFile, "iter_batches", lambda *_, **__: pytest.fail("it was unfolded"))
    with pytest.raises(InputError, match=message):
        read(file.getvalue(), "a.parquet")


def test_parquet_without_a_dictionary_is_measured_as_it_unfolds(read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 100_000)
    file, table = io.BytesIO(), pa.table({"text": ["wave " * 100] * 5_000})
    pq.write_table(table, file, use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY")
    with pytest.raises(InputError, match="100,000 bytes"):
        read(file.getvalue(), "a.parquet")


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("a.npz", lambda path: np.savez_compressed(path, mu=np.zeros(SIZE, np.int8)), "10,000 rows"),
        ("a.npy", lambda path: np.save(path, np.zeros((10**12, 0))), "10,000 rows"),
        ("a.jsonl", lambda path: path.write_bytes(repeated('{"mean": [', "0,")), "10,000 rows"),
        (
            "a.jsonl",
            lambda path: path.write_text("".join(f'{{"k{index}": 0}}\n' for index in range(2_000))),
            "1,000 columns",
        ),
    ],
)
def test_saved_outputs(tmp_path, refused, name, write, message):
    write(path := tmp_path / name)
    refused(partial(read_columns, Source(name, path), Origin(name, path.suffix)), message)


def test_an_unused_array_may_be_longer(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 5)
    np.savez(tmp_path / "a.npz", mean=np.ones((5, 2)), token_nll=np.ones(50))
    assert read_columns(Source("a", tmp_path / "a.npz"), Origin("a", ".npz"))[0]["mean"].shape == (5, 2)


def test_prose_that_opens_with_a_bracket_is_not_counted_as_json(read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 5)
    texts = ["[laughs so, well, yes, no, maybe, later, now", "we sailed at dawn"]
    assert [document.text for document in read("\n".join(texts), "a.txt").documents] == texts


_TEXTS = st.text('\\"[]{},a é')
_VALUES = st.recursive(
    _TEXTS | st.floats() | st.none() | st.booleans(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_TEXTS, inner, max_size=3),
    max_leaves=6,
)


@settings(deadline=None, derandomize=True)
@given(st.lists(_VALUES, min_size=5, max_size=9), st.integers(1, 9))
def test_rows_are_counted_as_the_parser_counts_them_wherever_pieces_end(records, chunk):
    unfinished = json.dumps(records, ensure_ascii=False)[:-1] + ","  # one comma a row

    def measure(limit):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(size_checks, "_CHUNK", chunk)
            patch.setattr(limits, "MAX_ROWS", limit)
            size_checks.measure_text(io.BytesIO(unfinished.encode()), "utf-8", Origin("a"))

    measure(len(records))
    with pytest.raises(InputError, match="rows"):
        measure(len(records) - 1)
