"""From the source's states to a bag of words: neighbour heads, their mixture, and the choice of k words."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from vaeprobe.reference_models.paraphrase.layers import Memory
from vaeprobe.reference_models.paraphrase.presets import ParaphraserConfig

TINY = 1e-30  # keeps the logarithm of a probability that underflowed finite
_BARRED = -1e4  # a logit that leaves no probability


class Bag(NamedTuple):
    ids: Tensor  # [batch, slots]
    weights: Tensor  # [batch, slots]; 0 marks an empty slot

    def dense(self, vocabulary_size: int) -> Tensor:
        """The bag as z: [batch, vocabulary], zero outside its words."""
        z = self.weights.new_zeros(len(self.ids), vocabulary_size)
        return z.scatter_add(1, self.ids, self.weights)

    @classmethod
    def of(cls, z: Tensor) -> "Bag":
        weights, ids = z.topk(max(1, int((z > 0).sum(1).max())))
        return cls(ids, weights.clamp_min(0))


def choose(probabilities: Tensor, k: int, uniform: Tensor | None = None) -> Tensor:
    """The k likeliest ids of each row. With `uniform` noise of the same shape, k draws without replacement,
    in the order drawn (the Gumbel top-k trick)."""
    if uniform is None:
        return probabilities.topk(k).indices
    return (probabilities.log() - (-uniform.clamp_min(TINY).log()).log()).topk(k).indices


@dataclass(frozen=True)
class Neighbours:
    """Every head's distribution at every source word, and their even mixture π."""

    features: Tensor  # [heads, batch, words, size]
    tables: Tensor  # [heads, vocabulary, size]; logits are features · tables
    shares: Tensor  # [batch, words]: a head's weight in π, 0 for padding
    probabilities: Tensor  # [heads, batch, words, vocabulary], without a gradient
    mixture: Tensor  # π, [batch, vocabulary], without a gradient

    def mixture_at(self, ids: Tensor) -> Tensor:
        """π at `ids` [batch, count], with its exact gradient.

        The gradient of log softmax is that of one logit minus the expected logit, the probabilities held
        fixed. Written so, the backward pass builds no tensor the size of `probabilities`.
        """
        heads, _, words, _ = self.features.shape
        values = self.probabilities.gather(3, ids[None, :, None].expand(heads, -1, words, -1))
        expected = torch.bmm(self.probabilities.flatten(1, 2), self.tables).view_as(self.features)
        rows = torch.stack([functional.embedding(ids, table) for table in self.tables])
        slope = (self.features @ rows.mT - (self.features * expected).sum(3, keepdim=True)).float()
        return (values * (1 + (slope - slope.detach())) * self.shares[:, :, None]).sum((0, 2))


class NeighbourHeads(nn.Module):
    def __init__(self, config: ParaphraserConfig) -> None:
        super().__init__()
        self.shape = heads, size = config.neighbours, config.head_size
        self.project = nn.Linear(config.hidden_size, heads * size)
        self.tables = None if config.tied else nn.Parameter(torch.zeros(heads, config.vocabulary_size, size))
        self.bias = nn.Parameter(torch.zeros(heads, config.vocabulary_size))

    def forward(self, source: Memory, embeddings: Tensor, content: Tensor) -> Neighbours:
        """`content` [vocabulary] is 1 for the words that may be predicted."""
        heads, size = self.shape
        features = self.project(source.vectors).unflatten(2, self.shape).permute(2, 0, 1, 3)
        features = functional.pad(features, (0, 1), value=1).contiguous()  # the 1 multiplies the bias
        tables = embeddings[:, :size].expand(heads, -1, -1) if self.tables is None else self.tables
        tables = torch.cat([tables, self.bias.masked_fill(content == 0, _BARRED)[:, :, None]], dim=2)
        shares = source.real / (heads * source.real.sum(1, keepdim=True))
        with torch.no_grad():
            logits = torch.bmm(features.flatten(1, 2), tables.mT).float()
            probabilities = torch.softmax(logits, 2, out=logits).unflatten(1, shares.shape)
            mixture = (shares[:, None] @ probabilities).float().sum(0)[:, 0].clamp_min(TINY) * content
        return Neighbours(features, tables, shares, probabilities, mixture)
