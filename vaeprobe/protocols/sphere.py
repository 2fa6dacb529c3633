"""The von Mises–Fisher posterior, whose prior is uniform on the sphere."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from scipy import special
from torch import Tensor
from torch.nn import functional

from vaeprobe.protocols import Prior
from vaeprobe.protocols.capacity import Device
from vaeprobe.protocols.distributions import BRIDGE, Distribution, Uniform

TRIES = 24  # of the rejection sampler, which accepts two in three or more
UNIT_TOLERANCE = 0.02  # half precision misses a length of 1 by up to half of this
MAX_KAPPA = 1e9  # SciPy's Bessel functions end there


@dataclass(frozen=True)
class VonMisesFisher(Distribution):
    """`mean` holds directions: unit vectors along its last dimension. `kappa` is one number, or one for each."""

    kappa: Tensor  # [documents, *latent[:-1]]

    def __post_init__(self) -> None:
        kappa = torch.as_tensor(self.kappa).to(self.mean.device)
        kappa = kappa.squeeze(-1) if kappa.dim() == self.mean.dim() else kappa  # as a linear layer gives it
        vars(self)["kappa"] = kappa.expand(self.mean.shape[:-1]) if kappa.numel() == 1 else kappa

    def fault(self) -> str | None:
        if self.kappa.shape != self.mean.shape[:-1]:
            return f"kappa has shape {list(self.kappa.shape)}, and needs {list(self.mean.shape[:-1])}"
        if self._size < 2 or ((self.mean.norm(dim=-1) - 1).abs() > UNIT_TOLERANCE).any():
            return "the mean must be unit vectors of two or more components"
        if ((self.kappa < 0) | (self.kappa > MAX_KAPPA)).any():
            return f"kappa must lie between 0 and {MAX_KAPPA:g}"
        return None

    def sample(self, uniform: Uniform, count: int) -> Tensor:
        mean, size = self._directions[:, None], self._size  # [documents, 1, vectors, size]
        numbers = uniform(count * mean.shape[2] * (size + 2 * TRIES)).unflatten(1, (count, mean.shape[2], -1))
        drop = _drops(self._kappa[:, None].detach().cpu(), size, numbers[..., size:])[..., None].to(mean)
        noise = torch.special.ndtri(numbers[..., :size]).to(mean)
        across = functional.normalize(noise - (noise * mean).sum(-1, keepdim=True) * mean, dim=-1)
        return ((1 - drop) * mean + (drop * (2 - drop)).sqrt() * across).flatten(2)

    def log_density(self, z: Tensor) -> Tensor:
        weights, offset = self._linear_form()
        return (z * weights[:, None]).sum(-1) + offset[:, None]

    def log_density_of_each(self, points: Tensor) -> Tensor:
        weights, offset = self._linear_form()
        return torch.addmm(offset, points, weights.T)

    def rate(self, prior: Prior) -> Tensor:
        """One part for each vector."""
        kappa = self._kappa
        return kappa * (kappa * self._spread() - 1) - _log_mass(kappa, self._size)

    def variance(self) -> Tensor:
        across = self._spread()
        along = 1 - self._size * across - (self._kappa * across).square()
        return (across[..., None] + along[..., None] * self._directions.square()).flatten(1)

    def distance(self, other: Self) -> Tensor:
        middle = (self._linear_form()[0] + other._linear_form()[0]).view_as(self._directions).norm(dim=-1) / 2
        first, second, between = (
            kappa + _log_mass(kappa, self._size) for kappa in (self._kappa, other._kappa, middle)
        )
        return ((first + second) / 2 - between).clamp(min=0).sum(1)

    def bridge(self, prior: Prior) -> Sequence[Distribution]:
        return [replace(self, kappa=beta * self.kappa) for beta in BRIDGE]

    def prior_like(self, prior: Prior) -> Distribution:
        return replace(self, kappa=torch.zeros_like(self.kappa))

    def near(self, device: Device) -> Self:
        return self.double()  # on the CPU, for SciPy's Bessel and beta functions

    @property
    def _size(self) -> int:
        return self.mean.shape[-1]

    @property
    def _directions(self) -> Tensor:
        return functional.normalize(self.mean.reshape(len(self), -1, self._size), dim=-1)

    @property
    def _kappa(self) -> Tensor:
        return self.kappa.reshape(len(self), -1).double()

    def _spread(self) -> Tensor:
        """The variance across the direction. Times kappa, it is the mean cosine to the direction."""
        return (
            _log_mass(self._kappa, self._size + 2) - _log_mass(self._kappa, self._size)
        ).exp() / self._size

    def _linear_form(self) -> tuple[Tensor, Tensor]:
        """The log-density is z · weights + offset."""
        kappa, half = self._kappa, self._size / 2
        log_area = math.log(2) + half * math.log(math.pi) - math.lgamma(half)
        offset = -(kappa + _log_mass(kappa, self._size) + log_area).sum(1)
        return (kappa[..., None] * self._directions).flatten(1), offset


def _log_mass(kappa: Tensor, size: int) -> Tensor:
    """log E exp(kappa (cos − 1)) under the uniform distribution."""
    values, order = kappa.numpy(), size / 2 - 1
    with np.errstate(all="ignore"):
        bessel = special.ive(order, values)
        result = np.log(bessel) + special.gammaln(order + 1) - special.xlogy(order, values / 2)
        small = bessel < 1e-280  # it underflows where kappa is small for the dimension
        result[small] = np.log(special.hyp0f1(order + 1, values[small] ** 2 / 4)) - values[small]
    return torch.from_numpy(result)


def _drops(kappa: Tensor, size: int, numbers: Tensor) -> Tensor:
    """1 − cosine to the direction, by the sampler of Wood (1994), from `numbers` [..., 2 TRIES]."""
    kappas, free = kappa.expand(numbers.shape[:-1]).flatten().numpy(), size - 1
    drops, waiting = np.zeros(len(kappas)), np.arange(len(kappas))
    for proposal, test in numbers.reshape(len(kappas), TRIES, 2).permute(1, 2, 0).numpy():
        own = kappas[waiting]
        bend = free / (2 * own + np.hypot(2 * own, free))
        centre, beta = 2 * bend / (1 + bend), special.betaincinv(free / 2, free / 2, proposal[waiting])
        drops[waiting] = drop = 2 * bend * beta / (1 - (1 - bend) * beta)
        ratio = (centre + drop - centre * drop) / (centre * (2 - centre))
        waiting = waiting[own * (centre - drop) + free * np.log(ratio) < np.log(test[waiting])]
    return torch.from_numpy(drops).view(numbers.shape[:-1])
