"""The layouts in which text-VAE projects publish their corpora."""

import csv
import json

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
