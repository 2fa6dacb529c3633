"""The posterior of a vector-quantised encoder, which picks entries of a codebook for certain."""

from dataclasses import dataclass

import torch
from torch import Tensor

from vaeprobe.protocols import Prior
from vaeprobe.protocols.distributions import Distribution, Point
from vaeprobe.utils.errors import CannotRunError

MAX_CODES = 2**24  # float32 holds whole numbers up to here


@dataclass(frozen=True)
class Quantised(Point):
    """`mean` holds the entries' vectors, which the decoder gets, and `codes` their numbers. The prior is uniform."""

    codes: Tensor  # [documents, ...]
    codebook_size: Tensor  # one number

    has_rate = True

    def __post_init__(self) -> None:
        size = torch.as_tensor(self.codebook_size).to(self.codes.device)
        vars(self)["codebook_size"] = size.expand(self.codes.shape) if size.numel() == 1 else size

    def fault(self) -> str | None:
        if self.codebook_size.shape != self.codes.shape or not 0 < self.codebook_size.max() <= MAX_CODES:
            return f"codebook_size must be one number from 1 to {MAX_CODES:,}"
        if ((self.codes < 0) | (self.codes >= self.codebook_size) | (self.codes % 1 != 0)).any():
            return "the codes must be whole numbers from 0 to codebook_size − 1"
        return None

    def rate(self, prior: Prior) -> Tensor:
        """One part for each code."""
        return self.codebook_size.log().reshape(len(self), -1)

    def prior_like(self, prior: Prior) -> Distribution:
        raise CannotRunError("the codes are discrete, and their real prior is a separate model")
