"""Estimates with 95% intervals over the choice of documents.

Every estimate keeps one value per document whose mean is the estimate. For a mean these are the
observations; for a ratio or an F1 they are its linearisation (the delta method). So any two estimates can be
compared document by document without the model.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Z_95 = 1.959963984540054


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float | None
    high: float | None
    per_document: Floats

    def within(self, least: float, most: float = math.inf) -> "Estimate":
        """Cut the interval to the values that the quantity can take."""
        if self.low is None or self.high is None:
            return self
        return replace(
            self, low=min(max(self.low, least), self.value), high=max(min(self.high, most), self.value)
        )


def t_95(degrees_of_freedom: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(degrees_of_freedom, 0.975))


def mean(values: ArrayLike) -> Estimate:
    """A mean with Student's interval."""
    data = np.asarray(values, dtype=np.float64)
    value = float(data.mean())
    if len(data) < 2:
        return Estimate(value, None, None, data)
    with np.errstate(all="ignore"):  # an overflow is reported as not finite
        margin = t_95(len(data) - 1) * float(data.std(ddof=1)) / math.sqrt(len(data))
    return Estimate(value, value - margin, value + margin, data)


def share(hits: ArrayLike) -> Estimate:
    """A share with Wilson's interval, which stays honest near 0 and 1."""
    data = np.asarray(hits, dtype=np.float64)
    value = float(data.mean())
    return Estimate(value, *_wilson(value, len(data)), data).within(0, 1)


def of_means(function: Callable[..., Any], *columns: ArrayLike) -> Estimate:
    """A smooth function of the columns' means, such as a ratio of two totals."""
    data = np.stack([np.asarray(column, dtype=np.float64) for column in columns])  # [columns, documents]
    means = data.mean(1)
    steps = np.diag(1e-6 * np.maximum(np.abs(means), 1e-3))
    with np.errstate(all="ignore"):
        slopes = np.array(
            [(function(*means + step) - function(*means - step)) / (2 * step.sum()) for step in steps]
        )
        value = float(function(*means))
        return replace(mean(value + slopes @ (data - means[:, None])), value=value)


def ratio(numerators: ArrayLike, denominators: ArrayLike) -> Estimate:
    return of_means(lambda top, bottom: top / bottom, numerators, denominators)


def macro_f1(truth: NDArray[np.int64], predictions: Sequence[NDArray[np.int64]]) -> Estimate:
    """Macro F1, averaged over several classifiers' predictions. As in scikit-learn, a class counts
    when it occurs in the truth or in the predictions."""
    values = np.zeros(len(truth))
    for predicted in predictions:
        classes = int(max(truth.max(), predicted.max())) + 1
        right = truth == predicted
        mass = (np.bincount(truth, minlength=classes) + np.bincount(predicted, minlength=classes)) / len(
            truth
        )
        present = np.count_nonzero(mass)
        mass[mass == 0] = 1
        f1 = 2 * np.bincount(truth[right], minlength=classes) / len(truth) / mass
        influence = (2 * right - f1[truth]) / mass[truth] - f1[predicted] / mass[predicted]
        values += (f1.sum() + influence) / present
    estimate = mean(values / len(predictions))
    if estimate.value > 1 - 1e-12 or estimate.value < 1e-12:  # no spread, yet not certain
        value = float(round(estimate.value))
        return Estimate(value, *_wilson(value, len(truth)), estimate.per_document).within(0, 1)
    return estimate.within(0, 1)


def variance_split(scores: Floats) -> tuple[float | None, float | None]:
    """σ and σ_init of scores [seeds, subsamples]: the roots of a one-way ANOVA's two mean squares."""
    seeds, subsamples = scores.shape
    within = math.sqrt(scores.var(axis=1, ddof=1).mean()) if subsamples > 1 else None
    between = math.sqrt(subsamples * scores.mean(axis=1).var(ddof=1)) if seeds > 1 else None
    return within, between


def _wilson(value: float, count: int) -> tuple[float, float]:
    pull = Z_95**2 / count
    centre = (value + pull / 2) / (1 + pull)
    margin = Z_95 * math.sqrt(value * (1 - value) / count + pull / (4 * count)) / (1 + pull)
    return centre - margin, centre + margin
