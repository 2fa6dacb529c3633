"""Latents with a varying number of slots, on a sphere, and from a codebook."""

import json
import math
import random

import numpy as np
import pytest
import torch
from scipy import integrate, stats
from torch.nn import functional

import vaeprobe
from vaeprobe import (
    END,
    Corpus,
    InputError,
    Posterior,
    Prior,
    Quantised,
    Slots,
    Tokens,
    TokenSpace,
    VonMisesFisher,
)
from vaeprobe.engine import noise
from vaeprobe.engine.encoding import encode
from vaeprobe.engine.scoring import NO_TOKEN, predictions
from vaeprobe.protocols.padding import pad

SIZE = 8  # words, of which 0 ends a text
_random = random.Random(0)
TEXTS = [" ".join(_random.choices("1234567", k=_random.randint(5, 9))) for _ in range(400)]
CORPUS = Corpus.of(test=TEXTS[:120], train=TEXTS[120:])
LIGHT = {"data": CORPUS, "samples": 16}


class Copier:
    """A slot for each token, which holds that token as a unit vector. The batch is filled with rubbish."""

    token_space = TokenSpace(SIZE, end_id=0)

    def __init__(self, kind="gaussian", strength=1.0, filling=1e4, **info):
        self.kind, self.strength, self.filling = kind, strength, filling
        self.info = vaeprobe.ModelInfo(**info)

    def tokenize(self, text):
        words = text.split()
        return Tokens(
            words, [*(int(word) if word.isdigit() else 1 for word in words), 0], [*range(len(words)), END]
        )

    def encode(self, texts):
        ids, lengths = pad([self.tokenize(text).ids for text in texts])
        mask = torch.arange(ids.shape[1]) < lengths[:, None]
        mean = (self.strength * functional.one_hot(ids, SIZE)).masked_fill(~mask[..., None], self.filling)
        if self.kind == "gaussian":
            return Posterior(mean, torch.full_like(mean, -5.0 * self.strength), mask)
        return Slots.of(
            VonMisesFisher(mean, 200) if self.kind == "sphere" else Quantised(mean, ids, 2 * SIZE), mask
        )

    def score(self, z, targets):
        assert z.isfinite().all() and z.abs().max() < 100
        logits = functional.pad(12 * self.strength * z, (0, 0, 0, targets.ids.shape[1] - z.shape[1]))
        return functional.cross_entropy(logits.mT, targets.ids, reduction="none")

    def predict(self, z):
        assert z.isfinite().all()
        return z.argmax(2)

    def generate(self, z, sources):
        return [" ".join(map(str, ids)).partition("0")[0].strip() for ids in self.predict(z).tolist()]


class FirstWord:
    """One vector for a text, which holds the first word; the decoder guesses the others."""

    token_space, tokenize = Copier.token_space, Copier.tokenize

    def __init__(self, kind):
        self.kind = kind

    def encode(self, texts):
        first = torch.tensor([self.tokenize(text).ids[0] for text in texts])
        mean = functional.one_hot(first, SIZE).float()
        return VonMisesFisher(mean, 20.0) if self.kind == "sphere" else Quantised(mean, first, SIZE)

    def score(self, z, targets):
        logits = functional.pad(6 * z[..., None], (0, targets.ids.shape[1] - 1))
        return functional.cross_entropy(logits, targets.ids, reduction="none")


def metrics(report):
    return {name: metric.value for name, metric in report.runs[0].metrics.items()}


def uniform(count):
    return noise.source(noise.streams(CORPUS["test"].rows[:count], 0, "z"))


def sphere(size, kappa):
    mean = functional.normalize(torch.arange(1.0, size + 1, dtype=torch.float64), dim=0)
    return VonMisesFisher(mean[None], torch.tensor(kappa, dtype=torch.float64))


def log_area(size):
    return math.log(2) + size / 2 * math.log(math.pi) - math.lgamma(size / 2)


@pytest.mark.parametrize(("size", "kappa"), [(2, 0.5), (3, 4.0), (25, 80.0), (200, 35.0), (64, 1e5)])
def test_the_sphere_agrees_with_scipy(size, kappa):
    posterior = sphere(size, kappa)
    mean = posterior.mean[0].numpy()
    peer = stats.vonmises_fisher(mean, kappa, seed=0)
    assert float(posterior.rate(Prior())) == pytest.approx(log_area(size) - peer.entropy(), abs=1e-6)
    z, others = posterior.sample(uniform(1), 3000)[0], peer.rvs(3000)
    np.testing.assert_allclose(posterior.log_density(z[None])[0], peer.logpdf(z.numpy()), atol=1e-6)
    np.testing.assert_allclose(posterior.log_density_of_each(z)[:, 0], peer.logpdf(z.numpy()), atol=1e-6)
    for axis in (mean, np.eye(size)[0]):
        assert stats.ks_2samp(z.numpy() @ axis, others @ axis).pvalue > 0.001
    np.testing.assert_allclose(posterior.variance()[0], others.var(0), rtol=0.15)


