"""What cannot be proved is refused or asked for, and never read."""

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from tests.wrap import styles
from tests.wrap.styles import UNK, WORDS, H, Recurrent, V, Z
from vaeprobe.adapters.wrapping import wrap
from vaeprobe.protocols import why_not
from vaeprobe.utils.errors import CannotRunError, CheckFailedError, InputError


def broken(forward, base=Recurrent):
    """A model whose forward pass, after z, is `forward(model, z, x)`."""

    class Broken(base):
        def forward(self, x):
            return forward(self, self.sample(*self.posterior(x)), x)

    return Broken()


NO_DECODER = {
    "fed its targets": (lambda m, z, x: m.write(z, x[:, 1:]), "sees the token"),
    "reads backwards": (lambda m, z, x: m.write(z, x[:, :-1].flip(1)).flip(1), "sees the token"),
    "also reads the mean": (lambda m, z, x: m.write(z + m.posterior(x)[0], x[:, :-1]), "sees the token"),
    "unshifted loss": (lambda m, z, x: F.cross_entropy(m.write(z, x).transpose(1, 2), x), "sees the token"),
    "nll of logits": (
        lambda m, z, x: F.nll_loss(m.write(z, x[:, :-1]).transpose(1, 2), x[:, 1:]),
        "own loss",
    ),
    "other targets": (lambda m, z, x: F.cross_entropy(m.write(z, x).transpose(1, 2), x.flip(1)), "own loss"),
    "copies": (lambda m, z, x: m.write(z, x) + 9 * F.one_hot(x, V), "repeats the token"),
    "sigmoids": (lambda m, z, x: m.write(z, x[:, :-1]).sigmoid(), "no logits"),
    "a class that is drawn": (
        lambda m, z, x: m.write(z + F.gumbel_softmax(z), x[:, :-1]),
        "`gumbel_softmax`",
    ),
    "fixed word dropout": (
        lambda m, z, x: m.write(z, x.masked_fill(torch.rand(x.shape) < 0.2, UNK)[:, :-1]),
        "something random changes the logits: `rand`",
    ),
    "mixes the batch": (lambda m, z, x: m.write(z + z.mean(0), x[:, :-1]), "other texts"),
}
REFUSED = {
    "ignores z": (lambda m, z, x: m.write(0 * z, x[:, :-1]), "same for any z"),
    "two sets of logits": (
        lambda m, z, x: (m.write(z, x[:, :-1]), m.write(-z, x[:, :-1])),
        "could be the logits",
    ),
    "only a bag's logits": (
        lambda m, z, x: (m.write(z, x).sum(), m.out(m.from_z(z))[:, None].expand(-1, x.shape[1], -1)),
        "ignore it",
    ),
    "crashes": (lambda m, z, x: m.missing, "test_refusals.py:.*AttributeError.*forward=lambda"),
}
NOT_GAUSSIAN = {
    "correlated": lambda mean, std: mean + (std * torch.randn_like(std)) @ torch.ones(Z, Z).tril(),
    "clipped": lambda mean, std: mean + std * torch.randn_like(std).clamp(-1, 1),
    "uniform": lambda mean, std: mean + std * torch.rand_like(std),
    "multiplied": lambda mean, std: mean * torch.randn_like(std),
}


@pytest.mark.parametrize("name", NO_DECODER)
def test_a_decoder_that_gives_no_probabilities_leaves_the_encoder(name):
    forward, reason = NO_DECODER[name]
    adapter = wrap(module := broken(forward).eval(), WORDS, reads="start+words+end")
    assert reason in why_not(adapter, "score") and reason in why_not(adapter, "decode")
    assert any(reason in warning for warning in adapter.info.warnings)
    torch.testing.assert_close(adapter.encode(["w1"]).mean, module.posterior(torch.tensor([[1, 5, 2]]))[0])
    with pytest.raises(CannotRunError, match=reason):
        adapter.start(torch.zeros(1, Z), ["w1"])


@pytest.mark.parametrize("name", REFUSED)
def test_a_forward_pass_that_cannot_be_read(name):
    forward, reason = REFUSED[name]
    with pytest.raises(InputError, match=reason):
        wrap(broken(forward), WORDS)


