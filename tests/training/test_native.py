import shutil
from pathlib import Path

import pytest
import torch

import vaeprobe
from tests.training.toy import CORPUS, TOY, content, load, trained, write_corpus
from vaeprobe.api import training as api
from vaeprobe.corpus import Corpus, corpus_from_files, read_corpus
from vaeprobe.reference_models.tokenization import detect_tokenization, split_raw
from vaeprobe.training.words import read_vocabulary
from vaeprobe.utils.errors import CheckFailedError, InputError

FORMAT_1 = Path(__file__).with_name("format_1.pt")


def test_a_file_of_format_1_still_gives_its_numbers():
    """Written by 0.1.0; the rate is the one that its trainer logged on these validation rows."""
    (run,) = vaeprobe.likelihood(FORMAT_1, data=CORPUS, split="valid", samples=8).runs
    logged = content(FORMAT_1)["history"][-1]["valid"]["rate"]
    assert logged > 0.5 and run.metrics["likelihood.rate"].value == pytest.approx(logged, rel=1e-4)
    info = load(FORMAT_1).info
    assert (info.family, info.architecture, info.seed) == ("native", "LSTM-max-LSTM-PreUni", 0)
    assert info.data["test"] == Path("generated:reviews")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "has format 2"),
        ({"family": "diffusion"}, "does not know"),
        ({"config": {"width": 3}}, "'width', which this release does not know"),
        ({"vocabulary": ["a", "b"]}, "'vocabulary'"),
        ({"vocabulary": ["<s>", "</s>", "<unk>"], "unknown_id": 2}, "'vocabulary'"),
        ({"weights": None}, "'weights'"),
        ({"weights": {}}, "lacks these keys"),
        ({"data": {"train": 3}}, "'data'"),
    ],
)
def test_a_damaged_or_newer_file_is_explained(change, message, tmp_path):
    torch.save(content(FORMAT_1) | change, tmp_path / "m.pt")
    with pytest.raises(InputError, match=message):
        load(tmp_path / "m.pt")


def test_non_finite_weights_fail_a_check(tmp_path):
    saved = content(FORMAT_1)
    saved["weights"]["decoder.output.weight"][0, 0] = torch.nan
    torch.save(saved, tmp_path / "m.pt")
    with pytest.raises(CheckFailedError):
        load(tmp_path / "m.pt")


def test_the_data_is_found_after_moving(tmp_path):
    data = write_corpus(tmp_path / "old/data")
    trained(tmp_path / "old/runs/m.pt", corpus=read_corpus(data))
    alone = Path(shutil.copy(tmp_path / "old/runs/m.pt", tmp_path))
    assert load(alone).info.data["test"] == data / "test.tsv"

    (tmp_path / "old").rename(tmp_path / "new")
    moved = tmp_path / "new/runs/m.pt"
    assert load(moved).info.data == {name: tmp_path / f"new/data/{name}.tsv" for name in CORPUS.readers}
    assert vaeprobe.memorization(moved).runs[0].metrics["memorization.first_word"].n == 48
    with (tmp_path / "new/data/test.tsv").open("a") as file:
        file.write("positive\tone more row\n")
    assert any("test.tsv is not the size" in warning for warning in load(moved).info.warnings)


def test_chosen_columns_are_remembered(tmp_path):
    (tmp_path / "data").mkdir()
    for name, count in {"train": 48, "test": 24}.items():
        rows = [
            f"{row.text}\t{row.text[::-1]}\t{row.label}\t{at % 3}\n"
            for at, row in enumerate(CORPUS[name].rows)
        ]
        (tmp_path / f"data/{name}.tsv").write_text("".join(["front\ttext\tmood\tlabel\n", *rows[:count]]))
    api.train(
        "AE", data=tmp_path / "data", out=tmp_path / "m.pt", text_column="front", label_column="mood", **TOY
    )
    assert "the" in content(tmp_path / "m.pt")["vocabulary"]
    chosen = {"data": tmp_path / "data", "text_column": "front", "label_column": "mood"}
    remembered, told = (vaeprobe.likelihood(tmp_path / "m.pt", **more).runs[0] for more in ({}, chosen))
    assert remembered.metrics["likelihood.reconstruction"] == told.metrics["likelihood.reconstruction"]


def test_from_one_file_probes_get_rows_that_training_never_saw(tmp_path):
    file = write_corpus(tmp_path / "data", ["train"]) / "train.tsv"
    saved = trained(tmp_path / "m.pt", corpus=read_corpus(file, split="train"))
    found = corpus_from_files(load(tmp_path / "m.pt").info.data)
    train, valid, test = (found[name].documents for name in ("train", "valid", "test"))
    assert sorted([*train, *valid, *test]) == sorted(CORPUS["train"].documents)
    assert saved["settings"]["training_rows"] == len(train) and 4 <= len(test) <= 16


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Don’t pay $3.50!", "don't pay $ 3.50 !"),
        ('"Well-made",says Ann...(1,000 times)', '" well-made " , says ann ... ( 1,000 times )'),
        ("a <unk>, b", "a <unk> , b"),
        ("Cafe\u0301 नमस्ते, ok", "café नमस्ते , ok"),
        ("很好吃。OK", "很 好 吃 。 ok"),
    ],
)
def test_raw_text_is_split_and_splitting_it_again_changes_nothing(text, words):
    assert split_raw(text) == split_raw(words) == words.split()


def test_raw_text_is_tokenised_and_tokenised_text_is_left_alone(tmp_path):
    assert detect_tokenization(["Mr. Kim left the U.S. today .", "It does n't work , sadly"]) == "spaces"
    assert detect_tokenization(["这家店很好吃", "服务太差了"]) == "raw"
    raw = [row.text.replace(" ,", ",").rstrip(" .!").capitalize() + "." for row in CORPUS["train"].rows]
    for name, corpus in {"raw": Corpus.of(train=raw, valid=raw[:8]), "tokenised": CORPUS}.items():
        trained(tmp_path / f"{name}.pt", corpus=corpus)
    assert load(tmp_path / "raw.pt").tokenize("Well, fine.").words == ["well", ",", "fine", "."]
    assert load(tmp_path / "tokenised.pt").tokenize("Well, fine.").words == ["Well,", "fine."]


def test_the_vocabulary_is_the_commonest_training_words(tmp_path):
    corpus = Corpus.of(train=["b a <unk> c", "c b d", "c"], valid=["e e e e"])
    saved = trained(tmp_path / "m.pt", corpus=corpus, vocabulary_size=7)
    assert saved["vocabulary"] == ["<pad>", "<s>", "</s>", "<unk>", "c", "b", "a"]


def test_a_vocabulary_file(tmp_path):
    path = tmp_path / "vocab.txt"
    path.write_bytes(b"\xef\xbb\xbfthe\t9\r\n\r\n<unk>\t4\r\ncat\t2\r\n")
    assert read_vocabulary(path).words == ["<pad>", "<s>", "</s>", "the", "<unk>", "cat"]
    path.write_text("a whole sentence\n")
    with pytest.raises(InputError, match="not a list of words"):
        read_vocabulary(path)
