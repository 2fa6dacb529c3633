"""Tables inside JSON, and values that a program saved in place of texts."""

import json

import pytest

from vaeprobe.corpus import Document
from vaeprobe.utils.errors import InputError

ROWS = [["1", "the tide came in"], ["0", "no wind at all"], ["1", "we sailed at dawn"]]
HEADED = [["label", "text"], *ROWS]


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(HEADED),
        "\n".join(map(json.dumps, HEADED)),
        json.dumps({"range": "A1:B4", "values": HEADED}),
        json.dumps({"name": "sea", "data": ROWS}),
        json.dumps({"name": "sea", "sentences": [row[1] for row in ROWS], "labels": [1, 0, 1]}),
    ],
)
def test_headers_and_descriptions_are_no_rows(read, content):
    assert read(content, "rows.json").documents == [Document(text, label) for label, text in ROWS]


@pytest.mark.parametrize(
    ("printed", "kind"),
    [
        (lambda text: repr(text.split()), "lists"),
        (lambda text: repr((1, text)), "lists"),
        (lambda text: repr({"text": text}), "records"),
        (lambda text: repr(text.encode()), "bytes"),
        (lambda text: "(3 " + " ".join(f"(2 {word})" for word in text.split()) + ")", "parse trees"),
    ],
)
def test_printed_values_are_refused_unless_they_are_named(read, printed, kind):
    content = "label\ttext\n" + "".join(f"{label}\t{printed(text)}\n" for label, text in ROWS)
    with pytest.raises(InputError, match=kind):
        read(content)
    assert read(content, text_column="text").documents == [Document(printed(t), label) for label, t in ROWS]


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("a.yaml", "- it sank\n", "YAML"),
        ("a.txt", "{\\rtf1 it sank}", "RTF"),
        ("a", "<html>it sank", "web page"),
    ],
)
def test_other_formats_are_named(read, name, content, kind):
    with pytest.raises(InputError, match=kind):
        read(content, name)