@pytest.mark.parametrize(("size", "kappa"), [(1024, 10.0), (1024, 500.0), (3, 0.0)])
def test_the_rate_on_a_sphere_holds_where_bessel_functions_underflow(size, kappa):
    def total(weight):
        return integrate.quad(lambda cos: weight(cos) * (1 - cos**2) ** ((size - 3) / 2), -1, 1, epsabs=0)[0]

    mass = total(lambda cos: math.exp(kappa * cos))
    rate = (
        total(lambda cos: (1 + kappa * cos) * math.exp(kappa * cos)) / mass
        - 1
        - math.log(mass / total(lambda _: 1))
    )
    assert float(sphere(size, kappa).rate(Prior())) == pytest.approx(rate, abs=1e-6)


def test_the_distance_on_a_circle_is_bhattacharyyas():
    one, other = (
        VonMisesFisher(torch.tensor([[math.cos(a), math.sin(a)]]), k).double() for a, k in ((0, 3), (2, 5))
    )
    overlap = integrate.quad(
        lambda a: (stats.vonmises.pdf(a, 3) * stats.vonmises.pdf(a, 5, 2)) ** 0.5, -np.pi, np.pi
    )
    assert float(one.distance(other)) == pytest.approx(-math.log(overlap[0]), abs=1e-5)


@pytest.mark.parametrize("kind", ["gaussian", "sphere", "codebook"])
def test_the_rate_counts_only_a_texts_own_slots(kind):
    each = {
        "gaussian": (1 + SIZE * (math.exp(-5) + 4)) / 2,
        "sphere": log_area(SIZE) - stats.vonmises_fisher(np.eye(SIZE)[0], 200).entropy(),
        "codebook": math.log(2 * SIZE),
    }[kind]
    report = vaeprobe.likelihood(Copier(kind), **LIGHT)
    found = metrics(report)
    assert found["likelihood.rate"] == pytest.approx(
        each * np.mean([len(text.split()) + 1 for text in TEXTS[:120]])
    )
    assert found["likelihood.active_units"] == SIZE
    assert found["likelihood.mutual_information"] == pytest.approx(
        found["likelihood.mutual_information_ceiling"]
    )
    assert "apart from z" in report.runs[0].skipped["likelihood.iw_nll"]
    if kind == "codebook":
        counts = np.bincount([token for text in TEXTS[:120] for token in Copier().tokenize(text).ids])
        assert found["likelihood.codebook_use"] == 0.5
        assert found["likelihood.codebook_perplexity"] == pytest.approx(math.exp(stats.entropy(counts)))


def test_a_priors_own_density_is_that_of_one_slot():
    wide = Prior(log_density=lambda z: torch.distributions.Normal(0, 2).log_prob(z).sum(-1))
    sampled, closed = (
        metrics(vaeprobe.likelihood(Copier(prior=prior), **LIGHT))["likelihood.rate"]
        for prior in (wide, Prior(logvar=math.log(4)))
    )
    assert sampled == pytest.approx(closed, abs=0.05)


@pytest.mark.parametrize("kind", ["gaussian", "sphere", "codebook"])
def test_a_copier_is_a_copy_and_a_code_of_the_first_word_is_local(kind):
    assert vaeprobe.report(Copier(kind), **LIGHT).runs[0].verdict == "copy"
    if kind != "gaussian":
        assert vaeprobe.report(FirstWord(kind), **LIGHT).runs[0].verdict == "local"


def test_a_partial_copy_in_slots_is_local():
    run = vaeprobe.report(Copier(strength=0.45, regularised=False), **LIGHT).runs[0]
    assert 0.2 < run.value("budget.removed") < 0.8 and run.verdict == "local"


def test_content_reads_the_slots_in_order():
    assert metrics(vaeprobe.content(Copier(), data=CORPUS))["content.first_word_accuracy"] > 0.95


def test_the_number_of_slots_alone_is_no_gain():
    """This decoder ignores what the slots hold, and ends the text at the last one."""

    class Counter(Copier):
        def score(self, z, targets):
            ends = (
                functional.one_hot(torch.tensor(0), SIZE)
                * torch.where(torch.arange(z.shape[1]) < z.shape[1] - 1, -1, 1)[:, None]
            )
            return super().score(ends.float().expand_as(z), targets)

    for model in (Counter(), Counter(regularised=False)):
        assert metrics(vaeprobe.budget(model, **LIGHT))["budget.total"] == pytest.approx(0, abs=1e-3)


