"""The KL term of a text VAE's loss: free bits and annealing (Bosc & Vincent 2020, appendix A)."""

from dataclasses import dataclass
from typing import Literal

from torch import Tensor


@dataclass(frozen=True, kw_only=True)
class Objective:
    rate: float = 0.0  # λ; at 0 this is the plain ELBO
    free_bits: str = "none"  # "delta": λ a document; "component": λ / d a component
    anneal_epochs: float = 0.0
    inherits: Literal["PreAE", "PreAE-no-reset", "PreLM", "PreUni"] | None = None
    weight_range: float
    embedding_range: float
    max_words: int

    def penalty(self, kl: Tensor, epoch: float) -> Tensor:
        """The KL [batch, latent] as it enters each document's loss, [batch]."""
        if self.free_bits == "component":
            floored = kl.clamp(min=self.rate / kl.shape[1]).sum(1)
        else:
            floored = kl.sum(1).clamp(min=self.rate)
        return floored * (epoch / self.anneal_epochs) if epoch < self.anneal_epochs else floored


def kl_to_prior(mean: Tensor, logvar: Tensor) -> Tensor:
    """KL(N(mean, exp(logvar)) || N(0, 1)) of each component."""
    return (mean.square() + logvar.expm1() - logvar) / 2
