"""Labels and row numbers that a space or an unusual mark sets off."""

import csv
import io

import pytest

from vaeprobe.corpus import Document
from vaeprobe.utils.errors import InputError

TEXTS = [f'{word} , "{word}" went by : deck {word}' for word in "a b c d e f g h i j k l".split()]  # noqa: SIM905
LAYOUTS = {
    "{label} {text}": "1",
    "{label}: {text}": "1",
    "{label}   {text}": "1",
    "{text} {label}": "2",
    "{label}#{text}": "1",
    "{text} - {label}": "2",
}


def rows(labels):
    return [Document(text, labels[at % 2]) for at, text in enumerate(TEXTS)]


def written(layout, labels):
    return "".join(layout.format(**row._asdict()) + "\n" for row in rows(labels))


@pytest.mark.parametrize("labels", [("0", "1"), ("pos", "neg"), ("-1", "1")])
@pytest.mark.parametrize(("layout", "column"), LAYOUTS.items())
def test_the_user_is_asked_and_both_answers_work(read, layout, column, labels):
    content = written(layout, labels)
    with pytest.raises(InputError, match=f"with a label.*--label-column {column};"):
        read(content, "rows.txt")
    assert read(content, "rows.txt", label_column=column).documents == rows(labels)
    assert read(content, "rows.txt", label_column="none").documents == list(
        map(Document, content.splitlines())
    )


@pytest.mark.parametrize("layout", ["{label} {text}", "{text} {label}", "{label}#{text}"])
def test_a_header_settles_it(read, layout):
    content = layout.format(label="Label", text="Text") + "\n" + written(layout, "01")
    assert read(content, "rows.txt").documents == rows("01")
    assert read(content, "rows.txt", label_column="none").documents == list(map(Document, TEXTS))


def test_any_recurring_word_can_be_asked_for_but_the_first_words_of_prose_cannot(read):
    labels = ("sport", "world")
    assert read(written("{label} {text}", labels), "rows.txt", label_column="1").documents == rows(labels)
    with pytest.raises(InputError):
        read("\n".join(text.replace(",", "and") for text in TEXTS), "rows.txt", label_column="1")


def test_a_line_without_its_text_is_named(read):
    with pytest.raises(InputError, match="line 13"):
        read(written("{label} {text}", "01") + "1\n", "rows.txt", label_column="1")


@pytest.mark.parametrize("layout", ["1990 was when {}", "{} in 1990", "text\n1 {}"])
def test_years_and_a_column_named_text_stay_text(read, layout):
    header, _, layout = layout.rpartition("\n")
    lines = [layout.format(word) for word in "abcdefgh"]
    assert read("\n".join([header, *lines]).strip(), "rows").documents == list(map(Document, lines))


def test_a_label_of_two_words_ends_at_its_comma(read):
    documents = [Document(f"deck {n} sank", ("world news", "water sports")[n % 2]) for n in range(12)]
    content = "\n".join(f"{label}, {text}" for text, label, _ in documents)
    assert read(content, "rows.txt", label_column="1").documents == documents


def test_a_full_stop_is_no_label(read):
    with pytest.raises(InputError, match="matches none"):
        read("\n".join(f"deck {n} sank ." for n in range(12)), "rows.txt", label_column="2")


@pytest.mark.parametrize("labels", [("0", "1"), ("pos", "neg"), ("-1", "1")])
@pytest.mark.parametrize("mark", ["@", "::", "~", "\x01", "，", " +++$+++ ", "\\t"])  # noqa: RUF001
@pytest.mark.parametrize("layout", ["{{label}}{}{{text}}", "{{text}}{}{{label}}"])
def test_a_mark_that_prose_lacks_needs_no_option(read, layout, mark, labels):
    split = read(written(layout.format(mark), labels), "rows.txt")
    assert split.documents == rows(labels) and "Divided 12 lines" in split.notes[0]


def test_such_a_mark_may_divide_more_columns_and_occur_in_a_text(read):
    content = "".join(f"{1000 + at}::{row.label}::{row.text}\n" for at, row in enumerate(rows("01")))
    assert read(content, "rows.txt").documents == rows("01")
    content = written("{text}@{label}", "01") + "write to a@b .@1"
    assert read(content, "rows.txt").documents == [*rows("01"), Document("write to a@b .", "1")]


def test_the_mark_that_starts_every_text_is_kept(read):
    split = read(written("{label} @{text}", "01"), "rows.txt", label_column="1")
    assert [row.text for row in split.documents] == [f"@{text}" for text in TEXTS]


@pytest.mark.parametrize("number", ["{} ", "{}. ", "{}) ", "{}: "])
def test_row_numbers(read, number):
    lines = [number.format(at) + text for at, text in enumerate(TEXTS, 1)]
    with pytest.raises(InputError, match="row number"):
        read("\n".join(lines), "rows.txt")
    assert read("\n".join(lines), "rows.txt", text_column="2").documents == list(map(Document, TEXTS))
    assert read("\n".join(lines), "rows.txt", text_column="1").documents == list(map(Document, lines))


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_a_csv_writer_with_spaces(read, quoting):
    file = io.StringIO()
    csv.writer(file, delimiter=" ", quoting=quoting).writerows(
        [("label", "text"), *((row.label, row.text) for row in rows("01"))]
    )
    assert read(file.getvalue(), "rows.txt").documents == rows("01")


def test_a_table_from_r(read):
    lines = ['"label" "text"', '"1" 0 "it sank"', '"2" 1 "it rose again"']
    assert read("\n".join(lines), "rows.txt").documents == [
        Document("it sank", "0"),
        Document("it rose again", "1"),
    ]