def test_the_bounds_of_a_sphere_and_a_codebook_meet_their_marginals():
    rest = np.mean([len(text.split()) for text in TEXTS[:120]]) * math.log(SIZE)
    found = metrics(vaeprobe.likelihood(FirstWord("codebook"), **LIGHT))
    first = math.log(SIZE) + math.log(1 + (SIZE - 1) * math.exp(-6))
    assert found["likelihood.iw_nll"] == pytest.approx(first + rest)
    firsts = np.unique([text[0] for text in TEXTS[:120]], return_counts=True)[1]
    assert found["likelihood.mutual_information"] == pytest.approx(stats.entropy(firsts))

    class Wide(FirstWord):  # by symmetry, the uniform prior gives each first word 1 / SIZE
        def encode(self, texts):
            return VonMisesFisher(super().encode(texts).mean, 5.0)

    found = metrics(vaeprobe.likelihood(Wide("sphere"), data=CORPUS, limit=120, samples=200))
    assert found["likelihood.iw_nll"] == pytest.approx(math.log(SIZE) + rest, abs=0.05)


@pytest.mark.parametrize("kind", ["gaussian", "sphere", "codebook"])
def test_neither_batches_nor_the_order_of_rows_change_a_number(kind):
    backwards = Corpus.of(test=TEXTS[:120][::-1], train=TEXTS[120:][::-1])
    for probe in (vaeprobe.likelihood, vaeprobe.position, vaeprobe.saliency):
        usual = metrics(probe(Copier(kind), **LIGHT, limit=40))
        other = probe(Copier(kind, filling=math.nan, batch_tokens=100), data=backwards, samples=16, limit=40)
        assert metrics(other) == pytest.approx(usual, abs=1e-4)


def test_an_export_holds_a_texts_own_slots_and_the_same_z_alone(tmp_path):
    whole = vaeprobe.export(Copier("sphere"), data=Corpus.of(test=["1 2 3 4 5", "6 7"]), decode="greedy")
    alone = vaeprobe.export(Copier("sphere"), data=Corpus.of(test=["6 7"]))
    assert whole.reconstruction == ["1 2 3 4 5", "6 7"]
    np.testing.assert_allclose(whole.z[1], alone.z[0], atol=1e-6)
    whole.save(tmp_path / "rows.jsonl")
    record = json.loads((tmp_path / "rows.jsonl").read_text().splitlines()[1])
    assert record["mean"] == np.eye(SIZE)[[6, 7, 0]].tolist() and record["kappa"] == [200] * 3
    vaeprobe.export(Copier("codebook"), data=Corpus.of(test=["1 2 3", "6"])).save(tmp_path / "rows.npz")
    arrays = np.load(tmp_path / "rows.npz")
    assert arrays["codes"].tolist() == [1, 2, 3, 0, 6, 0] and arrays["slot_offsets"].tolist() == [0, 4, 6]
    assert vaeprobe.load(tmp_path / "rows.npz").encode(["6", "1 2 3"]).mask.sum(1).tolist() == [2, 4]


def test_a_path_between_two_lengths_starts_and_ends_at_its_texts():
    report = vaeprobe.run_probe("explore", Copier(), tool="interpolate", text=["1 2", "3 4 5 6"], steps=4)
    (path,) = report.runs[0].details["explore"]["interpolate"]["paths"]
    assert path["texts"] == ["1 2", "1 2", "3 4 5 6", "3 4 5 6"]


def test_predictions_stop_where_the_text_or_the_latent_does():
    model, texts = Copier(), ["1 2 3", "4"]
    z, tokens = encode(model, texts).mean, [model.tokenize(text) for text in texts]
    assert predictions(model, tokens, texts, z).tolist() == [[1, 2, 3, 0], [4, 0, NO_TOKEN, NO_TOKEN]]
    assert predictions(model, tokens, texts, z.flip(0)).tolist() == [
        [4, 0, NO_TOKEN, NO_TOKEN],
        [1, 2, NO_TOKEN, NO_TOKEN],
    ]


def test_the_doctor_finds_slots_that_change_beside_a_longer_text():
    class Leaky(Copier):
        def encode(self, texts):
            posterior = super().encode(texts)
            return Posterior(posterior.mean, posterior.logvar, torch.ones_like(posterior.mask))

    assert vaeprobe.check_adapter(Copier(), TEXTS)["padding"].status == "passed"
    with pytest.raises(vaeprobe.CheckFailedError, match="Beside a longer text"):
        vaeprobe.check_adapter(Leaky(filling=1.0), TEXTS)


@pytest.mark.parametrize(
    ("posterior", "problem"),
    [
        (lambda: VonMisesFisher(torch.ones(2, 4), 5.0), "unit vectors"),
        (lambda: VonMisesFisher(torch.eye(2), -1.0), "kappa must"),
        (lambda: VonMisesFisher(torch.eye(2), torch.ones(2, 2)), "kappa has shape"),
        (lambda: Quantised(torch.eye(2), torch.tensor([0, 4]), 4), "whole numbers"),
        (lambda: Posterior(torch.eye(2), mask=torch.ones(2, 2)), "mask of shape"),
        (lambda: Posterior(torch.ones(2, 2, 3), mask=torch.tensor([[1, 0], [0, 0]])), "mask of shape"),
    ],
)
def test_a_malformed_posterior_is_refused(posterior, problem):
    model = Copier()
    model.encode = lambda texts: posterior()
    with pytest.raises(InputError, match=problem):
        encode(model, ["1", "2"])
