import json
import math
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from tests.training.toy import CORPUS, content, load, options, same_weights, trained
from vaeprobe.training import loop
from vaeprobe.training.loop import Loop
from vaeprobe.training.run import train
from vaeprobe.training.vae import VaeTask, plan
from vaeprobe.utils.errors import CheckFailedError, InputError

PREAE = "LSTM-last-LSTM-PreAE"
KILLED_RUN = """
import os, signal, sys
from pathlib import Path
from tests.training.toy import CORPUS, options
from vaeprobe.training import loop, phase, run

loop.READ_EVERY_STEPS, phase.SAVE_EVERY_SECONDS = 2, 0
def watch(event):
    if getattr(event, "step", 0) >= 10:
        os.kill(os.getpid(), signal.SIGKILL)
run.train(options("LSTM-last-LSTM-PreAE"), CORPUS, Path(sys.argv[1]), watch=watch)
"""


@pytest.fixture(autouse=True)
def frequent_reads(monkeypatch):
    monkeypatch.setattr(loop, "READ_EVERY_STEPS", 2)


def events_of(settings, out, **more):
    events = []
    train(settings, CORPUS, out, watch=events.append, **more)
    return events


def notes(events):
    return " ".join(event for event in events if isinstance(event, str))


def assert_same_run(one, other):
    assert same_weights(content(one)["weights"], content(other)["weights"])
    assert one.with_suffix(".metrics.jsonl").read_text() == other.with_suffix(".metrics.jsonl").read_text()


@pytest.mark.parametrize("size", ["tiny", "paper"])
def test_stopping_at_every_chance_changes_nothing(size, tmp_path):
    settings = options(PREAE, size=size, anneal_epochs=1.5)
    train(settings, CORPUS, tmp_path / "whole/m.pt")
    calls = 1
    while not train(settings, CORPUS, tmp_path / "cut/m.pt", max_seconds=0).finished:
        calls += 1
    assert calls >= 8
    assert_same_run(tmp_path / "whole/m.pt", tmp_path / "cut/m.pt")
    left = {path.name for path in (tmp_path / "cut").iterdir()}
    assert left == {"m.pt", "m.metrics.jsonl", "pretraining"}


def test_ctrl_c_saves_before_it_interrupts(tmp_path):
    def interrupt(event):
        if getattr(event, "step", 0) >= 4:
            signal.raise_signal(signal.SIGINT)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    try:
        with pytest.raises(KeyboardInterrupt):
            train(options(), CORPUS, tmp_path / "cut.pt", watch=interrupt)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, handler)
    assert "Resuming LSTM-last-LSTM from step" in notes(events_of(options(), tmp_path / "cut.pt"))
    trained(tmp_path / "whole.pt")
    assert_same_run(tmp_path / "whole.pt", tmp_path / "cut.pt")


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_killed_process_is_resumed(tmp_path, pytestconfig):
    out = tmp_path / "cut/m.pt"
    killed = subprocess.run([sys.executable, "-c", KILLED_RUN, out], cwd=pytestconfig.rootpath, check=False)
    assert killed.returncode == -signal.SIGKILL and not out.exists()
    told = notes(events_of(options(PREAE), out))
    assert "Reusing AE" in told and f"Resuming {PREAE}" in told
    trained(tmp_path / "whole/m.pt", PREAE)
    assert_same_run(tmp_path / "whole/m.pt", out)


def test_a_first_phase_is_shared_only_by_runs_that_would_train_the_same(tmp_path):
    def phases(name, preset=PREAE, **changes):
        events = events_of(options(preset, **changes), tmp_path / name)
        return {event.phase for event in events if not isinstance(event, str)}

    (tmp_path / "foreign.pt").write_text("not a checkpoint")
    assert phases("a.pt") == {"AE", PREAE}
    assert phases("b.pt", rate=2, reset_decoder=False) == {PREAE}
    assert phases("c.pt", seed=1) == phases("d.pt", limit=80) == {"AE", PREAE}
    assert phases("ae.pt", "AE", epochs=1) == set()
    assert phases("uni.pt", "BoW-max-Uni", epochs=1) == {"BoW-max-Uni"}
    assert phases("e.pt", "BoW-max-LSTM-PreUni") == {"BoW-max-LSTM-PreUni"}
    assert "BoW-max-Uni" in phases("f.pt", "BoW-max-LSTM-PreUni", rate=2)
    lines = (tmp_path / "b.metrics.jsonl").read_text().splitlines()
    assert [(entry["phase"], entry["step"]) for entry in map(json.loads, lines)] == [
        ("AE", 6),
        (PREAE, 6),
        (PREAE, 12),
    ]


def test_other_work_is_never_overwritten_unasked(tmp_path):
    out = tmp_path / "m.pt"
    assert not train(options(), CORPUS, out, max_seconds=0).finished
    with pytest.raises(InputError, match="unfinished run with seed 0, not 1"):
        trained(out, seed=1)
    trained(out)
    before = out.read_bytes()
    assert "already trained" in notes(events_of(options(), out))
    with pytest.raises(InputError, match=r"rate 8\.0, not 2\.0"):
        trained(out, rate=2)
    assert out.read_bytes() == before

    assert not train(options(rate=2), CORPUS, out, overwrite=True, max_seconds=0).finished
    assert out.read_bytes() == before
    assert "Resuming" in notes(events_of(options(rate=2), out, overwrite=True))
    assert content(out)["settings"]["rate"] == 2


