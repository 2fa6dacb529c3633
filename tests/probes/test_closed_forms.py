"""Position and likelihood on models whose integrals can be done by hand."""

import itertools
import math

import pytest
import torch
from scipy.stats import norm
from torch.distributions import Normal, kl_divergence

import vaeprobe
from tests.support.toys import CoinModel, Vectors
from vaeprobe import Prior

FLIPS = [list(words) for words in itertools.product(["heads", "tails"], repeat=4)]
TEXTS = [" ".join(words) for words in FLIPS]
NUMBERS = [str(number) for number in range(3000)]
PRIORS = {
    "standard": (Prior(), 0.5),
    "shifted": (Prior(0.5, math.log(0.64)), norm.cdf(0.5 / 0.8)),
    # A logistic density centred on 0.4, whose moments are given only roughly.
    "logistic": (
        Prior(0.0, 0.3, lambda z: -2 * ((z[..., 0] - 0.4) / 0.8).cosh().log() - math.log(1.6)),
        1 / (1 + math.exp(-1)),
    ),
}


@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("text", ["heads heads tails heads", "tails heads heads heads"])
def test_the_own_marginal_matches_the_closed_form(prior, text):
    prior, positive = PRIORS[prior]
    words = text.split()
    prefixes = [CoinModel.probability(words[:at], positive) for at in range(5)]
    run = vaeprobe.position(CoinModel(prior=prior), data=[text] * 400).runs[0]
    expected = [math.log(before / after) for before, after in itertools.pairwise(prefixes)]
    assert run.series["position.baseline_loss"][:4] == pytest.approx(expected, abs=0.03)
    assert run.series["position.baseline_loss"][4] is None  # this model has no end token

    above = norm.cdf(0.4 / math.exp(-0.2))  # the posterior's mass on z > 0
    heads, tails = (-(p * math.log(0.9) + (1 - p) * math.log(0.1)) for p in (above, 1 - above))
    assert run.series["position.loss"][:4] == pytest.approx(
        [heads if w == "heads" else tails for w in words], abs=0.04
    )


def test_few_samples_do_not_inflate_the_first_word():
    """Without the jackknife this comes out 0.05 too high."""
    run = vaeprobe.position(CoinModel(), data=["heads tails tails tails"] * 2000, samples=16, length=4).runs[
        0
    ]
    assert run.series["position.baseline_loss"][0] == pytest.approx(math.log(2), abs=0.015)


@pytest.mark.parametrize("full", [False, True])
def test_the_bound_matches_the_closed_form(full):
    run = vaeprobe.likelihood(CoinModel(), data=TEXTS * 30, full=full).runs[0]
    exact = -sum(math.log(CoinModel.probability(words)) for words in FLIPS) / len(FLIPS)
    bound = run.metrics["likelihood.iw_nll"]
    assert bound.value == pytest.approx(exact, abs=0.01 if full else 0.1)
    assert run.details["likelihood"]["bound_rows"] == (480 if full else 68)
    assert run.value("likelihood.elbo_nll") > bound.value + 0.5
    assert run.value("likelihood.iw_ppl") == pytest.approx(math.exp(bound.value / 4))
    assert run.value("likelihood.elbo_nll") == pytest.approx(
        run.value("likelihood.rate") + run.value("likelihood.reconstruction")
    )


def gaussian_channel(spread):
    mean = torch.randn(len(NUMBERS), len(spread), generator=torch.Generator().manual_seed(0)) * torch.tensor(
        spread
    )
    return mean, torch.full_like(mean, math.log(0.25))


def test_mutual_information_rate_and_active_units_of_a_gaussian_channel():
    mean, logvar = gaussian_channel([1.0, 0.5, 0.05, 0.0])
    run = vaeprobe.likelihood(Vectors(mean.view(-1, 2, 2), logvar.view(-1, 2, 2)), data=NUMBERS).runs[0]
    information = run.metrics["likelihood.mutual_information"]
    assert information.low < sum(math.log(1 + s**2 / 0.25) / 2 for s in (1.0, 0.5, 0.05)) < information.high
    assert information.high - information.low < 0.1
    kl = kl_divergence(Normal(mean, 0.5), Normal(0, 1)).mean(0)
    assert run.series["likelihood.kl_per_dimension"] == pytest.approx(kl.tolist(), abs=1e-5)
    assert run.value("likelihood.rate") == pytest.approx(float(kl.sum()), abs=1e-5)
    assert run.value("likelihood.active_units") == 2
    assert "score" in run.skipped["likelihood.iw_nll"]


def test_the_rate_under_a_prior_that_is_only_a_density():
    mean, logvar = gaussian_channel([1.0])
    prior = Prior(log_density=lambda z: Normal(1.0, 2.0).log_prob(z).sum(-1))
    rate = (
        vaeprobe.likelihood(Vectors(mean, logvar, prior=prior), data=NUMBERS).runs[0].value("likelihood.rate")
    )
    assert rate == pytest.approx(float(kl_divergence(Normal(mean, 0.5), Normal(1, 2)).mean()), abs=0.01)


@pytest.mark.parametrize(("spread", "logvar", "expected"), [(0.0, 0.0, 0.0), (50.0, -60.0, math.log(3000))])
def test_mutual_information_stays_between_zero_and_its_ceiling(spread, logvar, expected):
    mean, _ = gaussian_channel([spread] * 3)
    run = vaeprobe.likelihood(Vectors(mean, torch.full_like(mean, logvar)), data=NUMBERS).runs[0]
    assert run.value("likelihood.mutual_information") == pytest.approx(expected, abs=1e-9)
    assert run.value("likelihood.mutual_information_ceiling") == math.log(3000)


def test_a_deterministic_encoder_has_no_rate():
    run = vaeprobe.likelihood(Vectors(gaussian_channel([1.0])[0]), data=NUMBERS).runs[0]
    assert set(run.metrics) == {"likelihood.active_units"}
    assert "variance" in run.skipped["likelihood.rate"]
