import gzip
import json
from contextlib import nullcontext

import pytest

from vaeprobe.corpus import read_corpus
from vaeprobe.utils.errors import InputError

GOOD = "0\tthe tide went out\n1\tthe tide came in\n0\tthe fog stayed\n"
CASES = [
    ("a.tsv", "", "empty"),
    ("a.tsv", " \n\n", "empty"),
    ("a.csv", "text,label\n", "empty"),
    ("a.csv", "text\n", "empty"),
    ("a.json", "[]", "empty"),
    ("a.tsv", GOOD + "no label here\n", "line 4: it has 1 cell"),
    ("a.tsv", "no label here\n" + GOOD, "line 1: it has 1 cell"),
    ("a.tsv", GOOD + "\tno label here\n", "line 4: the label is missing"),
    ("a.tsv", GOOD * 3 + "NaN\tno label here\n", "line 10: the label is missing"),
    ("a.tsv", GOOD + "1\ta stray\ttab\n", "line 4: it has 3 cells"),
    ("a.csv", 'label,text\n0,"two\nlines"\n1,wet, cold\n', "line 4: it has 3 cells"),
    ("a.csv", 'label,text\n0,fine\n1,"never closed\n0,fine\n', "line 3: a quotation mark"),
    ("a.csv", "x,y2,label\nwe sail,we row,0\nwe sink,we swim,1\n", r"1 \('x'\), 2 \('y2'\).*--text-column"),
    ("a.tsv", "0\twe sail today\twe row today\n1\twe sink fast\twe swim home\n", "--text-column"),
    ("a.tsv", "quite good\twe sailed all day long\nreally bad\twe sank in the bay\n", "--text-column"),
    ("a.csv", "text,topic,rating\nwe sail,sea,1\n", "'topic'.*'rating'.*--label-column"),
    ("a.tsv", '"label"\t"text"\n"0"\t"a \\"b\\" c"\n', "line 2: a quotation mark"),
    ("a.csv", "text,text,label\nwe sail,we row,1\n", "--text-column"),
    ("a.csv", "text,label\n,0\n,1\n", "text column.*is empty"),
    ("a.csv", "label\n0\n1\n", "only column"),
    ("a.tsv", "0\t\n1\t\n1\t\n" * 3, "labels, such as '1', and no texts"),
    ("a.csv", "pos,\nneg,\npos,\n" * 3, "labels, such as 'pos', and no texts"),
    ("a.txt", "3\n5\n5\n" * 3, "labels, such as '5', and no texts"),
    (
        "a.json",
        json.dumps([["neg", ""], ["neg", ""], ["pos", ""]] * 3),
        "labels, such as 'neg', and no texts",
    ),
    ("a.txt", "__label__a __label__b two labels\n", "line 1: it has 2 labels"),
    ("a.txt", "__label__a one\nnone\n", "line 2: it has 0 labels"),
    ("a.jsonl", '{"text": "a"}\n{"text": \n', "line 2: this is not valid JSON"),
    ("a.jsonl", '{"text": "a", "label": 1}\n{"text": "b"}\n', "line 2: the label is missing"),
    ("a.jsonl", '{"text": "a"}\n7\n', "line 2: this is not a record"),
    ("a.json", '[{"text": "a", "label": [1, 2]}]', "record 1: .*a list"),
    ("a.json", "[" * 100_000, "nested too deeply"),
    ("a.tsv.gz", gzip.compress(GOOD.encode())[:-9], "cut short"),
    ("a.parquet", b"PAR1\0\0", "cut short"),
    ("a.xlsx", b"PK\x03\x04rest", "workbook"),
    ("a.txt", bytes(range(256)), "binary"),
    ("a.txt", GOOD.encode("utf-16-le"), "without a byte-order mark"),
    ("a.txt", f"{GOOD}1\tnaïve".encode("utf-16-be"), "UTF-16"),
    ("a.txt", "fine\nшлюп ждёт\n".encode("cp1251"), "line 2: .*UTF-8"),
    ("a.txt", "café\n".encode() + "café\n".encode("cp1252"), "line 2: .*UTF-8"),
    ("a.txt", "ok\n" + "word " * 20_001, "line 2: .*100,000 characters"),
    ("a.txt", "word " * 200_001, "line 1: .*1,000,000 characters"),
    ("a.csv", "label,text\n" + "".join(f"{i},a b\n" for i in range(1_001)), "1,000 classes"),
    ("a.json", json.dumps([{f"k{i}": "a"} for i in range(1_001)]), "1,000 columns"),
]


