"""The posteriors against torch.distributions, which shares no code with them."""

import numpy as np
import pytest
import torch
from torch.distributions import Normal, kl_divergence

from vaeprobe import CannotRunError, Posterior, Prior
from vaeprobe.engine import noise
from vaeprobe.protocols.distributions import as_distribution

MEAN, LOGVAR = torch.randn(2, 3, 2, 2, generator=torch.Generator().manual_seed(0)).double()
GAUSSIAN = as_distribution(Posterior(MEAN, LOGVAR))
THEIRS = Normal(MEAN.flatten(1), (LOGVAR.flatten(1) / 2).exp())


def uniform():
    return noise.source(np.arange(3, dtype=np.uint64))


def test_samples_have_the_moments_and_the_density():
    z, density = GAUSSIAN.sample_with_density(uniform(), 20_000)
    assert torch.equal(z, GAUSSIAN.sample(uniform(), 20_000))
    assert ((z.mean(1) - THEIRS.mean) / THEIRS.stddev).abs().max() < 0.03
    torch.testing.assert_close(z.var(1), GAUSSIAN.variance(), rtol=0.04, atol=0)
    expected = THEIRS.log_prob(z.transpose(0, 1)).sum(2).T
    torch.testing.assert_close(density, expected)
    torch.testing.assert_close(GAUSSIAN.log_density(z), expected)
    torch.testing.assert_close(GAUSSIAN.log_density_of_each(z[0, :5]), THEIRS.log_prob(z[0, :5, None]).sum(2))


def test_the_rate_is_the_kl_to_the_prior():
    prior = Normal(torch.tensor(0.5).double(), torch.tensor(-0.5).double().exp())
    torch.testing.assert_close(GAUSSIAN.rate(Prior(0.5, -1.0)), kl_divergence(THEIRS, prior))


def test_the_bridge_leads_from_the_prior_to_the_posterior():
    first, *_, last = GAUSSIAN.bridge(Prior())
    assert not first.mean.any() and not first.logvar.any()
    torch.testing.assert_close(last.tensors, GAUSSIAN.tensors)


def test_a_point_samples_itself_and_has_neither_density_nor_rate():
    point = as_distribution(Posterior(MEAN))
    assert torch.equal(point.sample(uniform(), 2)[:, 1], MEAN.flatten(1)) and not point.variance().any()
    for ask in (lambda: point.rate(Prior()), lambda: point.log_density(MEAN)):
        with pytest.raises(CannotRunError, match="no variance"):
            ask()
