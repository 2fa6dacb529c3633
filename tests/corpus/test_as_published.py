"""The layouts in which text-VAE projects publish their corpora."""

import csv
import json
import sys

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import vaeprobe
from vaeprobe.corpus import read_corpus
from vaeprobe.utils.errors import InputError

TEXTS = [f"this is text number {number} of the corpus" for number in range(30)]


def rows(source, split="test", **columns):
    return [(document.text, document.label) for document in read_corpus(source, **columns)[split].documents]


def class_files(folder, pattern, classes):
    for split in ("train", "test"):
        for index, label in enumerate(classes):
            (folder / pattern.format(split, label)).write_text("\n".join(TEXTS[index::2]))
    return [(text, label) for index, label in enumerate(classes) for text in TEXTS[index::2]]


@pytest.mark.parametrize(
    ("pattern", "classes"),
    [("{}.{}", ["neg", "pos"]), ("mood.{}.{}", "01"), ("{1}_{0}.txt", ["ham", "spam"])],
)
def test_a_file_for_each_class(tmp_path, pattern, classes):
    expected = class_files(tmp_path, pattern, classes)
    assert rows(tmp_path) == rows(tmp_path, "train") == expected
    assert rows(tmp_path, label_column="none") == [(text, None) for text, _ in expected]


def test_files_that_could_be_two_languages_are_asked_about(tmp_path):
    expected = class_files(tmp_path, "{}.{}", ["de", "en"])
    with pytest.raises(InputError, match="--label-column file"):
        rows(tmp_path)
    assert rows(tmp_path, label_column="file") == expected


@pytest.mark.parametrize("cache", [{"0": {"input": [2, 5], "length": 2}}, [{"bert_token": [2, 5]}] * 9000])
def test_a_cache_of_token_ids_is_passed_over_but_other_texts_are_not(tmp_path, cache):
    (tmp_path / "test.txt").write_text("\n".join(TEXTS))
    (tmp_path / "cached_test.json").write_text(json.dumps(cache))
    assert rows(tmp_path) == [(text, None) for text in TEXTS]
    (tmp_path / "cached_test.json").write_text(json.dumps([{"ids": [2, 5], "text": "other words"}]))
    with pytest.raises(InputError, match="several files"):
        rows(tmp_path)


def test_quoted_line_breaks_in_a_table_of_any_name(tmp_path):
    for name in ("rows.txt", "rows.tsv"):
        with (tmp_path / name).open("w", newline="") as file:
            table = [
                (["cheer", "gloom"][at % 2], f"{text}\nand more\nand more") for at, text in enumerate(TEXTS)
            ]
            csv.writer(file, delimiter="\t").writerows(table)
    assert rows(tmp_path / "rows.txt") == rows(tmp_path / "rows.tsv")
    assert [label for _, label in rows(tmp_path / "rows.txt")] == ["cheer", "gloom"] * 15


@pytest.mark.parametrize(
    ("name", "content"), [("a.csv", "SMILES\nCO\nCN\nCCl\n"), ("a.txt", ",molecule\n0,CO\n1,CN\n2,CCl\n")]
)
def test_a_header_over_a_single_column(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    assert rows(tmp_path / name) == [("CO", None), ("CN", None), ("CCl", None)]


def test_nested_fields_by_a_dotted_name(tmp_path):
    records = [{"post": {"body": text}, "mood": {"overall": at % 2}} for at, text in enumerate(TEXTS)]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, records)))
    found = rows(tmp_path / "rows.jsonl", text_column="post.body", label_column="mood.overall")
    assert found == [(text, str(at % 2)) for at, text in enumerate(TEXTS)]


@pytest.mark.parametrize(
    ("header", "steps", "classes"), [("", 15, 0), ("text,other,score\n", 15, 0), ("", 5, 5)]
)
def test_a_score_is_no_set_of_classes(tmp_path, header, steps, classes):
    lines = [f"{text},another {text},{at % steps / 5}\n" for at, text in enumerate(TEXTS)]
    (tmp_path / "rows.csv").write_text(header + "".join(lines))
    assert len({label for _, label in rows(tmp_path / "rows.csv", text_column="1")} - {None}) == classes


def test_labels_are_not_predicted_from_texts_that_count_as_one_word():
    poems = [(mark * 3 + chr(0x4E00 + at) * 7, mark) for at in range(60) for mark in "山水"]
    data = vaeprobe.Corpus.of(test=[vaeprobe.Document(*poem) for poem in poems])
    assert "--unit char" in vaeprobe.dataset(data=data).runs[0].why_missing("dataset.f1_all_words")
    assert vaeprobe.dataset(data=data, unit="char").runs[0].value("dataset.f1_all_words") == 1


LABELLED = [(text, str(at % 3)) for at, text in enumerate(TEXTS)]


