"""What a model whose latent is a bag of words can be asked, beyond the protocols of every adapter."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable


@runtime_checkable
class BagModel(Protocol):
    """Its z is [batch, len(bag_words)]: a positive weight for each word in the bag, and 0 for the rest."""

    reads_reference: bool  # True for an oracle, whose `encode` should be given the reference

    @property
    def bag_words(self) -> Sequence[str | None]:
        """The word of each component of z; None where no bag can hold one."""
        ...

    def content_words(self, text: str) -> Sequence[str]:
        """The words of a text that are of a bag's kind, whether or not the model knows them."""
        ...


@runtime_checkable
class NeighbourViewer(Protocol):
    def neighbours(self, text: str) -> Sequence[tuple[str, Sequence[str]]]:
        """Each word that the encoder reads, with the likeliest word of each neighbour head."""
        ...


@runtime_checkable
class BagPredictor(Protocol):
    def confident_words(self, texts: Sequence[str]) -> Sequence[Sequence[str]]:
        """The words whose probabilities, summed over all heads at all source words, exceed one half."""
        ...