@pytest.mark.parametrize(("name", "content", "message"), CASES, ids=[f"{c[0]}-{c[2]}" for c in CASES])
def test_the_message_names_the_cause(read, name, content, message):
    with pytest.raises(InputError, match=message) as caught:
        read(content, name)
    assert name in caught.value.cause
    assert caught.value.fix


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"text_column": "txet"}, "Did you mean 'text'"),
        ({"label_column": "3"}, "matches none"),
        ({"label_column": "0"}, "matches none"),
        ({"text_column": "2", "label_column": "text"}, "both text and label"),
    ],
)
def test_wrong_column_options(read, options, message):
    with pytest.raises(InputError, match=message):
        read("label\ttext\n" + GOOD, **options)


@pytest.mark.parametrize(
    ("texts", "options"),
    [
        (["0", "1", "1"] * 3, {"text_column": "1"}),
        (["10110", "00111", "10110"] * 3, {}),
        (["CCO", "CCN", "CCO"] * 3, {}),
        (["7", "12", "40", "3", "95", "8"], {}),
    ],
)
def test_short_texts_are_not_taken_for_lone_labels(read, texts, options):
    split = read("\n".join(texts), "a.txt", **options)
    assert [document.text for document in split.documents] == texts


@pytest.mark.parametrize("head", ["", "category\n"])
@pytest.mark.parametrize("names", [["sports", "world news", "Sci/Tech"], ["NUM", "LOC", "HUM"]])
def test_a_lone_column_of_class_names_is_not_read_as_texts(read, head, names):
    with pytest.raises(InputError, match="Add a column of texts"):
        read(head + "\n".join(names * 5), "a.csv")


@pytest.mark.parametrize(
    ("name", "record"),
    [
        ("FASTA", ">sp|{0}| a protein, made up\r\nMKVLAAG\r\nHHW*\r\n\r\n"),
        ("FASTQ", "@read{0}\nGATTACA\n+\nII#;>,I\n"),
    ],
)
@pytest.mark.parametrize("count", [1, 2000])
def test_sequence_files_are_refused_by_name(read, tmp_path, name, record, count):
    with pytest.raises(InputError, match=name):
        read("".join(map(record.format, range(count))), f"test.{name.lower()}")
    with pytest.raises(InputError, match=name):
        read_corpus(tmp_path)


def test_quoted_mail_is_not_taken_for_fasta(read):
    assert (
        len(
            read("> shall we row\nyes\n> or sail\nthe wind is too low\n> tomorrow then\nif it holds", "a.txt")
        )
        == 6
    )


SENTENCES = [
    f"{who} {does} {what}" for who in ("ants", "bees", "moths") for does in ("lift", "drop") for what in "ab"
]


@pytest.mark.parametrize("layout", ["{} & N V N", "N V N => {}", "{} [SEP] N V N"])
def test_tags_beside_the_words_are_left_out(read, layout):
    split = read("\n".join(map(layout.format, SENTENCES)), "a.txt")
    assert [each.text for each in split.documents] == SENTENCES and "tags" in split.notes[-1]


def test_other_second_parts_are_asked_about(read):
    lines = [f"{text} => {text[::-1]}" for text in SENTENCES]
    with pytest.raises(InputError, match="two parts"):
        read("\n".join(lines), "a.txt")
    assert [each.text for each in read("\n".join(lines), "a.txt", text_column="1").documents] == lines


@pytest.mark.parametrize(
    ("files", "splits"),
    [
        (["train.csv", "validate.csv"], ["train", "valid"]),
        (["notes_tr.csv", "notes_va.csv", "notes_te.csv"], ["train", "valid", "test"]),
        (["notes_tr.csv", "notes_te.csv", "notes_en.csv"], []),  # three languages
    ],
)
def test_other_usual_names_of_splits(tmp_path, files, splits):
    for name in files:
        (tmp_path / name).write_text("text\nring the bell")
    with nullcontext() if splits else pytest.raises(InputError, match="no train, valid or test"):
        assert {name: path.name for name, path in read_corpus(tmp_path).files.items()} == dict(
            zip(splits, files, strict=True)
        )
