"""How one Gaussian dimension carries one discrete value.

Each value owns a bin: a stretch of N(0, 1) whose mass is the value's probability. The decoder blurs z into
u = signal * z + noise * e, with e ~ N(0, 1) and signal² + noise² = 1, and takes the value whose bin holds u.
Under the prior u is N(0, 1) whatever the noise, so the decoder's marginal is exactly the grammar's.
"""

import math

import torch
from torch import Tensor
from torch.special import ndtr, ndtri

SHARP = 1e-4  # the least noise: far below the width of any bin
_DOUBT = 1e-3  # how often the decoder ignores z, which bounds the loss when z falls in the wrong bin
_MARGIN = 3  # standard deviations from a sharp posterior's mean to the nearer edge of its bin


class Channel:
    """`bins` is [bins, 2]: lower and upper quantiles, in float64. The bin (0, 1) says nothing."""

    def __init__(self, bins: Tensor, noise: float) -> None:
        self._noise = noise
        self._signal = math.sqrt(1 - noise**2)
        self._mass = bins[:, 1] - bins[:, 0]
        self._low, self._high = ndtri(bins).unbind(1)
        centre = ndtri(bins.mean(1))
        spread = (torch.minimum(centre - self._low, self._high - centre) / _MARGIN).clamp(max=1)
        # The encoder's posterior for each bin
        self.mean: Tensor = self._signal * centre
        self.variance: Tensor = noise**2 + (self._signal * spread) ** 2

    def odds(self, z: Tensor) -> Tensor:
        """p(bin | z) / p(bin) for z of shape [..., 1], or [..., bins] to give each bin its own."""
        centre = self._signal * z.double()
        inside: Tensor = ndtr((self._high - centre) / self._noise) - ndtr((self._low - centre) / self._noise)
        return (1 - _DOUBT) * inside / self._mass + _DOUBT

    def rates(self) -> Tensor:
        """The KL from each bin's posterior to the prior."""
        return (self.mean**2 + self.variance - 1 - self.variance.log()) / 2

    def gains(self) -> Tensor:
        """The expected log odds of each bin under its posterior, by the midpoint rule."""
        # A cell boundary falls on the margin, where sharp odds jump.
        grid = (torch.arange(-800, 800, dtype=torch.float64) + 0.5) / 100
        log_odds = self.odds(self.mean + self.variance.sqrt() * grid[:, None]).log()
        return (-(grid**2) / 2).softmax(0) @ log_odds