def test_two_runs_cannot_write_one_checkpoint(tmp_path):
    refusals = []

    def intrude(event):
        if not isinstance(event, str) and not refusals:
            with ThreadPoolExecutor(1) as pool:
                refusals.append(pool.submit(trained, tmp_path / "m.pt").exception())

    train(options(), CORPUS, tmp_path / "m.pt", watch=intrude)
    assert "Another process" in str(refusals[0])


def test_a_non_finite_loss_stops_and_keeps_the_last_good_weights(tmp_path, monkeypatch):
    healthy, seen = VaeTask.losses, []

    def poisoned(self, network, batch, epoch):
        seen.append({name: weight.clone() for name, weight in network.state_dict().items()})
        losses = healthy(self, network, batch, epoch)
        return losses | {"loss": losses["loss"] * math.nan} if 1.5 < epoch < math.inf else losses

    monkeypatch.setattr(VaeTask, "losses", poisoned)
    with pytest.raises(CheckFailedError, match=r"stopped being finite.*m\.last-good\.pt"):
        trained(tmp_path / "m.pt")
    kept = content(tmp_path / "m.last-good.pt")["weights"]
    assert all(weight.isfinite().all() for weight in kept.values())
    assert any(same_weights(kept, weights) for weights in seen[6:])
    assert not (tmp_path / "m.pt").exists()
    assert "did not finish" in load(tmp_path / "m.last-good.pt").info.warnings[0]


def loop_over(settings):
    (task,) = plan(settings, CORPUS["train"].rows)
    rows = CORPUS["train"].rows[:16]
    return Loop(task, None, rows, rows, seed=0, device="cpu", bf16=False)


def scheduled(preset, losses):
    """The loop at its end, each epoch's learning rate, and the weights after each epoch."""
    running, losses = loop_over(options(preset, size="paper", epochs=None)), iter(losses)
    running._validate = lambda: {"loss": next(losses)}
    weights = [running._copy() for _ in running.run()]
    return running, [entry["learning_rate"] for entry in running.position.history], weights


def test_the_papers_schedule_goes_back_from_epoch_16_and_then_measures_against_that_epochs_loss():
    # Epochs 17 to 19 are no new best, but better than the 16th, at which it went back.
    losses = [9, 8, *[8.5] * 14, 8.4, 8.3, 8.2, 8.3, 8.6, 7, 7.5, 7.6, 7.7, 7.8]
    running, rates, weights = scheduled("BoW-max-Uni", losses)
    assert rates == [0.5] * 21 + [0.25] * 3 + [0.125] * 2
    assert same_weights(weights[15], weights[1]) and not same_weights(weights[14], weights[1])
    assert same_weights(running.result, weights[21])


def test_the_language_model_halves_at_its_first_plateau():
    assert scheduled("LSTM-LM", [9, 8, *[8.5] * 8])[1] == [0.5] * 4 + [0.25] * 2 + [0.125] * 2 + [0.0625] * 2


@pytest.mark.parametrize("free_bits", ["delta", "component"])
def test_validation_takes_the_plain_elbo(free_bits):
    valid = loop_over(options(size="paper", free_bits=free_bits))._validate()
    assert valid["rate"] < 1 and valid["loss"] == pytest.approx(valid["reconstruction"] + valid["rate"])


def test_the_small_schedule_decays_over_the_second_half():
    running = loop_over(options("BoW-max-Uni", size="small", epochs=8))
    list(running.run())
    rates = [entry["learning_rate"] for entry in running.position.history]
    assert rates == pytest.approx([0.004] * 5 + [0.003, 0.002, 0.001])


@pytest.mark.parametrize("preset", ["LSTM-max-LSTM", "BoW-max-Uni"])
def test_a_step_reads_no_value_from_its_tensors(preset, monkeypatch):
    monkeypatch.setattr("vaeprobe.training.cross_entropy.FUSED_ON", ())  # as on a GPU
    running = loop_over(options(preset))
    batches = running.train.batches(running.train.groups(8, seed=0))
    with torch.profiler.profile() as profile:
        for batch, _ in batches:
            running.task.losses(running.network, batch, 0.5)["loss"].backward()
    called = {event.name for event in profile.events()}
    assert "aten::linear" in called and not called & {"aten::item", "aten::nonzero", "aten::is_nonzero"}


def test_numpy_numbers_from_a_grid_give_a_file_that_loads(tmp_path):
    saved = trained(tmp_path / "m.pt", latent_size=np.int64(2), dropout=np.float32(0), seed=np.arange(3)[1])
    assert saved["key"] == trained(tmp_path / "plain.pt", latent_size=2, dropout=0, seed=1)["key"]
