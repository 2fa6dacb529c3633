import subprocess
import sys

import pytest

import vaeprobe
from tests.adapters.builders import TEXTS, WORDS, sentence_vae
from vaeprobe.api import runner

ROWS = [f"{at % 2}\tthe food was {word}\n" for at, word in enumerate(["good", "bad", "fine", "cold"] * 3)]


@pytest.fixture
def ask(tmp_path, monkeypatch):
    """Runs a probe, and tells whether it was measured."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    (tmp_path / "data/test.tsv").write_text("".join(ROWS))
    made, measure = [], runner._run
    monkeypatch.setattr(runner, "_run", lambda *given: made.append(1) or measure(*given))

    def ask(**settings):
        made.clear()
        return vaeprobe.memorization("ref:LSTM-max-LSTM", data="data", **settings), bool(made)

    return ask


def test_the_same_request_gives_the_same_report_unmeasured(ask):
    (first, measured), (again, measured_again) = ask(), ask()
    assert (measured, measured_again) == (True, False)
    assert again == first and again.as_text("html") == first.as_text("html")
    assert ask(seed=1)[1] and ask(cache=False)[1]


@pytest.mark.parametrize("name", ["test.tsv", "train.tsv"])
def test_a_file_that_changes_or_appears_is_noticed(ask, tmp_path, name):
    before = ask()[0].runs[0].data.sha256
    (tmp_path / "data" / name).write_text("".join(ROWS).replace("good", "nice"))
    after, measured = ask()
    assert measured and after.runs[0].data.sha256 != before


def test_a_cached_command_imports_no_torch_and_still_guards_its_inputs(ask, tmp_path):
    script = "import sys; from vaeprobe.cli import run; print(run(sys.argv[1:]), 'torch' in sys.modules)"

    def command(output):
        arguments = ["memorization", "ref:LSTM-max-LSTM", "--data", "data", "--json", output]
        done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)
        return done.stdout.splitlines()[-1]

    assert [command("a.json"), command("a.json")] == ["0 True", "0 False"]
    assert command("data/test.tsv").startswith("2 ")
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
