import random
import runpy

import numpy as np
import pytest
import torch

import vaeprobe


@pytest.fixture(scope="module")
def loop(pytestconfig):
    return runpy.run_path(str(pytestconfig.rootpath / "examples/training/plain_loop.py"))


def test_probing_between_epochs_changes_no_weight(loop):
    logged = []
    probed, alone = loop["train"](2, logged.append), loop["train"](2, None)
    torch.testing.assert_close(probed.state_dict(), alone.state_dict(), rtol=0, atol=0)
    assert [line["epoch"] for line in logged] == [1, 2]
    assert logged[-1]["likelihood.rate"] == pytest.approx(8, abs=2)


def test_modes_and_random_states_come_back_even_after_an_error(loop):
    model = loop["BagVae"]()
    model.decoder.eval()
    states = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    first, second = (vaeprobe.measure(model, loop["TEXTS"][:50]) for _ in range(2))
    assert first == second  # so dropout was off
    with pytest.raises(vaeprobe.CannotRunError):
        vaeprobe.measure(model, loop["TEXTS"][:50], "likelihood,memorization")
    assert model.encoder.training and not model.decoder.training
    assert states == (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist())
