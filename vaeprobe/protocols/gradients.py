"""Optional adapter methods that keep their gradients, for `probe saliency`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from torch import Tensor

from vaeprobe.protocols import Posterior, Targets


@dataclass(frozen=True)
class Traced:
    """A posterior that autograd can differentiate by the embeddings it was computed from."""

    posterior: Posterior
    embeddings: Tensor  # [batch, steps, size], with requires_grad
    word_index: Tensor  # [batch, steps]: each token's word, from 0; negative for special tokens and padding
    offsets: Tensor | None = None  # [batch, steps], as in `Tokens`


@runtime_checkable
class TracedEncoder(Protocol):
    def encode_traced(self, texts: Sequence[str]) -> Traced:
        """As `encode`, for texts whose words are separated by single spaces."""
        ...


@runtime_checkable
class TracedScorer(Protocol):
    def score_traced(self, z: Tensor, targets: Targets) -> Tensor:
        """As `score`, differentiable by z."""
        ...
