"""Estimates with 95% intervals over the choice of documents.

Every estimate keeps one value per document whose mean is the estimate. For a mean these are the
observations; for a ratio or an F1 they are its linearisation (the delta method). So any two estimates can be
compared document by document without the model.

The estimators take every row for a draw of its own. `Estimate.by_text`, which `Findings.add` calls, then widens
the interval to what the distinct texts allow.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vaeprobe.corpus.documents import Row, text_identity
from vaeprobe.results import copies
from vaeprobe.results.copies import Floats as Floats, Texts

Z_95 = 1.959963984540054
FEW_OUTCOMES = 15  # with fewer errors, or fewer hits, an F1 is too skewed for Student's interval

Ends = tuple[float, float] | tuple[None, None]
Interval = Callable[[float, Floats, Texts], Ends]  # from the value, the per-document values and their texts


def _student(value: float, data: Floats, texts: Texts) -> Ends:
    if not (freedom := int(texts.max())):
        return None, None
    with np.errstate(all="ignore"):  # an overflow is reported as not finite
        margin = t_95(freedom) * math.sqrt(copies.variance_of_mean(data, texts))
    return value - margin, value + margin


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float | None
    high: float | None
    per_document: Floats
    bounds: tuple[float, float] = (-math.inf, math.inf)
    interval: Interval = field(default=_student, repr=False, compare=False)

    def within(self, least: float, most: float = math.inf) -> "Estimate":
        """Cut the interval to the values that the quantity can take."""
        if self.low is None or self.high is None:
            return self
        low, high = min(max(self.low, least), self.value), max(min(self.high, most), self.value)
        bounds = max(least, self.bounds[0]), min(most, self.bounds[1])
        return replace(self, low=low, high=high, bounds=bounds)

    def reaching(self, *others: float) -> "Estimate":
        """With an interval that would also cover the value if a method's own error had made it one of `others`."""
        if self.low is None or self.high is None:
            return self
        shifts, plain = [0, *(other - self.value for other in others if math.isfinite(other))], self.interval
        down, up = min(shifts), max(shifts)

        def interval(value: float, data: Floats, texts: Texts) -> Ends:
            low, high = plain(value, data, texts)
            return (None, None) if low is None or high is None else (low + down, high + up)

        return replace(self, low=self.low + down, high=self.high + up, interval=interval)

    def by_text(self, rows: Sequence[Row]) -> "Estimate":
        """The same value, with an interval that repeating a text does not narrow."""
        texts = texts_of(rows)
        if self.low is None or self.high is None or texts.max() + 1 == len(texts):
            return self
        low, high = self.interval(self.value, self.per_document, texts)
        if low is None or high is None:
            return replace(self, low=None, high=None)
        return replace(self, low=min(low, self.low), high=max(high, self.high)).within(*self.bounds)


def texts_of(rows: Sequence[Row]) -> Texts:
    return copies.numbered(text_identity(row.text) for row in rows)


def t_95(degrees_of_freedom: float, tries: int = 1) -> float:
    """With several tries, the 5% is shared among them (Bonferroni)."""
    from scipy.special import stdtrit

    return float(stdtrit(degrees_of_freedom, 1 - 0.025 / tries))


def mean(values: ArrayLike) -> Estimate:
    """A mean with Student's interval."""
    data = np.asarray(values, dtype=np.float64)
    return _estimate(float(data.mean()), data, _student)


def share(hits: ArrayLike) -> Estimate:
    """A share with Wilson's interval, which stays honest near 0 and 1."""
    data = np.asarray(hits, dtype=np.float64)
    return _estimate(float(data.mean()), data, _share_interval).within(0, 1)


def exp(estimate: Estimate) -> Estimate:
    """The exponential of an estimate and of its interval: a perplexity from a loss."""

    def raised(*numbers: float | None) -> Any:
        with np.errstate(all="ignore"):  # an overflow is reported as not finite
            return tuple(None if number is None else float(np.exp(number)) for number in numbers)

    def interval(_value: float, _data: Floats, texts: Texts) -> Any:
        return raised(*estimate.interval(estimate.value, estimate.per_document, texts))

    value, low, high = raised(estimate.value, estimate.low, estimate.high)
    with np.errstate(all="ignore"):
        data = value * (1 + estimate.per_document - estimate.value)
    return Estimate(value, low, high, data, raised(*estimate.bounds), interval)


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


