"""The macro F1 of a classifier that is blind to the text, and whether a real one does better.

A class that makes up p of the labels and q of blind answers scores 2pq / (p + q). So chance is 1 over the number
of classes only where q is p. On labels of 20 to 1, even answers score 0.37, and always the commonest 0.49.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vaeprobe.corpus import Row
from vaeprobe.results import copies, statistics
from vaeprobe.results.copies import Floats
from vaeprobe.results.thresholds import LABEL_MARGIN

Labels = NDArray[np.int64]


@dataclass(frozen=True)
class Lead:
    """How far a macro F1 lies above chance."""

    value: float
    error: float  # the standard error
    freedom: int
    margin: float  # a smaller lead is too small to matter

    @property
    def slight(self) -> bool:
        return self.value < self.margin

    def clear(self, tries: int = 1) -> bool:
        """Whether it is large enough, and more than the luckiest of `tries` classifiers would have."""
        if self.freedom < 1:
            return False
        low = self.value - statistics.t_95(self.freedom) * self.error
        return low > self.margin and self.value > statistics.t_95(self.freedom, tries) * self.error


def level(truth: Labels, predicted: Labels) -> float:
    """The expected macro F1 of these answers, were they handed to the rows at random."""
    return _blind_f1(*_shares(truth, predicted))


def even_level(truth: Labels) -> float:
    """The macro F1 of guessing each class of `truth` equally often."""
    return level(truth, np.unique(truth))


def lead(truth: Labels, predictions: Sequence[Labels], rows: Sequence[Row]) -> Lead:
    """Of the mean F1 of several classifiers, each against its own `level`."""
    from scipy.sparse import csr_array

    count, answers = len(truth), np.stack(predictions)
    classes = int(max(truth.max(), answers.max())) + 1
    labels = np.bincount(truth, minlength=classes) / count
    masses = [labels + np.bincount(each, minlength=classes) / count for each in answers]
    worth = [2 / mass[each] / np.count_nonzero(mass) for mass, each in zip(masses, answers, strict=True)]
    # [rows, classes]: what a row would score if this were its label. The F1 is the mean at the true labels.
    places = np.tile(np.arange(count), len(answers)), answers.ravel()
    scores = csr_array((np.concatenate(worth) / len(answers), places), shape=(count, classes))
    by_class, by_row = scores.mean(0), scores @ labels
    leads = scores[np.arange(count), truth] - by_class[truth] - by_row + by_row.mean()

    texts = statistics.texts_of(rows)
    freedom = int(texts.max())
    # A few rows of a rare class can all be right by luck and show no spread. Shuffled labels show it.
    shuffled = labels @ (scores.power(2).mean(0) - by_class**2) - by_row.var()
    seen = copies.variance_of_mean(leads, texts) if freedom else 0.0
    error = math.sqrt(max(shuffled / copies.effective_count(texts), seen))
    return Lead(float(leads.mean()), error, freedom, _margin(truth, predictions))


def _margin(truth: Labels, predictions: Sequence[Labels]) -> float:
    """LABEL_MARGIN on balanced labels. Unbalanced ones leave less room above chance, and it shrinks to match."""
    present = np.unique(truth)
    room = max(float(np.mean([_room(truth, each) for each in predictions])), _room(truth, present))
    return LABEL_MARGIN * room / (1 - 1 / max(len(present), 2))


def _room(truth: Labels, predicted: Labels) -> float:
    """How far above chance these answers would score in their best order."""
    labels, answers = _shares(truth, predicted)
    return float(np.mean(2 * np.minimum(labels, answers) / (labels + answers))) - _blind_f1(labels, answers)


def _blind_f1(labels: Floats, answers: Floats) -> float:
    return float(np.mean(2 * labels * answers / (labels + answers)))


def _shares(truth: Labels, predicted: Labels) -> tuple[Floats, Floats]:
    """Of each class that occurs in either, as in `statistics.macro_f1`."""
    classes = int(max(truth.max(), predicted.max())) + 1
    labels, answers = (np.bincount(each, minlength=classes) / len(each) for each in (truth, predicted))
    return labels[labels + answers > 0], answers[labels + answers > 0]
