import io
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from vaeprobe.corpus import Document, corpus_from_files, read_corpus
from vaeprobe.utils.errors import InputError


def fill(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(content)
    return folder


@pytest.mark.parametrize(
    "names",
    [
        ("train.tsv", "valid.tsv", "test.tsv"),
        ("yelp.train.txt", "yelp.val.txt", "yelp.test.txt"),
        ("Train.CSV", "Validation.CSV", "Test.CSV"),
        ("sentiment.train", "sentiment.dev", "sentiment.test"),
        ("data/news_train.txt", "data/news_dev.txt", "data/news_test.txt"),
        ("train/rows.txt", "dev/rows.txt", "test/rows.txt"),
    ],
)
def test_split_names(tmp_path, names):
    others = ["vocab.txt", "train.vocab.txt", "train.py", "train_log.txt", "latest.txt", "._test.tsv"]
    fill(tmp_path, {name: f"from {name} here" for name in [*names, *others]})
    corpus = read_corpus(tmp_path)
    assert corpus.files == {s: tmp_path / n for s, n in zip(["train", "valid", "test"], names, strict=True)}
    assert corpus["valid"].documents == [Document(f"from {names[1]} here")]


def test_two_candidates_are_an_error_unless_replaced(tmp_path):
    fill(tmp_path, {"train.tsv": "a b", "train.small.tsv": "c d", "test.tsv": "e f"})
    with pytest.raises(InputError, match=r"train\.small\.tsv, train\.tsv"):
        read_corpus(tmp_path)
    assert read_corpus(tmp_path, train=tmp_path / "train.small.tsv")["train"].documents == [Document("c d")]


def test_nothing_to_read(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        read_corpus(tmp_path / "gone")
    with pytest.raises(InputError, match=r"it holds vocab\.txt"):
        read_corpus(fill(tmp_path, {"vocab.txt": "a"}))
    with pytest.raises(InputError, match="only once"):
        read_corpus("-", train="-")


def test_a_faulty_split_matters_only_when_used(tmp_path):
    fill(tmp_path, {"train.tsv": "0\ta b\n", "test.tsv": ""})
    corpus = corpus_from_files({n: tmp_path / f"{n}.tsv" for n in ("train", "valid", "test")})
    assert corpus["train"].documents == [Document("a b", "0")]
    for name, message in [("test", "empty"), ("valid", "cannot be read")]:
        with pytest.raises(InputError, match=message):
            corpus[name]


def test_shards_are_one_split(tmp_path):
    paths = [tmp_path / f"test-0000{i}-of-00002.parquet" for i in range(2)]
    for index, path in enumerate(paths):
        pq.write_table(pa.table({"text": [f"shard {index}"], "label": [index]}), path)
    corpus = read_corpus(tmp_path)
    expected = [Document("shard 0", "0"), Document("shard 1", "1")]
    assert corpus["test"].documents == corpus_from_files(corpus.files)["test"].documents == expected
    paths[1].unlink()
    with pytest.raises(InputError, match="1 of the 2 shards"):
        read_corpus(tmp_path)


@pytest.mark.parametrize("order", [("train", "test"), ("test", "train")])
def test_labels_agree_across_splits_in_any_order_of_reading(tmp_path, order):
    fill(tmp_path, {"train.tsv": "SEA\ta b\n1.0\tc d\n", "test.tsv": "Sea\te f\n1\tg h\n"})
    corpus = read_corpus(tmp_path)
    assert [[d.label for d in corpus[name].documents] for name in order] == [["Sea", "1"]] * 2


def test_classes_that_training_lacks(tmp_path):
    fill(tmp_path, {"train.tsv": "0\ta b\n1\tc d\n", "test.tsv": "0\te f\n2\tg h\n"})
    assert read_corpus(tmp_path)["train"].notes == ("Has no row for 1 label of the test split: '2'.",)
    fill(tmp_path, {"test.tsv": "pos\te f\nneg\tg h\n"})
    with pytest.raises(InputError, match="'0', '1', and the test split has 'neg', 'pos'"):
        read_corpus(tmp_path)["train"]


def test_reading_text_imports_nothing_heavy(tmp_path):
    fill(tmp_path, {"test.tsv": "0\ta b\n"})
    code = (
        "import sys; from vaeprobe.corpus import read_corpus; read_corpus(sys.argv[1])['test'];"
        "print(*{'torch', 'pyarrow', 'huggingface_hub', 'sklearn', 'pandas'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True).strip() == ""


DIVIDED = (
    "text,label,Split\na fine film,pos,train\na dull film,neg,TRAIN\nwhat a bore,neg,dev\n"
    "held back,,test\nnever used,,unsupervised\n"
)


def test_a_split_column_divides_one_file(tmp_path):
    corpus = read_corpus(fill(tmp_path, {"all.csv": DIVIDED}) / "all.csv")
    expected = {
        "train": [Document("a fine film", "pos"), Document("a dull film", "neg")],
        "valid": [Document("what a bore", "neg")],
        "test": [Document("held back")],
    }
    for each in (corpus, corpus_from_files(corpus.files)):
        assert {name: each[name].documents for name in each.readers} == expected
    assert corpus["train"].notes == ("Took 2 of 5 rows, by the column 3 ('Split').",)


def test_a_split_column_divides_a_pipe_and_a_training_file(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(DIVIDED.encode())))
    piped = read_corpus("-")
    assert [len(piped[name]) for name in ("train", "valid", "test")] == [2, 1, 1]
    fill(tmp_path, {"all.csv": DIVIDED, "new.txt": "some other text"})
    assert len(read_corpus(tmp_path / "new.txt", train=tmp_path / "all.csv")["train"]) == 2


def test_training_rows_never_stand_in_for_a_split_that_the_column_lacks(read):
    with pytest.raises(InputError, match="no test split; it has: train, valid"):
        read("text,split\na fine film,train\nwhat a bore,val\n", "all.csv")


def test_a_split_column_with_one_value_or_chosen_as_the_label_divides_nothing(read):
    assert len(read("text,split\na fine film,train\nwhat a bore,train\n", "all.csv")) == 2
    assert len(read(DIVIDED, "all.csv", label_column="split")) == 5


def test_recorded_files_bring_every_numbered_part(tmp_path):
    (tmp_path / "test").mkdir()
    for folder in (tmp_path / "test", tmp_path):
        for index in range(2):
            pq.write_table(pa.table({"text": [f"part {index}"]}), folder / f"000{index}.parquet")
    found = corpus_from_files(read_corpus(tmp_path).files)
    assert found["test"].documents == [Document("part 0"), Document("part 1")]
    assert len(corpus_from_files({"test": tmp_path / "0000.parquet"})["test"]) == 1  # in no split's folder


def test_train_means_the_same_beside_recorded_files(tmp_path):
    for name in ("test.txt", "train-0-of-2.txt", "train-1-of-2.txt"):
        (tmp_path / name).write_text(f"a line of {name}")
    for train, rows in ((tmp_path, 2), (tmp_path / "train-0-of-2.txt", 1)):
        assert len(read_corpus(tmp_path / "test.txt", train=train)["train"]) == rows
        assert len(corpus_from_files({"test": tmp_path / "test.txt"}, train=train)["train"]) == rows
