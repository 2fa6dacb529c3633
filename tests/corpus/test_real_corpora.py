import csv
import json

import pytest

from vaeprobe.corpus import Document, read_corpus
from vaeprobe.utils.errors import InputError

pytestmark = pytest.mark.shared

LABELLED = ["yelp", "agnews", "agnews_titles", "yahoo", "amazon", "amazon_titles", "trec"]
UNLABELLED = ["quora", "mscoco", "multi30k", "ptb"]


@pytest.mark.parametrize("name", LABELLED + UNLABELLED)
def test_corpora_and_their_first_rows_equal_a_plain_split_on_tabs(shared, read, name):
    corpus = read_corpus(shared / "data" / name)
    assert len(corpus.files) == (2 if name == "ptb" else 3)
    for split, path in corpus.files.items():
        lines = path.read_text(encoding="utf-8").split("\n")[:-1]
        rows = [line.split("\t") for line in lines]
        expected = [
            Document(r[1], r[0]) if name in LABELLED else Document(r[0], None, tuple(r[1:])) for r in rows
        ]
        assert (corpus[split].documents, corpus[split].notes) == (expected, ())
        for size in (1, 2, 3, 10, 50):
            assert read("\n".join(lines[:size])).documents == expected[:size]


def test_files_as_people_bring_them(shared):
    folder = shared / "inputs"
    clean = [
        Document(*line.split("\t")[::-1]) for line in (folder / "clean.tsv").read_text("utf-8").splitlines()
    ]
    refused = {"bad-missing-label.tsv": "line 10", "bad-two-text-columns.csv": "'a'.*'b'.*--text-column"}
    for path in {path for path in folder.iterdir() if path.is_file()} - {folder / "README.md"}:
        if path.name in refused:
            with pytest.raises(InputError, match=refused[path.name]):
                read_corpus(path)["test"]
        else:
            expected = [Document(d.text) for d in clean] if path.name == "unlabelled.txt" else clean
            assert read_corpus(path)["test"].documents == expected, path.name


def test_upstream_formats(shared):
    raw = shared / "data" / "raw"
    with (news := raw / "ag_news_test_head200.csv").open(encoding="utf-8") as file:
        expected = [Document(body.strip(), label) for label, _, body in csv.reader(file)]
    assert read_corpus(news)["test"].documents == expected

    coco = raw / "coco_captions_val2017_head40images.json"
    groups = read_corpus(coco)["test"].documents
    captions = [record["caption"].strip() for record in json.loads(coco.read_bytes())["annotations"]]
    assert len(groups) == 40
    assert sorted(text for group in groups for text in (group.text, *group.references)) == sorted(captions)

    rows = [line.split("\t") for line in (raw / "qqp_dev_head9.tsv").read_text("utf-8").splitlines()]
    pairs = [Document(row[3], None, (row[4],)) for row in rows if row[5] == "1"]
    assert read_corpus(raw / "qqp_dev_head9.tsv")["test"].documents == pairs
