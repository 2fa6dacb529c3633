"""Diagonal Gaussians in float64, since an unbounded log-variance overflows float32."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from vaeprobe.protocols import Posterior, Prior

LOG_2PI = math.log(2 * math.pi)


@dataclass(frozen=True)
class Gaussian:
    """One distribution per document over the flattened latent. Samples are [documents, samples, size]."""

    mean: Tensor  # [documents, 1, size]
    logvar: Tensor

    @classmethod
    def of_posterior(cls, posterior: Posterior) -> "Gaussian":
        assert posterior.logvar is not None
        return cls(posterior.mean.flatten(1).double()[:, None], posterior.logvar.flatten(1).double()[:, None])

    @classmethod
    def of_prior(cls, prior: Prior, latent: torch.Size) -> "Gaussian":
        mean, logvar = (
            torch.as_tensor(part).detach().cpu().double().expand(latent).reshape(1, 1, latent.numel())
            for part in (prior.mean, prior.logvar)
        )
        return cls(mean, logvar)

    def sample(self, noise: Tensor) -> Tensor:
        return self.mean + (self.logvar / 2).exp() * noise

    def log_density(self, z: Tensor) -> Tensor:
        return -0.5 * ((z - self.mean).square() * (-self.logvar).exp() + self.logvar + LOG_2PI).sum(-1)

    def log_density_of_each(self, z: Tensor) -> Tensor:
        """log q(z | document) for every pair, [points, documents], from points z [points, size]."""
        centre = self.mean.mean(0)  # centring keeps the expanded square below from cancelling
        z, mean, precision = z - centre, (self.mean - centre)[:, 0], (-self.logvar[:, 0]).exp()
        coefficients = torch.cat([precision, -2 * mean * precision], dim=1).T  # [2 size, documents]
        distance = torch.addmm(
            (mean.square() * precision).sum(1), torch.cat([z.square(), z], 1), coefficients
        )
        return distance.clamp_(min=0).add_((self.logvar + LOG_2PI).sum((1, 2))).mul_(-0.5)

    def kl(self, other: "Gaussian") -> Tensor:
        """KL(self ‖ other) per dimension, [documents, size]."""
        log_ratio = self.logvar - other.logvar
        shift = (self.mean - other.mean).square() * (-other.logvar).exp()
        return 0.5 * (log_ratio.expm1() - log_ratio + shift)[:, 0]

    def towards(self, other: "Gaussian", beta: float) -> "Gaussian":
        """The Gaussian proportional to self^(1 − β) · other^β."""
        own, others = (1 - beta) * (-self.logvar).exp(), beta * (-other.logvar).exp()
        return Gaussian((own * self.mean + others * other.mean) / (own + others), -(own + others).log())


def prior_log_density(prior: Prior, z: Tensor, latent: torch.Size, device: str) -> Tensor:
    """log p(z) for z [documents, samples, size]."""
    if prior.log_density is None:
        return Gaussian.of_prior(prior, latent).log_density(z)
    with torch.no_grad():
        values = prior.log_density(z.reshape(-1, *latent).float().to(device))
    return values.cpu().double().view(z.shape[:2])


def rows_of(posterior: Posterior, rows: list[int] | slice) -> Posterior:
    return Posterior(posterior.mean[rows], None if posterior.logvar is None else posterior.logvar[rows])


def kl_divergence(posterior: Posterior, prior: Prior) -> Tensor:
    """Each document's KL to a Gaussian prior, in nats."""
    return Gaussian.of_posterior(posterior).kl(Gaussian.of_prior(prior, posterior.mean.shape[1:])).sum(1)
