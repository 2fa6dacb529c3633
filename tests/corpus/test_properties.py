import csv
import gzip
import io
import json

import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

from vaeprobe.corpus import Document
from vaeprobe.utils.errors import InputError

seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=200, suppress_health_check=list(HealthCheck)
)
words = st.sampled_from(
    ["tide", "é", "海", ",", ";", "|", '"', "a,b", "null", "7", "text", "label", "\\", "'"]
)
texts = st.lists(words, min_size=2, max_size=8).map(" ".join)
rows = st.lists(st.tuples(st.sampled_from(["0", "1", "2"]), texts), min_size=1, max_size=12)
FRAGMENTS = [
    *'\t\t\n\n\n\r,,;|"" []{}:\0\ufeff',
    *["text", "label", "id", "target", "0", "1", "1.0", "-1", "pos", "a b c", "__label__x", "sep=", "```"],
    *[
        '"text"',
        '"label"',
        '{"text": "a b"}',
        "null",
        "NaN",
        "question1,question2,is_duplicate",
        "²",
        "9e999",
    ],
]
keys = st.sampled_from(["text", "label", "references", "annotations", "caption", "columns", "data", "", "x"])
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts | st.just(""),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=10,
)
anything = st.one_of(
    st.binary(max_size=40),
    st.lists(st.sampled_from(FRAGMENTS), max_size=25).map("".join),
    json_values.map(json.dumps),
)
options = st.sampled_from([None, None, None, "1", "2", "text", "none", ""])


@seeded
@given(
    rows,
    st.sampled_from(",;|"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.booleans(),
    st.booleans(),
)
def test_what_the_csv_module_writes_is_read_back(read, rows, separator, ending, encoding, flipped, zipped):
    file = io.StringIO()
    writer = csv.writer(file, delimiter=separator, lineterminator=ending)
    writer.writerows(row[::-1] if flipped else row for row in [("Label", "Text"), *rows])
    content = file.getvalue().encode(encoding)
    split = read(gzip.compress(content) if zipped else content, "a.csv")
    assert split.documents == [Document(text, label) for label, text in rows]


@seeded
@given(rows)
def test_unquoted_tsv_is_read_back(read, rows):
    split = read("".join(f"{label}\t{text}\n" for label, text in rows))
    assert split.documents == [Document(text, label) for label, text in rows]


@seeded
@given(rows, st.booleans())
def test_json_is_read_back(read, rows, as_array):
    records = [{"sentence": text, "label": int(label)} for label, text in rows]
    split = read(json.dumps(records) if as_array else "\n".join(map(json.dumps, records)), "a.json")
    assert split.documents == [Document(text, label) for label, text in rows]


@settings(seeded, max_examples=600)
@given(anything, st.sampled_from(["a.txt", "a.csv", "a.tsv", "a.jsonl"]), options, options)
def test_any_content_gives_sound_documents_or_a_message(read, content, name, text_column, label_column):
    try:
        split = read(content, name, text_column=text_column, label_column=label_column)
    except InputError as error:
        assert name in error.cause
        return
    assert split.documents
    assert all(text and text == text.strip() and label != "" for text, label, _ in split.documents)
    assert len({label is None for _, label, _ in split.documents}) == 1


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_a_byte_order_mark_is_believed_however_odd_the_text(read, encoding):
    texts = ["¤¦ §¨© ª«¬ ®¯° ±²³", "☃☃ ™€ ‰‡† aЖ文ß"]
    split = read(("\ufeff" + "\n".join(texts)).encode(encoding), "a.txt")
    assert [row.text for row in split.rows] == texts
