"""Whether z holds one fixed place other than the opening, such as the fifth word or the last ones.

A topic's gain also piles up in one place if the corpus always names the topic there. The two differ in the
encoder: a topic's code follows the words wherever they stand, and a place's code follows that place.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack

from vaeprobe import cache
from vaeprobe.probe.bank import Bank
from vaeprobe.probe.budget.parts import excess
from vaeprobe.probe.gains import OPENING_WORDS
from vaeprobe.probe.word_losses import WordLosses
from vaeprobe.results import statistics
from vaeprobe.results.statistics import Estimate, Floats

WIDTH = 3  # words
MAX_SHARE_OF_LOSS = 0.8  # a place that is nearly the whole text is none
HELD_OUT_ONE_IN = 4
MAX_DIRECTIONS = 16
MAX_FEATURES = 1000
ADDED_VARIANCE = 0.1


class Place(NamedTuple):
    name: str
    words: slice  # of a text's words and its end token


OPENING = Place("the opening", slice(0, OPENING_WORDS))


def peak(losses: WordLosses, label_nats: Floats) -> tuple[Place, Estimate]:
    """The place with the highest excess. The label's nats might all lie there, so they do not count."""
    gains = [base - loss for base, loss in zip(losses.baseline, losses.loss, strict=True)]
    gain, loss = (_sums(documents, slice(None)) for documents in (gains, losses.baseline))
    label = label_nats * (label_nats.mean() > 0)
    found = [
        (place, (_sums(gains, place.words) - label, gain, _sums(losses.baseline, place.words), loss))
        for place in _places(int(np.quantile([len(values) for values in gains], 0.9)))
    ]
    narrow = [each for each in found if each[1][2].sum() < MAX_SHARE_OF_LOSS * loss.sum()] or found[:1]
    place, columns = max(narrow, key=lambda each: excess(*(column.sum() for column in each[1])))
    return place, statistics.of_means(excess, *columns)


def tied(bank: Bank, place: Place) -> bool:
    """Whether the words at a place predict the mean code better than the bag of all words does, or add much to
    it. The length counts with the opening, and against any other place."""
    study = bank.study

    def compute() -> cache.Arrays:
        texts = [[*study.words(row.text), ""] for row in bank.rows]
        own = _indicators(
            [["", *(f"{at} {word}" for at, word in enumerate(_at(words, place)))] for words in texts]
        )
        bag, length = _indicators(texts), _indicators([[str(len(words))] for words in texts])
        sides = [[own, length], [bag]] if place == OPENING else [[own], [bag, length]]
        codes = study.posterior(bank.rows).mean.flatten(1).double()
        codes -= codes.mean(0)
        directions = (codes @ torch.linalg.svd(codes, full_matrices=False).Vh[:MAX_DIRECTIONS].T).numpy()
        held = bank.ids % HELD_OUT_ONE_IN == 0
        features = (hstack(parts, format="csr") for parts in (*sides, [own, bag, length]))
        return {"shares": np.array([_explained(each, directions, held) for each in features])}

    own, bag, both = study.cached(("tied", place.name, [row.text for row in bank.rows]), compute)["shares"]
    return bool(own > bag or both > bag + ADDED_VARIANCE)


def _places(longest: int) -> Iterator[Place]:
    for first in range(OPENING_WORDS, max(longest - 1, OPENING_WORDS + 1)):
        yield Place(f"words {first + 1} to {first + WIDTH}", slice(first, first + WIDTH))
    yield Place(f"the last {WIDTH} words", slice(-WIDTH - 1, None))
    for last in range(2, longest - OPENING_WORDS - WIDTH + 1):
        yield Place(f"words {last} to {last + WIDTH - 1} from the end", slice(-last - WIDTH, -last))


def _sums(documents: Sequence[Floats], words: slice) -> Floats:
    return np.array([values[words].sum() for values in documents])


def _at(words: list[str], place: Place) -> list[str]:
    """In order from the edge that the place is counted from."""
    return words[place.words][:: -1 if place.words.start < 0 else 1]


def _indicators(rows: Sequence[Sequence[str]]) -> csr_array:
    from sklearn.feature_extraction.text import TfidfVectorizer

    return csr_array(
        TfidfVectorizer(
            analyzer=list, use_idf=False, max_features=MAX_FEATURES, dtype=np.float32
        ).fit_transform(rows)
    )


def _explained(features: csr_array, codes: Floats, held: NDArray[np.bool_]) -> float:
    """The share of the held-out codes' variance that a ridge regression explains."""
    from sklearn.linear_model import Ridge

    if held.all() or not held.any() or not codes[held].any():
        return 0.0
    guess = (
        Ridge(0.3, solver="cholesky", fit_intercept=False)
        .fit(features[~held], codes[~held])
        .predict(features[held])
    )
    return float(
        1 - np.square(guess.reshape(codes[held].shape) - codes[held]).sum() / np.square(codes[held]).sum()
    )
