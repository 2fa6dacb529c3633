"""What probes count as a text's words (--unit), and which of them each token belongs to.

An adapter always speaks of its model's own words. A unit turns those into what is counted.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import TYPE_CHECKING

from vaeprobe.protocols import Tokens
from vaeprobe.utils.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor


class Unit:
    """The model's own words."""

    note: str | None = None  # for a report, whose texts all say "word"

    def of(self, words: Sequence[str]) -> Sequence[str]:
        return words

    def split(self, text: str) -> Sequence[str]:
        """Without asking a model."""
        return self.of(text.split())

    def tokens(self, tokens: Tokens) -> Tokens:
        return tokens

    def spaced(self, words: Sequence[str]) -> list[str]:
        """Each unit with the space before it, if it has one. Any run of these can be joined to a text."""
        return [f" {word}" for word in words]

    def folded(self, text: str) -> str:
        """Without the differences that a classifier should ignore."""
        return text.lower()

    def batch_index(
        self, texts: Sequence[Sequence[str]], word_index: Tensor, offsets: Tensor | None
    ) -> Tensor:
        """The unit of each of an encoder's tokens, from its word: [batch, steps], on the CPU. Negatives stay."""
        return word_index.cpu()


class Characters(Unit):
    """Code points other than white space. A token belongs to the first one that it covers."""

    note = "With --unit char, every word in this report stands for a character. Spaces are not counted."

    def of(self, words: Sequence[str]) -> Sequence[str]:
        return list("".join(words))

    def tokens(self, tokens: Tokens) -> Tokens:
        index = _characters(tokens.words, tokens.word_index, tokens.offsets, tokens.truncated)
        return Tokens(self.of(tokens.words), tokens.ids, index, tokens.truncated)

    def spaced(self, words: Sequence[str]) -> list[str]:
        return [" " * (not at) + character for word in words for at, character in enumerate(word)]

    def folded(self, text: str) -> str:
        return text  # C and c are different atoms

    def batch_index(
        self, texts: Sequence[Sequence[str]], word_index: Tensor, offsets: Tensor | None
    ) -> Tensor:
        within = [None] * len(texts) if offsets is None else offsets.tolist()
        rows = zip(texts, word_index.tolist(), within, strict=True)
        return word_index.cpu().new_tensor([_characters(*row) for row in rows])


UNITS = {"word": Unit(), "char": Characters()}


def _characters(
    words: Sequence[str], word_index: Sequence[int], offsets: Sequence[int] | None, cut: bool = False
) -> list[int]:
    """Each token's first character. With `cut`, the tokens may stop before the words do."""
    steps = [step for step, word in enumerate(word_index) if word >= 0]
    owners = [word_index[step] for step in steps]
    within = _evident_offsets(words, owners, cut) if offsets is None else [offsets[at] for at in steps]
    if within is None or max(owners, default=-1) >= len(words):
        raise InputError(
            f"--unit char needs to know where each token of {' '.join(words)[:60]!r} starts, and the adapter "
            "does not say.",
            "Give `offsets` beside its word indices (see docs/adapters.md), or leave --unit out.",
        )
    starts, index = [0, *accumulate(map(len, words))], list(word_index)
    for step, word, offset in zip(steps, owners, within, strict=True):
        index[step] = min(starts[word] + offset, starts[word + 1] - 1)
    return index


def _evident_offsets(words: Sequence[str], owners: list[int], cut: bool) -> list[int] | None:
    """For tokens that are whole words, or single characters with or without the spaces."""
    if len(set(owners)) == len(owners):
        return [0] * len(owners)
    for space in (0, 1):
        spelled = [
            (number, max(at, 0))
            for number, word in enumerate(words)
            for at in range(-space if number else 0, len(word))
        ][: len(owners) if cut else None]
        if [number for number, _ in spelled] == owners:
            return [at for _, at in spelled]
    return None
