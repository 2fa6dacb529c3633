import subprocess
import sys

import pytest

import vaeprobe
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
