"""The module and the random state are left as they were, and the answers follow the weights."""

import random
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from torch import nn

from tests.wrap import styles
from tests.wrap.styles import WORDS
from tests.wrap.test_styles import STYLES, TEXTS, assert_matches
from vaeprobe.adapters.wrapping import wrap
from vaeprobe.adapters.wrapping.temporary_state import seeded
from vaeprobe.engine.decoding import decode


class Counting(styles.Deterministic):
    def __init__(self):
        super().__init__()
        self.embed.max_norm, self.seen = 0.5, []
        self.register_buffer("steps", torch.zeros(()))

    def forward(self, x):
        self.steps += 1
        self.seen.append(len(x))
        if self.training:
            self.out.bias.data += 1
        return super().forward(x)


def snapshot(module):
    attributes = {
        (path, name): repr(value) if name != "_modules" else list(value)
        for path, part in module.named_modules()
        for name, value in vars(part).items()
    }
    weights = {name: tensor.tolist() for name, tensor in module.state_dict().items()}
    chance = (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist())
    return attributes, weights, chance, np.random.normal, [weight.grad for weight in module.parameters()]


@pytest.mark.parametrize("name", ["Sorting", "TimeFirst", "QuietInEvaluation", "Deterministic"])
def test_nothing_is_left_behind(name):
    module = getattr(styles, name)()
    module.decoder.eval()
    before = snapshot(module)
    adapter = wrap(module, WORDS, max_tokens=8, **STYLES[name])
    decode(adapter, adapter.encode(TEXTS).mean, TEXTS, method="greedy")
    assert snapshot(module) == before


def test_nor_by_a_model_that_changes_itself_and_is_refused():
    before = snapshot(module := Counting())
    with pytest.raises(Exception, match="latent="):
        wrap(module, WORDS)
    assert snapshot(module) == before


def test_the_answers_follow_the_weights():
    module = styles.Recurrent()
    adapter = wrap(nn.DataParallel(module), WORDS)
    module.out.weight.data.mul_(3)  # which leaves no mark on the tensor
    assert_matches(adapter, module)
    module.load_state_dict(styles.Recurrent().state_dict())
    assert_matches(adapter, module)


def test_the_generator_of_an_apple_gpu_is_seeded(monkeypatch):
    seeds = []
    monkeypatch.setattr(torch.random, "fork_rng", lambda devices, device_type: nullcontext())
    monkeypatch.setattr(torch.mps, "manual_seed", seeds.append)
    with seeded(3, torch.device("mps")):
        assert seeds == [3]


def test_gradients_leave_the_precision_switches_alone(monkeypatch):
    monkeypatch.setattr(torch.backends, "fp32_precision", "ieee", raising=False)  # older versions lack it
    assert wrap(styles.Recurrent(), WORDS).encode_traced(TEXTS).embeddings.requires_grad
    assert torch.backends.cudnn.enabled
