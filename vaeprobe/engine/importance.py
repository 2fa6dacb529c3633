"""Integrals over z by importance sampling: the likelihood bound, and the model's own marginal.

Whatever has a value for each sample stays beside the model. Only each document's results come to the CPU.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from vaeprobe.engine import noise
from vaeprobe.engine.batching import batches
from vaeprobe.engine.scoring import score
from vaeprobe.protocols import Scorer, Tokens, info_of
from vaeprobe.protocols.capacity import scaled
from vaeprobe.protocols.distributions import Distribution, Uniform
from vaeprobe.protocols.slots import resized
from vaeprobe.utils.progress import stage

CHUNK_TOKENS = 2**15
CHUNK_LATENT_FLOATS = 2**21
LEAST_ROUNDS = 4  # each half is jackknifed
FURTHER_DOUBLINGS = 3


@dataclass(frozen=True)
class Documents:
    """Documents, ready to be scored."""

    tokens: Sequence[Tokens]
    sources: Sequence[str]
    posterior: Distribution
    streams: NDArray[np.uint64]
    device: str = "cpu"  # the model's

    def chunks(self, description: str, samples: int) -> Iterator[tuple[list[int], "Documents"]]:
        """Groups with equally many slots, whose samples and losses fit in memory. Progress is in tokens."""
        lengths, counts = [len(item.ids) for item in self.tokens], self.posterior.slot_counts
        floats = self.posterior.units.latent.numel() * np.array(counts or 1)
        sizes = np.maximum(lengths, floats * CHUNK_TOKENS // CHUNK_LATENT_FLOATS).tolist()
        with stage(description, sum(lengths)) as advance:
            for chunk in batches(sizes, scaled(CHUNK_TOKENS, self.device) // samples, counts):
                tokens, sources = [self.tokens[i] for i in chunk], [self.sources[i] for i in chunk]
                posterior = self.posterior.take(chunk).near(self.device)
                yield chunk, Documents(tokens, sources, posterior, self.streams[chunk], self.device)
                advance(sum(lengths[index] for index in chunk))

    def uniform(self) -> Uniform:
        """Their noise, from its start."""
        return noise.source(self.streams, self.posterior.device)

    def score(self, model: Scorer, z: Tensor) -> Tensor:
        """Losses [documents, samples, steps] of a chunk, under latents [documents, samples, ...].

        Another text's z is given as many slots as the text's own, since their number tells the length.
        """
        latent = self.posterior.latent
        if self.posterior.slot_counts:
            z = resized(z.reshape(*z.shape[:2], -1, latent[1]), latent[0])
        return score(model, self.tokens, self.sources, z.reshape(*z.shape[:2], *latent))


@dataclass(frozen=True)
class Marginal:
    """-log p(token | earlier tokens), with z integrated out."""

    losses: Tensor  # [documents, steps]
    far_losses: Tensor  # the same at the far end of what the method may have missed
    effective_samples: Tensor  # [documents]: averaged over the prefixes


def expected_losses(model: Scorer, documents: Documents, samples: int | None) -> Tensor:
    """Losses [documents, steps] averaged over posterior samples; at the mean if `samples` is None."""
    posterior = documents.posterior.double()
    if samples is None or not posterior.has_density:
        z = posterior.mean.flatten(1)[:, None]
    else:
        z = posterior.sample(documents.uniform(), samples)
    return documents.score(model, z).mean(1).cpu()


def log_weights(model: Scorer, documents: Documents, samples: int) -> Tensor:
    """log p(x, z) − log q(z | x) for posterior samples, [documents, samples]."""
    posterior = documents.posterior.double()
    z, log_q = posterior.sample_with_density(documents.uniform(), samples)
    return log_prior(model, z, posterior) - log_q - documents.score(model, z).sum(-1)


def own_marginal(
    model: Scorer, documents: Documents, proposals: Sequence[Distribution], rounds: int
) -> tuple[Tensor, Marginal]:
    """p(x_i | x_<i) = p(x_≤i) / p(x_<i), with every prefix estimated from one set of samples.

    With it come the losses [documents, steps] under the last proposal, which is the posterior.
    """
    uniform = documents.uniform()
    z = torch.cat([proposal.sample(uniform, rounds) for proposal in proposals], dim=1)
    mixture = torch.stack([proposal.log_density(z) for proposal in proposals]).logsumexp(0)
    losses = documents.score(model, z)  # [documents, samples, steps]
    weights = prefix_weights(losses, log_prior(model, z, proposals[-1]) - mixture)
    found, far = (-totals.diff(dim=-1).cpu() for totals in log_prefixes(weights, len(proposals)))
    return losses[:, -rounds:].mean(1).cpu(), Marginal(found, far, effective_by_document(weights, documents))


def log_prefixes(weights: Tensor, proposals: int) -> tuple[Tensor, Tensor]:
    """log p(prefix), [documents, steps + 1], from `prefix_weights` of as many draws from each proposal in turn.

    The second tensor says where more samples may lead. Too few miss the codes that explain a prefix best, so what
    all of them find beyond each half of them is taken to go on for some doublings.
    """
    rounds = weights.unflatten(1, (proposals, -1)).logsumexp(1)  # each has one draw from every proposal
    totals = map(_jackknifed_log_total, (rounds, rounds[:, ::2], rounds[:, 1::2]))
    whole, even, odd = (total - total[:, :1] for total in totals)
    return whole, whole + FURTHER_DOUBLINGS * (whole - (even + odd) / 2)


def rounds_of(samples: int, proposals: int) -> int:
    return max(math.ceil(samples / proposals), LEAST_ROUNDS)


def with_own_code(log_prefixes: Tensor, own_losses: Tensor, others: Tensor) -> Tensor:
    """The mixture over `others` codes of other texts, joined by the text's own.

    Without it a gain is too high, as the others may all miss the text. With it, a gain is too low, and cannot pass
    the log of their number (Poole et al. 2019).
    """
    own = -functional.pad(own_losses.cumsum(-1), (1, 0))
    others = others.reshape(-1, 1)
    return torch.logaddexp(log_prefixes + others.log(), own) - (others + 1).log()


def effective_by_document(weights: Tensor, documents: Documents) -> Tensor:
    """The effective samples behind `prefix_weights`, averaged over each document's prefixes."""
    lengths = torch.tensor([len(item.ids) for item in documents.tokens])
    real = torch.arange(weights.shape[-1] - 1) < lengths[:, None]
    return (effective_samples(weights)[:, 1:].cpu() * real).sum(1) / real.sum(1)


