"""Runs that release bd7d0cc began, in `begun/`, with the keys that it gave their checkpoints on finishing them."""

import shutil
from pathlib import Path

import pytest

from tests.training.toy import CORPUS, content, options
from vaeprobe.training.run import BEGUN_EARLIER, train

PREAE = "LSTM-last-LSTM-PreAE"
PREAE_KEY = "56a0d2ef0b8f94a003c39e8e8b6e852083f5d8df08adeb8abac491c3cc89be37"
PAPER_KEY = "a9175c515317cdaeaa2fb9fd31d8b4ee90a48f061d0262e883233a24e9f9551d"


def finished(name, folder, chosen):
    shutil.copytree(Path(__file__).with_name("begun") / name, folder, dirs_exist_ok=True)
    said = []
    assert train(chosen, CORPUS, folder / "run.pt", watch=said.append).finished
    assert BEGUN_EARLIER in said and "Resuming" in str(said)
    return content(folder / "run.pt")


@pytest.mark.parametrize("name", ["first_phase", "last_phase"])
def test_preae_ends_as_it_began(name, tmp_path):
    saved = finished(name, tmp_path, options(PREAE))
    assert saved["key"] == PREAE_KEY and "sigma" not in saved["history"][0]["train"]
    assert saved["history"][-1]["train"]["reconstruction"] == pytest.approx(67.665, rel=0.005)


def test_the_paper_size_keeps_its_schedule_and_its_validation_loss(tmp_path):
    saved = finished("paper_size", tmp_path, options("LSTM-max-LSTM", size="paper", epochs=None))
    last = saved["history"][-1]
    assert (saved["key"], last["learning_rate"]) == (PAPER_KEY, 0.0625)
    assert last["valid"]["loss"] == pytest.approx(last["valid"]["reconstruction"] + 8)


def test_a_new_run_in_its_first_phase_does_not_hold_up_an_earlier_one_beside_it(tmp_path):
    assert not train(options(PREAE), CORPUS, tmp_path / "new.pt", max_seconds=0).finished
    assert finished("last_phase", tmp_path, options(PREAE))["key"] == PREAE_KEY


def test_a_finished_run_stands_until_overwritten_and_lends_no_new_run_its_first_phase(tmp_path):
    finished("last_phase", tmp_path, options(PREAE))
    train(options(PREAE), CORPUS, tmp_path / "run.pt")
    assert content(tmp_path / "run.pt")["key"] == PREAE_KEY
    for name in ("other.pt", "run.pt"):
        train(options(PREAE), CORPUS, tmp_path / name, overwrite=name == "run.pt")
        assert "sigma" in content(tmp_path / name)["history"][0]["train"]
