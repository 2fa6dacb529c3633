"""An interpolated Kneser-Ney language model over token ids (Chen & Goodman 1998), fitted in seconds."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

CONTEXT = 3  # tokens
_PRIME = np.uint64(0x9E3779B97F4A7C15)

Keys = NDArray[np.uint64]
Documents = Sequence[Sequence[int]]


class _Level(NamedTuple):
    """The counts for contexts of one size. Keys are sorted."""

    grams: Keys
    counts: NDArray[Any]
    contexts: Keys
    totals: NDArray[Any]
    followers: NDArray[Any]  # distinct tokens after each context
    discount: float


class KneserNey:
    def __init__(self, documents: Documents, vocabulary_size: int) -> None:
        self._size = vocabulary_size
        self._levels: list[_Level] = []
        # A shorter gram counts once for each longer one that ends in it.
        counted = np.arange(sum(map(len, documents)))
        for contexts, grams in reversed(_keys(documents, first_document=0)):
            distinct, first, counts = np.unique(grams[counted], return_index=True, return_counts=True)
            counted = counted[first]
            seen, context = np.unique(contexts[counted], return_inverse=True)
            once, twice = (int((counts == times).sum()) + 1 for times in (1, 2))
            tables = (seen, np.bincount(context, counts), np.bincount(context))
            self._levels.insert(0, _Level(distinct, counts, *tables, once / (once + 2 * twice)))

    def losses(self, documents: Documents) -> list[NDArray[np.float64]]:
        """-log p(token | earlier tokens) for each document."""
        lengths = [len(document) for document in documents]
        probability = np.full(sum(lengths), 1 / self._size)
        for level, (contexts, grams) in zip(
            self._levels, _keys(documents, first_document=2**40), strict=True
        ):
            total = _look_up(level.contexts, level.totals, contexts)
            kept = (_look_up(level.grams, level.counts, grams) - level.discount).clip(min=0)
            spared = level.discount * _look_up(level.contexts, level.followers, contexts)
            probability = np.where(total > 0, (kept + spared * probability) / total.clip(min=1), probability)
        return np.split(-np.log(probability), np.cumsum(lengths)[:-1])


def _keys(documents: Documents, first_document: int) -> list[tuple[Keys, Keys]]:
    """For each size of context from 0, every token's hashed context, and that with the token.

    Before the start token stands one that no other document has, so that openings keep their true counts.
    """
    padded = (
        [-2 - number] * (CONTEXT - 1) + [-1, *ids] for number, ids in enumerate(documents, first_document)
    )
    signed = np.fromiter(chain.from_iterable(padded), np.int64)
    places, tokens = np.flatnonzero(signed >= 0), signed.view(np.uint64)
    contexts = [np.ones(len(places), np.uint64)]
    for back in range(1, CONTEXT + 1):
        contexts.append(_joined(contexts[-1], tokens[places - back]))
    return [(context, _joined(context, tokens[places])) for context in contexts]


def _joined(keys: Keys, tokens: Keys) -> Keys:
    mixed = keys * _PRIME
    joined: Keys = (mixed ^ (mixed >> np.uint64(29))) * _PRIME + tokens
    return joined


def _look_up(keys: Keys, values: NDArray[Any], wanted: Keys) -> NDArray[Any]:
    """0 where a key is missing."""
    if not len(keys):
        return np.zeros(len(wanted))
    places = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    return np.where(keys[places] == wanted, values[places], 0)