@pytest.mark.parametrize("name", NOT_GAUSSIAN)
def test_a_posterior_that_is_no_diagonal_gaussian(name):
    with pytest.raises(InputError, match=r"Gaussian|noise"):
        wrap(styles.sampling(NOT_GAUSSIAN[name])(), WORDS)


class PerToken(Recurrent):
    def forward(self, x):
        states = self.encoder(self.embed(x))[0]
        return self.out(self.from_z(self.sample(self.to_mean(states), self.to_logvar(states))))


class Conditional(Recurrent):
    def forward(self, x, style):
        raise AssertionError


class Labelled(Recurrent):
    def forward(self, batch):
        x, label = batch
        return self.write(self.sample(*self.posterior(x)) + label[:, None], x[:, :-1])


class FreeRunning(Recurrent):
    def forward(self, x):
        z, written = self.sample(*self.posterior(x)), x[:, :1]
        for _ in range(x.shape[1] - 1):
            logits = self.write(z, written)
            written = torch.cat([written, logits[:, -1:].argmax(2)], dim=1)
        return logits


class OtherInTraining(Recurrent):
    def forward(self, x):
        mean, logvar = self.posterior(x)
        return self.write(2 * self.sample(mean, logvar) if self.training else mean, x[:, :-1])


@pytest.mark.parametrize(
    ("kind", "line"),
    [
        (styles.Sorting, r"reads='start\+words\+end' \(--set wrap.reads="),
        (styles.ThreeTexts, "reads="),
        (styles.Deterministic, "latent='to_mean'"),
        (styles.Mixing, "one_by_one=True"),
        (PerToken, "fixed size"),
        (Conditional, "`style`.*forward=lambda"),
        (Labelled, "beside the text"),
        (FreeRunning, "its own guesses"),
        (OtherInTraining, "computes something else.*encode=lambda"),
    ],
)
def test_what_cannot_be_worked_out_is_asked_for(kind, line):
    with pytest.raises(InputError, match=line):
        wrap(kind(), WORDS)


@pytest.mark.parametrize(
    ("tokenizer", "keywords", "message"),
    [
        ([*WORDS, "one", "more"], {}, "no logits over the 25 tokens|IndexError"),
        (["?", "^", "$", *WORDS[3:]], {}, "which token is the end token"),
        (["?", "^", "$", *WORDS[3:]], {"end": "$"}, "which token is the start token"),
        ([*WORDS[:4], *(f"##{word}" for word in WORDS[4:])], {}, "parts of words"),
        ([*WORDS[:-1], "w1"], {}, "'w1' twice, as entries 6 and 23"),
        ("vocab.txt", {}, "no tokenizer"),
        (WORDS, {"start": "<go>"}, "not in the vocabulary"),
        (WORDS, {"reads": "all"}, "should be 'start"),
        (WORDS, {"latent": "to_maen"}, "Did you mean 'to_mean'"),
        (WORDS, {"forward": "froward"}, "no method"),
        (WORDS, {"pad_to": 0}, "whole number"),
        (WORDS, {"decode": print}, "goes with `encode`"),
    ],
)
def test_a_bad_tokenizer_or_keyword(tokenizer, keywords, message):
    with pytest.raises(InputError, match=message):
        wrap(Recurrent(), tokenizer, **keywords)


def test_a_fault_that_training_brings_out_is_found():
    module = broken(lambda m, z, x: m.write(z + m.leak(m.summary(x)), x[:, :-1]))
    module.leak = nn.Linear(H, Z)
    nn.init.zeros_(module.leak.weight)
    adapter = wrap(module, WORDS, reads="start+words+end")
    assert why_not(adapter, "score") is None
    nn.init.normal_(module.leak.weight)
    assert "sees the token" in why_not(adapter, "score")
    nn.init.constant_(module.leak.weight, torch.nan)
    with pytest.raises(CheckFailedError, match=r"leak\.weight holds NaN"):
        adapter.encode(["w1"])
