"""Posteriors as distributions. Whatever depends on a posterior's kind is a method here.

Samples and densities are over the flattened latent: z is [documents, samples, size].
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import torch
from torch import Tensor

from vaeprobe.protocols import Posterior, Prior
from vaeprobe.protocols.capacity import Device, with_float64
from vaeprobe.utils.errors import AdapterError, CannotRunError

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
    has_rate: ClassVar[bool] = True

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

    def prior_like(self, prior: Prior) -> "Distribution":
        """The prior over such latents, as one row or as many as here."""
        return self._gaussian_of(prior)

    def _gaussian_of(self, prior: Prior) -> "DiagonalGaussian":
        return DiagonalGaussian.of_prior(prior, self.latent).near(self.device)

    def fault(self) -> str | None:
        """What is wrong with the fields that an adapter gave, if anything."""
        return None

    def __len__(self) -> int:
        return len(self.mean)

    @property
    def units(self) -> "Distribution":
        """Rows of one fixed shape: the documents, or where their slots vary in number, all the slots."""
        return self

    @property
    def slot_counts(self) -> list[int] | None:
        """None for a latent of fixed shape."""
        return None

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

    def joined(self, *others: Self) -> Self:
        parts = [part.tensors for part in (self, *others)]
        return replace(self, **{name: torch.cat([part[name] for part in parts]) for name in self.tensors})

    def double(self) -> Self:
        """For densities and rates, since an unbounded log-variance overflows float32."""
        return self.map(Tensor.double)

    @property
    def device(self) -> torch.device:
        return self.units.mean.device

    def near(self, device: Device) -> Self:
        """In float64, where its samples and densities are computed for a model on `device`."""
        return self.map(lambda tensor: tensor.to(with_float64(device), torch.float64))


@dataclass(frozen=True)
class Point(Distribution):
    """The code of a deterministic encoder."""

    has_density = has_rate = False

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
        other = self._gaussian_of(prior)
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
        start, steps = self._gaussian_of(prior), []
        for beta in BRIDGE:
            first, own = (1 - beta) * (-start.logvar).exp(), beta * (-self.logvar).exp()
            mean = (first * start.mean + own * self.mean) / (first + own)
            steps.append(DiagonalGaussian(mean, -(first + own).log()))
        return steps

    def _noise(self, uniform: Uniform, count: int) -> Tensor:
        size = self.latent.numel()
        noise: Tensor = torch.special.ndtri(uniform(count * size))
        return noise.view(len(noise), count, size).to(self.mean)


@dataclass(frozen=True, init=False)
class Slots(Distribution):
    """Independent slots of any kind. The prior is that of one slot, and the number of slots is taken as given."""

    each: Distribution  # a row for every slot, document by document
    counts: Tensor  # [documents]

    def __init__(self, each: Distribution, counts: Tensor) -> None:
        vars(self).update(each=each, counts=counts, has_density=each.has_density, has_rate=each.has_rate)

    @classmethod
    def of(cls, padded: Distribution, mask: Tensor) -> Self:
        """From a distribution whose fields are [documents, slots, ...]. `mask` is false on the filling."""
        own = torch.as_tensor(mask).bool()
        fits = padded.mean.dim() == 3 and all(part.shape[:2] == own.shape for part in padded.tensors.values())
        if not fits or not own.any(1).all():
            raise AdapterError(
                f"The adapter gave a mask of shape {list(own.shape)} for a mean of shape {list(padded.mean.shape)}.",
                "Give a mask [batch, slots] for fields [batch, slots, size], true on one slot or more of each text.",
            )
        return cls(padded.map(lambda tensor: tensor[own.to(tensor.device)]), own.sum(1).cpu())

    @cached_property  # type: ignore[misc]
    def mean(self) -> Tensor:
        """Filled up as in `protocols.slots`, and only on demand: one long text widens every row."""
        return self._padded(self.each.mean)

    @cached_property
    def mask(self) -> Tensor:
        return (torch.arange(self.latent[0]) < self.counts[:, None]).to(self.device)

    @property
    def latent(self) -> torch.Size:
        return torch.Size([int(self.counts.max()), *self.each.latent])

    @property
    def units(self) -> Distribution:
        return self.each

    @property
    def slot_counts(self) -> list[int]:
        return self.counts.tolist()

    @property
    def tensors(self) -> dict[str, Tensor]:
        return {**self.each.tensors, "slot_counts": self.counts}

    def __len__(self) -> int:
        return len(self.counts)

    def sample(self, uniform: Uniform, count: int) -> Tensor:
        return self._joined_slots(self.each.sample(self._by_slot(uniform), count))

    def sample_with_density(self, uniform: Uniform, count: int) -> tuple[Tensor, Tensor]:
        z, log_density = self.each.sample_with_density(self._by_slot(uniform), count)
        return self._joined_slots(z), self._summed(log_density)

    def log_density(self, z: Tensor) -> Tensor:
        return self._summed(self.each.log_density(z.unflatten(2, self.latent).transpose(1, 2)[self.mask]))

    def log_density_of_each(self, points: Tensor) -> Tensor:
        """Only among documents with equally many slots: latents of two lengths have no density in common."""
        slots = self.latent[0]
        assert (self.counts == slots).all()
        places = enumerate(points.unflatten(1, self.latent).unbind(1))
        terms = (self.each.take(slice(place, None, slots)).log_density_of_each(z) for place, z in places)
        return sum(terms, torch.zeros(()))

    def rate(self, prior: Prior) -> Tensor:
        return self._summed(self.each.rate(prior))

    def variance(self) -> Tensor:
        return self._padded(self.each.variance()).flatten(1)

    def distance(self, other: Self) -> Tensor:
        """Over the slots that both have."""
        counts = self.counts.minimum(other.counts)
        own, others = (side._cut(torch.arange(len(self)), counts) for side in (self, other))
        return own._summed(own.each.distance(others.each))

    def bridge(self, prior: Prior) -> Sequence[Distribution]:
        return [Slots(step, self.counts) for step in self.each.bridge(prior)]

    def prior_like(self, prior: Prior) -> Distribution:
        return Slots(self.each.take([0]).prior_like(prior).take([0] * len(self.each)), self.counts)

    def map(self, function: Callable[[Tensor], Tensor]) -> Self:
        return type(self)(self.each.map(function), self.counts)

    def near(self, device: Device) -> Self:
        return type(self)(self.each.near(device), self.counts)

    def take(self, rows: list[int] | slice) -> Self:
        chosen = torch.arange(len(self))[rows]
        return self._cut(chosen, self.counts[chosen])

    def joined(self, *others: Self) -> Self:
        each = self.each.joined(*(other.each for other in others))
        return type(self)(each, torch.cat([part.counts for part in (self, *others)]))

    def _cut(self, rows: Tensor, counts: Tensor) -> Self:
        """The first `counts` slots of each of the `rows`."""
        starts, new_starts = (self.counts.cumsum(0) - self.counts)[rows], counts.cumsum(0) - counts
        slots = (starts - new_starts).repeat_interleave(counts) + torch.arange(int(counts.sum()))
        return type(self)(self.each.take(slots.tolist()), counts)

    def _by_slot(self, uniform: Uniform) -> Uniform:
        """Slot by slot, so that a slot's numbers do not depend on how many slots other documents have."""
        return lambda count: uniform(self.latent[0] * count).unflatten(1, (-1, count))[self.mask]

    def _padded(self, values: Tensor) -> Tensor:
        """From [all slots, ...] to [documents, slots, ...]."""
        result = values.new_full((*self.mask.shape, *values.shape[1:]), torch.nan)
        result[self.mask] = values
        return result

    def _joined_slots(self, z: Tensor) -> Tensor:
        return self._padded(z).transpose(1, 2).flatten(2)

    def _summed(self, values: Tensor) -> Tensor:
        owners = torch.arange(len(self)).repeat_interleave(self.counts).to(self.device)
        return values.new_zeros(len(self), *values.shape[1:]).index_add(0, owners, values)


def as_distribution(posterior: Posterior | Distribution) -> Distribution:
    """What an adapter's `encode` returned."""
    if isinstance(posterior, Distribution):
        return posterior
    mean, logvar = posterior.mean, posterior.logvar
    found = Point(mean) if logvar is None else DiagonalGaussian(mean, logvar)
    return found if posterior.mask is None else Slots.of(found, posterior.mask)


def from_tensors(kind: str, tensors: dict[str, Tensor]) -> Distribution:
    """From its `tensors`, and the name of its `units`' class."""
    found = KINDS[kind](**{name: tensor for name, tensor in tensors.items() if name != "slot_counts"})
    return Slots(found, tensors["slot_counts"]) if "slot_counts" in tensors else found


def _rows(tensor: Tensor) -> Tensor:
    """[documents, 1, size], to be broadcast over samples."""
    return tensor.flatten(1)[:, None]
