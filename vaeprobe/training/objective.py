"""The terms of a text VAE's loss: free bits, annealing and a unigram decoder (Bosc & Vincent 2020, appendix A)."""

from dataclasses import dataclass, field
from typing import Literal

from torch import Tensor

from vaeprobe.reference_models.decoders import UnigramDecoder
from vaeprobe.training.task import ADDED_LATER


@dataclass(frozen=True, kw_only=True)
class Objective:
    rate: float = 0.0  # λ; at 0 this is the plain ELBO
    free_bits: str = "none"  # "delta": λ a document; "component": λ / d a component
    anneal_epochs: float = 0.0
    inherits: Literal["PreAE", "PreAE-no-reset", "PreLM", "PreUni"] | None = None
    weight_range: float
    embedding_range: float
    max_words: int
    # Of this phase or its first. Runs stored without it decoded the mean, which leaves σ untrained.
    autoencoder_samples: bool = field(default=False, metadata=ADDED_LATER)

    def penalty(self, kl: Tensor, epoch: float) -> Tensor:
        """The KL [batch, latent] as it enters each document's loss, [batch]."""
        if self.free_bits == "component":
            charged = kl.clamp(min=self.rate / kl.shape[1]).sum(1)
        else:
            charged = floored(kl, self.rate)
        return charged * (epoch / self.anneal_epochs) if epoch < self.anneal_epochs else charged


def floored(kl: Tensor, rate: float) -> Tensor:
    """From [batch, *latent] to each document's KL, or `rate` if that is more."""
    return kl.flatten(1).sum(1).clamp(min=rate)


def kl_to_prior(mean: Tensor, logvar: Tensor) -> Tensor:
    """KL(N(mean, exp(logvar)) || N(0, 1)) of each component."""
    return (mean.square() + logvar.expm1() - logvar) / 2


def unigram_loss(decoder: UnigramDecoder, z: Tensor, targets: Tensor, real: Tensor) -> Tensor:
    """The mean loss of a document, for `targets` [batch, steps] where `real` is true."""
    log_probabilities: Tensor = decoder.output(decoder(z)).float().log_softmax(1)
    return -(log_probabilities.gather(1, targets) * real).sum() / len(targets)