def of_kinked_means(function: Callable[..., Any], *columns: ArrayLike) -> Estimate:
    """The same for a function with bounds, whose slope at one point misleads. Its slopes are taken over two
    standard errors of the means, in each direction in which they vary independently."""
    data = np.stack([np.asarray(column, dtype=np.float64) for column in columns], 1)  # [documents, columns]
    means, count = data.mean(0), len(data)
    scores, spreads, directions = np.linalg.svd(data - means, full_matrices=False)
    steps = 2 * spreads[:, None] * directions / count
    with np.errstate(all="ignore"):
        rises = np.array([function(*means + step) - function(*means - step) for step in steps])
        value = float(function(*means))
        return replace(mean(value + scores @ rises * count / 4), value=value)


def ratio(numerators: ArrayLike, denominators: ArrayLike) -> Estimate:
    return of_means(lambda top, bottom: top / bottom, numerators, denominators)


def less_gap(values: Floats, gaps: Floats) -> Floats:
    """Per-document values for the mean of `values` less that of `gaps`, which only the first rows have."""
    some = len(gaps)
    # Each of these rows stands for several, and their spread is known only as well as so few allow.
    stretch = len(values) / math.sqrt(some * (some - 1)) * t_95(some - 1) / t_95(len(values) - 1)
    result: Floats = values - gaps.mean()
    result[:some] -= (gaps - gaps.mean()) * stretch
    return result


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
    values /= len(predictions)
    value = float(values.mean())
    if abs(value - round(value)) < 1e-12:
        value = float(round(value))
    return _estimate(value, values, partial(_f1_interval, truth)).within(0, 1)


def by_position(documents: Sequence[Floats], positions: int, least: int) -> list[float | None]:
    """The mean at each position that `least` documents reach."""
    columns = [[each[at] for each in documents if len(each) > at] for at in range(positions)]
    return [float(np.mean(column)) for column in columns if len(column) >= least]


def quartiles(values: NDArray[Any]) -> list[NDArray[np.bool_]]:
    """The members of up to four ranges of about equal size. Equal values share a range."""
    ranges = np.searchsorted(np.quantile(values, [0.25, 0.5, 0.75]), values)
    return [ranges == number for number in np.unique(ranges)]


def variance_split(scores: Floats) -> tuple[float | None, float | None]:
    """σ and σ_init of scores [seeds, subsamples]: the roots of a one-way ANOVA's two mean squares."""
    seeds, subsamples = scores.shape
    within = math.sqrt(scores.var(axis=1, ddof=1).mean()) if subsamples > 1 else None
    between = math.sqrt(subsamples * scores.mean(axis=1).var(ddof=1)) if seeds > 1 else None
    return within, between


def _estimate(value: float, data: Floats, interval: Interval) -> Estimate:
    low, high = interval(value, data, np.arange(len(data))) if len(data) else (None, None)
    return Estimate(value, low, high, data, interval=interval)


def _share_interval(value: float, data: Floats, texts: Texts) -> Ends:
    return _wilson(value, min(copies.effective_count(texts), _trials(value, data, texts)))


def _f1_interval(truth: NDArray[np.int64], value: float, data: Floats, texts: Texts) -> Ends:
    """Student's, joined by Wilson's where few errors or few hits show too little of the spread."""
    # Every class weighs alike, so the rare ones decide how many rows the score is worth.
    weights = 1 / np.bincount(truth)[truth]
    by_text = np.bincount(texts, weights / weights.sum())
    trials = min(1 / float(by_text @ by_text), _trials(value, data, texts))
    low, high = _student(value, data, texts)
    if low is None or high is None:
        return _wilson(value, trials)
    if trials * min(value, 1 - value) >= FEW_OUTCOMES:
        return low, high
    least, most = _wilson(value, trials)
    return min(low, least), max(high, most)


def _trials(value: float, data: Floats, texts: Texts) -> float:
    """The number of independent trials whose share would vary as much as this mean does."""
    if not texts.any() or not 0 < value < 1:
        return math.inf
    spread = copies.variance_of_mean(data, texts) * (1 - 1 / copies.effective_count(texts))
    return value * (1 - value) / spread if spread else math.inf


def _wilson(value: float, count: float) -> tuple[float, float]:
    pull = Z_95**2 / count
    centre = (value + pull / 2) / (1 + pull)
    margin = Z_95 * math.sqrt(value * (1 - value) / count + pull / (4 * count)) / (1 + pull)
    return centre - margin, centre + margin
