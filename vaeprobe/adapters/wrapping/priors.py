"""The prior under which a term of the model's objective is the KL.

Each candidate is a normalised density, made of values that the model computes from its weights and z. It is
accepted if its KL has the term's gradient by the posterior, up to a weight. Constants thus play no part.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product

import torch
from torch import Tensor

from vaeprobe.adapters.wrapping.encoder import Encoder
from vaeprobe.adapters.wrapping.tape import Value, ancestors, replay
from vaeprobe.protocols import Prior

POINTS_AT_ONCE = 2048
_POWERS = (1, 2, -1, -2)  # that make a variance of what the model divides or multiplies by


@dataclass(frozen=True)
class Part:
    """The prior of one site: z, or its image under `flow`, is N(`centre`, `factor` × `scale` ** `power`)."""

    site: int
    sampled: bool  # the model takes the KL at the sample, and not in closed form
    centre: Value | None = None
    scale: Value | None = None
    power: int = 1
    flow: Value | None = None
    factor: float = 1.0

    @property
    def values(self) -> list[Value]:
        return [value for value in (self.centre, self.scale, self.flow) if value is not None]


@dataclass
class Search:
    encoder: Encoder
    sites: Sequence[tuple[Value, Value, Value]]  # each one's mean, deviation and z
    heads: Mapping[Value, Tensor]  # new values for what the posterior is made of

    def gradient(self, total: Tensor) -> Tensor:
        leaves = list(self.heads.values())
        if not total.requires_grad:
            return torch.zeros(sum(leaf.numel() for leaf in leaves), dtype=torch.float64)
        parts = torch.autograd.grad(total, leaves, retain_graph=True, materialize_grads=True)
        return torch.cat([part.flatten().cpu().double() for part in parts])

    def square(self, slope: Tensor, among: Sequence[Value]) -> list[Part] | None:
        """The parts whose KL has this gradient. `among` holds the values that they may be made of."""
        options = [dict(self._options(site, among)) for site in range(len(self.sites))]
        tolerance = 0.03 if self.encoder.network.weight.element_size() < 4 else 3e-4

        def fit(parts: Sequence[Part]) -> tuple[float, Tensor]:
            columns = torch.cat([options[part.site][part] for part in parts]).T
            weights = torch.linalg.lstsq(columns, slope[:, None], driver="gelsd").solution[:, 0]
            return float((columns @ weights - slope).norm() / slope.norm()), weights.view(-1, 2)

        def misfit(parts: Sequence[Part]) -> tuple[float, int]:
            """Of parts that fit, those that use more weights: a learned prior may still be the standard one."""
            sources = ancestors([value for part in parts for value in part.values], self._z)
            return max(fit(parts)[0], tolerance), -sum(
                isinstance(v.tensor, torch.nn.Parameter) for v in sources
            )

        if not all(options):
            return None
        parts = [next(iter(each)) for each in options]
        for site in [*range(len(parts))] * len(parts):
            parts = min(([*parts[:site], part, *parts[site + 1 :]] for part in options[site]), key=misfit)
        error, weights = fit(parts)
        factors = [self._factor(part, pair, slope) for part, pair in zip(parts, weights, strict=True)]
        if error > tolerance or not all(0 < factor < math.inf for factor in factors):
            return None
        return [
            replace(part, factor=1.0 if abs(factor - 1) < 3 * tolerance else factor)
            for part, factor in zip(parts, factors, strict=True)
        ]

    def prior(self, parts: Sequence[Part]) -> Prior:
        if any(part.flow or ancestors(part.values, self._z) & {*self._z} for part in parts):
            return Prior(log_density=partial(self._log_density, parts))
        if not any(part.values or part.factor != 1 for part in parts):
            return Prior()
        z = self._posterior[2].detach()
        moments = zip(*(self._moments(part, z.flatten(1)[:1]) for part in parts), strict=True)
        mean, variance = (torch.cat(each, dim=1).view(z.shape[1:]).cpu() for each in moments)
        return Prior(mean, variance.log())

    def _factor(self, part: Part, weights: Tensor, slope: Tensor) -> float:
        """The two terms of a KL have one weight, so their ratio is what the variance was off by."""
        columns, (spread, logs) = self._columns(part), weights.tolist()
        if abs(spread) * columns[0].norm() < 1e-6 * slope.norm():  # this site is not in the term
            return math.nan
        if columns[1].any():
            return float(logs / spread)
        # With a fixed deviation, a weight cannot be told from the prior's variance. So none is allowed.
        rows, size = self._own(part, self._posterior[0]).shape
        return 1.0 if any(abs(spread * n - 1) < 0.01 for n in (1, rows, size, rows * size)) else math.nan

    def _options(self, site: int, among: Sequence[Value]) -> Iterator[tuple[Part, Tensor]]:
        own = self.sites[site][2]

        def operands(names: Sequence[str], of_own: bool) -> list[Value]:
            """Those that a pass makes from weights and z, without the text."""
            found = dict.fromkeys(each for value in among if value.name in names for each in value.inputs)
            sources = {value: ancestors([value], [*self._z, *self.heads]) for value in found}
            return [
                value
                for value, used in sources.items()
                if (own in used) == of_own
                and not any(each in self.heads or each.name == "embedding" for each in used)
                and (value.tensor.numel() == own.tensor.numel() or not of_own)
            ]

        scales = product(operands(("div", "truediv", "rtruediv", "mul"), False), _POWERS)
        gaussians = product([None, *operands(("sub", "rsub"), False)], [(None, 1), *scales], (False, True))
        parts = [Part(site, sampled, centre, *scale) for centre, scale, sampled in gaussians]
        if len(self.sites) == 1:
            parts += [Part(site, True, flow=value) for value in operands(("pow", "square", "mul"), True)]
        for part in parts:
            with suppress(RuntimeError, IndexError):  # it has another shape, or cannot be run point by point
                if (columns := self._columns(part)).isfinite().all():
                    yield part, columns

    def _columns(self, part: Part) -> Tensor:
        """[2, leaves]: the gradients of the KL's squares, and of its logarithms."""
        mean, deviation, z = self._posterior
        image, log_volume = self._image(part, z.flatten(1))
        centre, variance = self._moments(part, z.flatten(1))
        mean, deviation = self._own(part, mean), self._own(part, deviation)
        squares = (image - centre) ** 2 if part.sampled else (mean - centre) ** 2 + deviation**2
        logs = (variance.log() / 2 - deviation.abs().log()).sum() - log_volume.sum()
        return torch.stack([self.gradient((squares / variance).sum() / 2), self.gradient(logs)])

    @torch.inference_mode(False)
    @torch.no_grad()
    def _log_density(self, parts: Sequence[Part], z: Tensor) -> Tensor:
        def of(points: Tensor, part: Part) -> Tensor:
            (image, log_volume), (centre, variance) = self._image(part, points), self._moments(part, points)
            return log_volume - ((image - centre) ** 2 / variance + (2 * math.pi * variance).log()).sum(1) / 2

        chunks = z.flatten(1).clone().split(POINTS_AT_ONCE)
        return torch.cat([torch.stack([of(points, part) for part in parts]).sum(0) for points in chunks])

    def _moments(self, part: Part, points: Tensor) -> tuple[Tensor, Tensor]:
        """The centre and the variance, [points, size]."""
        zero = torch.zeros_like(self._own(part, points))
        centre = torch.vmap(self._function(part, part.centre))(points) if part.centre else zero
        scale = torch.vmap(self._function(part, part.scale))(points) if part.scale else zero + 1
        return centre, part.factor * scale.abs() ** part.power

    def _image(self, part: Part, points: Tensor) -> tuple[Tensor, Tensor]:
        """Where the flow takes the points, and the log-determinant of its Jacobian."""
        if part.flow is None:
            return self._own(part, points), points.new_zeros(len(points))
        flow = self._function(part, part.flow)
        jacobian = torch.vmap(torch.func.jacrev(flow))(points)
        return torch.vmap(flow)(points), torch.linalg.slogdet(jacobian).logabsdet

    def _function(self, part: Part, value: Value) -> Callable[[Tensor], Tensor]:
        """From one z to the value. The recorded pass has several rows, which all get that z."""
        rows, own = len(self._posterior[0]), self.sites[part.site][2].tensor

        def function(point: Tensor) -> Tensor:
            placed = self.encoder.place(point.to(own.dtype).expand(rows, -1))
            found = replay([value], dict(zip(self._z, placed, strict=True)))[0].to(own.device)
            found = found.reshape(own.shape) if found.numel() == own.numel() else found.expand(own.shape)
            return self.encoder.layouts[part.site].take(found)[0].flatten().float()

        return function

    def _own(self, part: Part, z: Tensor) -> Tensor:
        sizes = [torch.Size(layout.kept).numel() for layout in self.encoder.layouts]
        return z.flatten(1).narrow(1, sum(sizes[: part.site]), sizes[part.site])

    @property
    def _z(self) -> list[Value]:
        return [z for _, _, z in self.sites]

    @cached_property
    def _posterior(self) -> list[Tensor]:
        """The mean, the deviation and z under `heads`, each [rows, *latent]."""
        return [self.encoder.take(replay(values, self.heads)) for values in zip(*self.sites, strict=True)]
