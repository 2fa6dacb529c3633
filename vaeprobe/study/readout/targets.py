"""What a classifier is asked to read from z. Each target gives every row a distribution over classes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from vaeprobe.corpus import Row
from vaeprobe.corpus.documents import hash64

POSITIONS = 10
CLASSES = 64  # the commonest values; the rest share one class, which can only lower a bound
BAG_CLASSES = 512
LENGTH_CLASSES = 32
MIN_CLASS_ROWS = 5


@dataclass(frozen=True)
class Target:
    shares: csr_array  # [rows, classes]; a row that lacks the target, such as a fifth word, is all 0
    has_other: bool = False  # the last class holds all rare values, so guessing it is never right

    def of_rows(self, rows: slice | NDArray[np.int64]) -> "Target":
        return replace(self, shares=self.shares[rows])

    @property
    def present(self) -> NDArray[np.bool_]:
        return np.asarray(np.diff(self.shares.indptr) > 0)

    @property
    def varies(self) -> bool:
        return bool(np.count_nonzero(self.shares.sum(0)) > 1)


def text_targets(texts: Sequence[Sequence[str]], training: int) -> dict[str, Target]:
    """For texts split into words, of which the first `training` choose the classes."""
    return {
        "first_word": categorical([words[:1] for words in texts], training),
        "last_word": categorical([words[1:][-1:] for words in texts], training),
        "length": length_target([len(words) for words in texts], training),
        # One word drawn at random. What z tells about that, it tells about the bag.
        "bag": categorical([words[1:] for words in texts], training, BAG_CLASSES),
        **{
            f"word_{at + 1}": categorical([words[at : at + 1] for words in texts], training)
            for at in range(1, POSITIONS)
        },
    }


def label_target(rows: Sequence[Row], training: int) -> Target:
    return categorical([[str(row.label)] for row in rows], training)


def categorical(values: Sequence[Sequence[str]], training: int, most: int = CLASSES) -> Target:
    counts = Counter(value for row in values[:training] for value in row)
    common = sorted(counts, key=lambda value: (-counts[value], value))[: most - 1]
    index = {value: code for code, value in enumerate(common) if counts[value] >= MIN_CLASS_ROWS}
    codes = [[index.get(value, len(index)) for value in row] for row in values]
    return Target(_shares(codes, len(index) + 1), has_other=True)


def length_target(lengths: Sequence[int], training: int) -> Target:
    """Exact lengths while they are few, else ranges that hold about as many rows each."""
    edges = np.unique(lengths[:training])
    if len(edges) > LENGTH_CLASSES:
        edges = np.unique(np.quantile(lengths[:training], np.arange(1, LENGTH_CLASSES + 1) / LENGTH_CLASSES))
    codes = np.searchsorted(edges, lengths).clip(max=len(edges) - 1)
    return Target(_shares([[code] for code in codes], len(edges)))


def control_rows(rows: Sequence[Row], training: int, seed: int) -> NDArray[np.int64]:
    """The control task (Hewitt & Liang 2019): each distinct text takes the targets of a random training row.

    It has the real task's classes and frequencies, so it shows what a classifier finds by chance.
    """
    return np.array([hash64(f"{seed}/control/{row.text}") % training for row in rows], dtype=np.int64)


def _shares(codes: Sequence[Sequence[int]], classes: int) -> csr_array:
    sizes = np.array([len(row) for row in codes])
    rows = np.repeat(np.arange(len(codes)), sizes)
    columns = np.array([code for row in codes for code in row], dtype=np.int64)
    return csr_array(((1 / sizes[rows]).astype(np.float32), (rows, columns)), shape=(len(codes), classes))
