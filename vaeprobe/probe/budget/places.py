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

from vaeprobe.probe.budget.parts import even_gain, excess, leaves_room
from vaeprobe.results import statistics
from vaeprobe.results.statistics import Estimate, Floats
from vaeprobe.results.thresholds import COLLAPSED_NATS, GLOBAL_EXCESS, OPENING_WORDS
from vaeprobe.study.bank import Bank
from vaeprobe.study.word_losses import WordLosses
from vaeprobe.utils import cache

WIDTH = 3  # words
HELD_OUT_ONE_IN = 4
MAX_DIRECTIONS = 16
MAX_FEATURES = 1000
ADDED_VARIANCE = 0.1


class Place(NamedTuple):
    name: str
    words: slice

    @property
    def from_end(self) -> bool:
        return bool(self.words.start < 0)


class Peak(NamedTuple):
    place: Place
    excess: Estimate
    tied: bool


OPENING = Place("the opening", slice(0, OPENING_WORDS))


def peak(bank: Bank, losses: WordLosses) -> Peak | None:
    """Of the places with the highest excess from the start and from the end, the one that the code is tied to,
    or else the higher. The end token is left to the length."""
    baselines = [base[:-1] for base in losses.baseline]
    gains = [gain[:-1] for gain in losses.gains]
    gain = _sums(gains, slice(None))
    best: dict[bool, tuple[float, Place, list[Floats]]] = {}
    for place in _places(int(np.quantile([len(values) for values in gains], 0.9))):
        columns = [
            _sums(gains, place.words),
            even_gain(baselines, gain, _sums(baselines, place.words)),
            gain,
        ]
        if gain.mean() >= COLLAPSED_NATS and leaves_room(*columns[1:]):
            found = float(excess(*(column.sum() for column in columns))), place, columns
            best[place.from_end] = max(best.get(place.from_end, found), found, key=lambda each: each[0])
    peaks = [
        Peak(place, statistics.of_means(excess, *columns), value >= GLOBAL_EXCESS and tied(bank, place))
        for value, place, columns in best.values()
    ]
    return max(peaks, key=lambda each: (each.tied, each.excess.value), default=None)


def tied(bank: Bank, place: Place) -> bool:
    """Whether the words at a place predict the mean code better than the bag of all words does, or add much to
    it. The length counts with the opening, and against any other place. Only texts with more words tell."""
    study = bank.study

    def compute() -> cache.Arrays:
        texts = [list(study.words(row.text)) for row in bank.rows]
        kept = [at for at, words in enumerate(texts) if len(words) > WIDTH + 1 and words[place.words]]
        if not kept:
            return {"shares": np.zeros(3)}
        texts = [texts[at] for at in kept]
        own = _indicators(
            [["", *(f"{at} {word}" for at, word in enumerate(_at(words, place)))] for words in texts]
        )
        bag, length = (
            _indicators([["", *words] for words in texts]),
            _indicators([[str(len(words))] for words in texts]),
        )
        sides = [[own, length], [bag]] if place == OPENING else [[own], [bag, length]]
        codes = study.features(bank.rows, "mu")[kept].double()
        codes -= codes.mean(0)
        directions = (codes @ torch.linalg.svd(codes, full_matrices=False).Vh[:MAX_DIRECTIONS].T).numpy()
        held = bank.ids[kept] % HELD_OUT_ONE_IN == 0
        features = (hstack(parts, format="csr") for parts in (*sides, [own, bag, length]))
        return {"shares": np.array([_explained(each, directions, held) for each in features])}

    own, bag, both = study.cached(("tied", place.name, [row.text for row in bank.rows]), compute)["shares"]
    return bool(own > bag or both > bag + ADDED_VARIANCE)


def _places(longest: int) -> Iterator[Place]:
    for first in range(OPENING_WORDS, max(longest, OPENING_WORDS + 1)):
        yield Place(f"words {first + 1} to {first + WIDTH}", slice(first, first + WIDTH))
    yield Place(f"the last {WIDTH} words", slice(-WIDTH, None))
    for after in range(1, longest - OPENING_WORDS - WIDTH + 1):
        yield Place(f"words {after + 1} to {after + WIDTH} from the end", slice(-after - WIDTH, -after))


def _sums(documents: Sequence[Floats], words: slice) -> Floats:
    return np.array([values[words].sum() for values in documents])


def _at(words: list[str], place: Place) -> list[str]:
    """In order from the edge that the place is counted from."""
    return words[place.words][:: -1 if place.from_end else 1]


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