def prefix_weights(losses: Tensor, log_weights: Tensor) -> Tensor:
    """Each sample's log-weight after each prefix, [documents, samples, steps + 1].

    Column 0 is the empty prefix. Dividing by its total, rather than by 1, makes the gain exactly 0 for a
    decoder that ignores z.
    """
    return log_weights[..., None] - functional.pad(losses.cumsum(-1), (1, 0))


def _jackknifed_log_total(log_terms: Tensor) -> Tensor:
    """The log of a sum over dimension 1, up to a constant, without its first-order bias.

    The log of an unbiased estimate is too low, most where the weights are uneven: on the first words. With 64
    samples that adds up to 0.2 nat to the first word's gain, which leaving out one term at a time removes.
    """
    count = log_terms.shape[1]
    before, after = (
        functional.pad(terms[:, :-1].logcumsumexp(1), (0, 0, 1, 0), value=-math.inf)
        for terms in (log_terms, log_terms.flip(1))
    )
    return count * log_terms.logsumexp(1) - (count - 1) * before.logaddexp(after.flip(1)).mean(1)


def effective_samples(log_weights: Tensor) -> Tensor:
    """Kish's effective sample size over dimension 1."""
    return 1 / log_weights.softmax(1).square().sum(1)


def log_prior(model: object, z: Tensor, posterior: Distribution) -> Tensor:
    """log p(z) for z [documents, samples, size] from `posterior`, whose documents have equally many slots."""
    info = info_of(model)
    assert info.prior is not None
    if info.prior.log_density is None:
        return posterior.prior_like(info.prior).log_density(z)
    with torch.no_grad():
        values = info.prior.log_density(z.reshape(-1, *posterior.units.latent).float().to(info.device))
    return values.to(z.device).double().view(*z.shape[:2], -1).sum(2)
