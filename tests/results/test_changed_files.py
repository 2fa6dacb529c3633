"""Files that change or appear between two runs are noticed, although the first run filled the cache."""

import pytest

import vaeprobe
from tests.adapters.builders import TEXTS, WORDS, sentence_vae

ROWS = [f"{at % 2}\tthe food was {word}\n" for at, word in enumerate(["good", "bad", "fine", "cold"] * 3)]


@pytest.fixture
def ask(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    (tmp_path / "data/test.tsv").write_text("".join(ROWS))
    return lambda **settings: vaeprobe.memorization("ref:LSTM-max-LSTM", data="data", **settings)


def test_the_same_request_gives_the_same_report_unmeasured(ask, monkeypatch):
    first = ask()
    monkeypatch.setattr("vaeprobe.probe.memorization.measure.measure", lambda study: 1 / 0)
    again = ask()
    assert again == first and again.as_text("html") == first.as_text("html")
    for change in ({"seed": 1}, {"cache": False}):
        with pytest.raises(ZeroDivisionError):
            ask(**change)


def test_another_probe_gets_its_own_findings(ask):
    ask()
    assert vaeprobe.samples("ref:LSTM-max-LSTM", data="data").probes == ["samples"]


@pytest.mark.parametrize("name", ["test.tsv", "train.tsv"])
def test_a_file_that_changes_or_appears_is_noticed(ask, tmp_path, name):
    before = ask().runs[0].data.sha256
    (tmp_path / "data" / name).write_text("".join(ROWS).replace("good", "nice"))
    assert ask().runs[0].data.sha256 != before


def test_a_cached_command_still_guards_its_inputs(ask, probe, tmp_path):
    command = ["memorization", "ref:LSTM-max-LSTM", "--data", "data", "--json"]
    assert [probe(*command, output).code for output in ("a.json", "a.json", "data/test.tsv")] == [0, 0, 2]
    assert (tmp_path / "data/test.tsv").read_text() == "".join(ROWS)


def test_a_recorded_split_that_appears_in_a_nearer_folder_is_noticed(trained, tmp_path):
    checkpoint = trained.save(tmp_path)
    assert vaeprobe.memorization(checkpoint).runs[0].data.rows == 150
    (tmp_path / "runs/corpus").mkdir()
    rows = (tmp_path / "corpus/test.tsv").read_text().splitlines(keepends=True)
    (tmp_path / "runs/corpus/test.tsv").write_text("".join(rows[:120]))
    assert vaeprobe.memorization(checkpoint).runs[0].data.rows == 120


def test_a_log_that_appears_in_its_own_folder_is_noticed(trained, tmp_path):
    checkpoint = trained.save(tmp_path, log=False)
    logged = trained.save(tmp_path / "elsewhere", seed=7).with_name("log.txt")
    (tmp_path / "logs/one").mkdir(parents=True)
    given = {"data": tmp_path / "corpus", "vocab": tmp_path / "words.txt", "set": {"pooling": "max"}}
    assert vaeprobe.memorization(checkpoint, **given).runs[0].checkpoint.seed is None
    logged.rename(tmp_path / "logs/one/model.log")
    assert vaeprobe.memorization(checkpoint, **given).runs[0].checkpoint.seed == 7


def test_a_vocabulary_that_appears_in_a_nearer_folder_is_noticed(tmp_path):
    sentence_vae(tmp_path)
    given = {"data": tmp_path / "data/ptb.test.txt", "set": {"trust_vocab": "true"}}
    given["data"].write_text("\n".join(TEXTS))
    before = vaeprobe.memorization(tmp_path / "bin/run", **given).runs[0].checkpoint
    table = (tmp_path / "data/ptb.vocab.json").read_text()
    (tmp_path / "bin/my.vocab.json").write_text(table.replace(f'"{WORDS[0]}"', '"another"'))
    after = vaeprobe.memorization(tmp_path / "bin/run", **given).runs[0].checkpoint
    assert after.vocabulary_sha256 != before.vocabulary_sha256
