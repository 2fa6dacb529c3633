"""Posteriors as distributions. Whatever depends on a posterior's kind is a method here.

Samples and densities are over the flattened latent: z is [documents, samples, size].
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import torch
from torch import Tensor

from vaeprobe.protocols import Posterior, Prior
from vaeprobe.utils.errors import CannotRunError

LOG_2PI = math.log(2 * math.pi)
# A short prefix is explained by z near the prior and the whole text by z near the posterior.
BRIDGE = (0.0, 0.1, 0.35, 1.0)

Uniform = Callable[[int], Tensor]  # from a count, each document's own numbers in (0, 1): [documents, count]
KINDS: dict[str, type["Distribution"]] = {}  # by name, as the cache records them


@dataclass(frozen=True)
class Distribution(ABC):
    """One distribution for each document. Every field is a tensor [documents, ...]."""

    mean: Tensor  # [documents, *latent]

    has_density: ClassVar[bool] = True

    def __init_subclass__(cls) -> None:
        KINDS[cls.__name__] = cls

    @abstractmethod
    def sample(self, uniform: Uniform, count: int) -> Tensor:
        """[documents, count, size], in the dtype of the mean."""

    @abstractmethod
    def log_density(self, z: Tensor) -> Tensor:
        """log q(z | document), [documents, samples]."""

    @abstractmethod
    def rate(self, prior: Prior) -> Tensor:
        """The KL to the prior in nats, [documents, parts]: by dimension, where it is a sum over them."""

    @abstractmethod
    def variance(self) -> Tensor:
        """[documents, size]"""

    @abstractmethod
    def distance(self, other: Self) -> Tensor:
        """[documents]: Bhattacharyya's distance in nats, or without a density the squared Euclidean one.

        Unlike the KL, it is symmetric and no single narrow posterior dominates a mean of it.
        """

    def sample_with_density(self, uniform: Uniform, count: int) -> tuple[Tensor, Tensor]:
        z = self.sample(uniform, count)
        return z, self.log_density(z)

    def log_density_of_each(self, points: Tensor) -> Tensor:
        """log q(point | document) for every pair, [points, documents], from points [points, size]."""
        return self.log_density(points.expand(len(self), *points.shape)).T

    def bridge(self, prior: Prior) -> Sequence["Distribution"]:
        """Proposals that lead from the prior to this distribution, which is the last."""
        return [self]

    def __len__(self) -> int:
        return len(self.mean)

    @property
    def latent(self) -> torch.Size:
        return self.mean.shape[1:]

    @property
    def tensors(self) -> dict[str, Tensor]:
        return dict(vars(self))

    def map(self, function: Callable[[Tensor], Tensor]) -> Self:
        return replace(self, **{name: function(tensor) for name, tensor in self.tensors.items()})

    def take(self, rows: list[int] | slice) -> Self:
        return self.map(lambda tensor: tensor[rows])

    def joined(self, other: Self) -> Self:
        return replace(
            self, **{name: torch.cat([own, other.tensors[name]]) for name, own in self.tensors.items()}
        )

    def double(self) -> Self:
        """For densities and rates, since an unbounded log-variance overflows float32."""
        return self.map(Tensor.double)


@dataclass(frozen=True)
class Point(Distribution):
    """The code of a deterministic encoder."""

    has_density = False

    def sample(self, uniform: Uniform, count: int) -> Tensor:
        return _rows(self.mean).expand(-1, count, -1)

    def log_density(self, z: Tensor) -> Tensor:
        raise CannotRunError("the encoder gives no variance")

    def rate(self, prior: Prior) -> Tensor:
        raise CannotRunError("the encoder gives no variance")

    def variance(self) -> Tensor:
        return torch.zeros_like(self.mean).flatten(1)

    def distance(self, other: Self) -> Tensor:
        return (self.mean - other.mean).square().flatten(1).sum(1)


@dataclass(frozen=True)
class DiagonalGaussian(Distribution):
    logvar: Tensor  # [documents, *latent]

    @classmethod
    def of_prior(cls, prior: Prior, latent: torch.Size) -> Self:
        """One row, which serves any number of documents."""
        mean, logvar = (
            torch.as_tensor(part).detach().cpu().double().expand(latent)[None]
            for part in (prior.mean, prior.logvar)
        )
        return cls(mean, logvar)

    def sample(self, uniform: Uniform, count: int) -> Tensor:
        return _rows(self.mean) + (_rows(self.logvar) / 2).exp() * self._noise(uniform, count)

    def sample_with_density(self, uniform: Uniform, count: int) -> tuple[Tensor, Tensor]:
        # From the noise and not from z, which loses it to rounding when the variance is tiny.
        noise, logvar = self._noise(uniform, count), _rows(self.logvar)
        return _rows(self.mean) + (logvar / 2).exp() * noise, -0.5 * (noise.square() + logvar + LOG_2PI).sum(
            -1
        )

    def log_density(self, z: Tensor) -> Tensor:
        logvar = _rows(self.logvar)
        return -0.5 * ((z - _rows(self.mean)).square() * (-logvar).exp() + logvar + LOG_2PI).sum(-1)

    def log_density_of_each(self, points: Tensor) -> Tensor:
        mean, logvar = self.mean.flatten(1), self.logvar.flatten(1)
        centre = mean.mean(0)  # centring keeps the expanded square below from cancelling
        z, mean, precision = points - centre, mean - centre, (-logvar).exp()
        coefficients = torch.cat([precision, -2 * mean * precision], dim=1).T  # [2 size, documents]
        distance = torch.addmm(
            (mean.square() * precision).sum(1), torch.cat([z.square(), z], 1), coefficients
        )
        return distance.clamp_(min=0).add_((logvar + LOG_2PI).sum(1)).mul_(-0.5)

    def rate(self, prior: Prior) -> Tensor:
        other = self.of_prior(prior, self.latent)
        log_ratio = self.logvar - other.logvar
        shift = (self.mean - other.mean).square() * (-other.logvar).exp()
        return 0.5 * (log_ratio.expm1() - log_ratio + shift).flatten(1)

    def variance(self) -> Tensor:
        return self.logvar.exp().flatten(1)

    def distance(self, other: Self) -> Tensor:
        shift = (self.mean - other.mean).square() * (-torch.logaddexp(self.logvar, other.logvar)).exp() / 4
        spread = ((self.logvar - other.logvar) / 2).clamp(-700, 700).cosh().log() / 2
        return (shift + spread).flatten(1).sum(1)

    def bridge(self, prior: Prior) -> Sequence[Distribution]:
        """The Gaussians proportional to prior^(1 − β) · posterior^β."""
        start, steps = self.of_prior(prior, self.latent), []
        for beta in BRIDGE:
            first, own = (1 - beta) * (-start.logvar).exp(), beta * (-self.logvar).exp()
            mean = (first * start.mean + own * self.mean) / (first + own)
            steps.append(DiagonalGaussian(mean, -(first + own).log()))
        return steps

    def _noise(self, uniform: Uniform, count: int) -> Tensor:
        size = self.latent.numel()
        noise: Tensor = torch.special.ndtri(uniform(count * size))
        return noise.view(len(noise), count, size).to(self.mean)


def as_distribution(posterior: Posterior | Distribution) -> Distribution:
    """What an adapter's `encode` returned."""
    if isinstance(posterior, Distribution):
        return posterior
    if posterior.logvar is None:
        return Point(posterior.mean)
    return DiagonalGaussian(posterior.mean, posterior.logvar)


def _rows(tensor: Tensor) -> Tensor:
    """[documents, 1, size], to be broadcast over samples."""
    return tensor.flatten(1)[:, None]
