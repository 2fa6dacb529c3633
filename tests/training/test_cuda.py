import pytest
import torch

import vaeprobe
from tests.adapters import builders
from tests.training.toy import CORPUS, content, load, options
from vaeprobe.reference_models.presets import PRESETS
from vaeprobe.reference_models.recurrence import run_lstm
from vaeprobe.training.loop import Loop
from vaeprobe.training.run import train
from vaeprobe.training.vae import plan

pytestmark = [pytest.mark.cuda, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")]
DEVICE = "cuda"
TEXTS = [row.text for row in CORPUS["test"].rows]


@pytest.mark.parametrize("preset", PRESETS)
def test_weights_from_the_gpu_encode_alike_on_the_cpu(preset, tmp_path):
    history = train(options(preset), CORPUS, tmp_path / "m.pt", device=DEVICE).history
    assert history[-1]["train"]["loss"] < history[-2]["train"]["loss"]
    assert {weight.device.type for weight in content(tmp_path / "m.pt")["weights"].values()} == {"cpu"}
    there, here = (load(tmp_path / "m.pt", device).encode(TEXTS).mean.cpu() for device in (DEVICE, "cpu"))
    torch.testing.assert_close(there, here, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("bf16", [False, True])
def test_without_noise_the_gpu_follows_the_cpu(bf16, tmp_path):
    there = train(options("AE", dropout=0, bf16=bf16), CORPUS, tmp_path / "gpu.pt", device=DEVICE)
    here = train(options("AE", dropout=0), CORPUS, tmp_path / "cpu.pt")
    assert there.history[-1]["valid"] == pytest.approx(here.history[-1]["valid"], rel=0.02 if bf16 else 0.002)


def test_a_run_resumes_on_the_gpu(tmp_path):
    whole = train(options(), CORPUS, tmp_path / "whole.pt", device=DEVICE)
    assert not train(options(), CORPUS, tmp_path / "cut.pt", device=DEVICE, max_seconds=0).finished
    resumed = train(options(), CORPUS, tmp_path / "cut.pt", device=DEVICE)
    assert resumed.history[-1]["valid"] == pytest.approx(whole.history[-1]["valid"], rel=1e-3)


def test_a_step_does_not_wait_for_the_gpu():
    rows = CORPUS["train"].rows
    (task,) = plan(options("LSTM-max-LSTM"), rows)
    running = Loop(task, None, rows, rows, seed=0, device=DEVICE, bf16=False)
    running.network.train()
    batches = running.train.batches(running.train.groups(16, seed=0))
    running._take_step(next(batches)[0])  # uploads the epoch's order and the optimiser's state
    torch.cuda.set_sync_debug_mode("error")
    try:
        for batch, _ in batches:
            running._take_step(batch)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert running.step == 6


def test_under_bf16_an_lstm_does_not_get_float16():
    lstm, inputs = torch.nn.LSTM(8, 8).to(DEVICE), torch.randn(4, 2, 8, device=DEVICE)
    with torch.autocast(DEVICE, torch.bfloat16):
        states = run_lstm(lstm, inputs.bfloat16())
    (1e-10 * states.sum()).backward()  # float16 would round this gradient to 0
    assert states.dtype == torch.float32 and lstm.weight_ih_l0.grad.any()


@pytest.mark.parametrize("save", [builders.shen, builders.sentence_vae])
def test_cudnns_layers_are_evaluated_without_tf32(save, tmp_path):
    save(tmp_path)
    here, there = (
        vaeprobe.export(tmp_path, data=builders.TEXTS, use="mu", device=device) for device in ("cpu", DEVICE)
    )
    torch.testing.assert_close(there.token_nll, here.token_nll, atol=2e-5, rtol=0)
    assert torch.backends.cudnn.allow_tf32
