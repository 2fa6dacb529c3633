"""A small VAE with dropout, and what both trainers' tests need around it."""

import random

import numpy as np
import torch
from torch import nn
from torch.nn import functional

import vaeprobe

WORDS = ["<pad>", "<s>", "</s>", "<unk>", *(f"w{index}" for index in range(12))]
ROWS = np.random.default_rng(0).integers(4, len(WORDS), (32, 4))
TEXTS = [" ".join(WORDS[index] for index in row) for row in ROWS]
IDS = torch.tensor([[1, *row, 2] for row in ROWS])
QUICK = {"probes": "likelihood", "samples": 8}
RATE, LOSS = "likelihood.rate", "likelihood.reconstruction"


class Vae(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.embed, self.drop = nn.Embedding(len(WORDS), 8), nn.Dropout(0.2)
        self.gaussian, self.from_z, self.out = nn.Linear(8, 6), nn.Linear(3, 8), nn.Linear(8, len(WORDS))

    def forward(self, input_ids):
        states, real = self.drop(self.embed(input_ids)), (input_ids != 0)[..., None]
        mean, logvar = self.gaussian((states * real).sum(1)).chunk(2, 1)
        z = mean + torch.randn_like(mean) * (logvar / 2).exp()
        logits = self.out((states[:, :-1] + self.from_z(z)[:, None]).tanh())
        loss = functional.cross_entropy(logits.transpose(1, 2), input_ids[:, 1:], ignore_index=0)
        return {"loss": loss + 0.1 * (mean**2 + logvar.exp() - logvar).mean(), "logits": logits}


def rate_of(weights):
    """In closed form, and in float32."""
    embed, weight, bias = (
        weights[name].float() for name in ("embed.weight", "gaussian.weight", "gaussian.bias")
    )
    mean, logvar = (embed[IDS].sum(1) @ weight.T + bias).chunk(2, 1)
    return ((mean**2 + logvar.exp() - logvar - 1) / 2).sum(1).mean().item()


def counting(calls):
    """An adapter factory that notes each call."""

    def make_adapter(module):
        calls.append(type(module))
        return vaeprobe.wrap(module, WORDS)

    return make_adapter


def seed_all():
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)


def random_states():
    return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