@pytest.mark.parametrize(
    ("texts", "labels", "header"),
    [
        ("test.txt", "test_class_label.txt", ""),
        ("test.text", "test.labels", ""),
        ("X_test.txt", "y_test.csv", "label\n"),
        ("mood.test.sentences.txt", "mood.test.labels.txt", ""),
        ("test/texts.txt", "test/labels.txt", ""),
    ],
)
def test_texts_beside_a_file_of_their_labels(tmp_path, texts, labels, header):
    (tmp_path / texts).parent.mkdir(exist_ok=True)
    (tmp_path / texts).write_text("\n".join(TEXTS))
    (tmp_path / labels).write_text(header + "".join(f"{label}\n" for _, label in LABELLED))
    assert rows(tmp_path) == rows(tmp_path / texts) == LABELLED
    assert tmp_path / labels in read_corpus(tmp_path).all_files
    (tmp_path / labels).write_text("0\n1\n")
    with pytest.raises(InputError, match=r"30 rows, and .* has 2 labels"):
        rows(tmp_path)
    assert rows(tmp_path, label_column="none") == [(text, None) for text in TEXTS]


def test_a_blank_text_takes_its_label_with_it(tmp_path):
    (tmp_path / "test.txt").write_text("one fine day\n\na sad night\n")
    (tmp_path / "test.labels").write_text("pos\npos\nneg\n")
    assert rows(tmp_path) == [("one fine day", "pos"), ("a sad night", "neg")]
    (tmp_path / "test.labels").write_text("7,pos\n8,pos\n9,neg\n")
    with pytest.raises(InputError, match="several columns"):
        rows(tmp_path)


def save_records(path, records):
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(records), path)
    else:
        path.write_text("\n".join(map(json.dumps, records)))
    return path


@pytest.mark.parametrize("name", ["rows.jsonl", "rows.parquet"])
@pytest.mark.parametrize("nest", [lambda text: {"words": text}, lambda text: [{"words": text}]])
def test_sentences_that_may_be_in_a_nested_field_are_asked_about(tmp_path, name, nest):
    records = [
        {"author": f"Writer {text.split()[4]}", "post": nest(text), "mood": {"overall": label}}
        for text, label in LABELLED
    ]
    path = save_records(tmp_path / name, records)
    with pytest.raises(InputError, match=r"--text-column post\.words"):
        rows(path)
    assert rows(path, text_column="post.words", label_column="mood.overall") == LABELLED
    save_records(path, [{"review": text, "by": {"name": "A. N. Other"}} for text in TEXTS])
    assert rows(path) == [(text, None) for text in TEXTS]


@pytest.mark.parametrize(
    "layout", ["Reviews\nfrom March\n\ntext\n{}", "sep=,\nsentence\n{}", "sep=;\nSMILES\n{}", "text\n{}"]
)
@pytest.mark.parametrize("end", ["", ","])
def test_a_single_column_as_a_spreadsheet_saves_it(tmp_path, layout, end):
    lines = layout.format("\n".join(TEXTS)).split("\n")
    end = end and (";" if "=;" in layout else end)
    (tmp_path / "a.csv").write_text("\n".join(line + end * ("sep=" not in line) for line in lines))
    assert rows(tmp_path / "a.csv") == [(text, None) for text in TEXTS]


def test_a_name_among_the_first_texts_of_one_column_is_asked_about(tmp_path):
    (tmp_path / "a.csv").write_text("Reviews\ntext\n" + "\n".join(TEXTS))
    with pytest.raises(InputError, match=r"line 2.*--text-column text"):
        rows(tmp_path / "a.csv")
    assert [len(rows(tmp_path / "a.csv", text_column=column)) for column in ("text", "1")] == [30, 32]


def workbook(path, **sheets):
    book = openpyxl.Workbook()  # its first sheet stays empty
    for title, table in sheets.items():
        sheet = book.create_sheet(title)
        for row in table:
            sheet.append(row)
    book.save(path)
    return path


def test_a_workbook_reads_like_its_table(tmp_path):
    table = [[int(label), text] for text, label in LABELLED]
    for top in ([], [["label", "text"]], [["Reviews"], [], ["Label", "Text", "Remark"]]):
        assert rows(workbook(tmp_path / "test.xlsx", data=top + table)) == rows(tmp_path) == LABELLED
    alone = workbook(tmp_path / "a.xlsx", data=[["SMILES"], ["CO"], ["CN"]])
    assert rows(alone) == [("CO", None), ("CN", None)]


def test_a_workbook_that_cannot_be_read_says_why(tmp_path, monkeypatch):
    path = workbook(tmp_path / "a.xlsx", one=[TEXTS], two=[TEXTS])
    with pytest.raises(InputError, match="2 sheets with content: 'one', 'two'"):
        rows(path)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match="damaged"):
        rows(path)
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(vaeprobe.ProbeError, match=r"vaeprobe\[excel\]"):
        rows(path)
