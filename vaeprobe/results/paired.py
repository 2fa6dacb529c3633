"""The difference of one metric between two runs, document by document."""

import math
from dataclasses import dataclass

import numpy as np

from vaeprobe.results import copies
from vaeprobe.results.catalogue import Catalogue
from vaeprobe.results.report import Metric, Number, Run
from vaeprobe.results.statistics import Floats, t_95

Part = tuple[float, int]  # a variance, and its degrees of freedom


@dataclass(frozen=True)
class Change:
    """The later value less the earlier one. A metric without an interval has a change without one."""

    value: Number
    low: float | None = None
    high: float | None = None
    n: int | None = None
    paired: bool = False

    @property
    def clear(self) -> bool:
        return self.low is not None and self.high is not None and (self.low > 0 or self.high < 0)


def change(before: Run, after: Run, name: str, probes: Catalogue) -> Change:
    """Both runs must hold the metric, and be comparable on it."""
    old, new = before.metrics[name], after.metrics[name]
    value, rows = new.value - old.value, min(old.n or 0, new.n or 0) or None
    paired = _over_documents(before, after, name)
    parts = [paired] if paired else [_from_interval(old), _from_interval(new)]
    known = [part for part in parts if part is not None]
    if len(known) < len(parts):
        return Change(value, n=rows)
    if before.settings.get("seed") != after.settings.get("seed"):
        repeated = (probes.owner(name).repetitions(name, run) for run in (before, after))
        known += [variance_of_mean(np.array(values)) for values in repeated if len(values) > 1]
    margin = welch_margin(known)
    return Change(value, value - margin, value + margin, rows, paired is not None)


def welch_margin(parts: list[Part]) -> float:
    """Half the 95% interval of a sum of independent errors (Welch and Satterthwaite)."""
    variance = sum(part for part, _ in parts)
    if variance == 0 or not math.isfinite(variance):
        return variance
    freedom = 1 / sum((part / variance) ** 2 / degrees for part, degrees in parts)
    return t_95(freedom) * math.sqrt(variance)


def variance_of_mean(values: Floats) -> Part:
    return float(values.var(ddof=1)) / len(values), len(values) - 1


def _over_documents(before: Run, after: Run, name: str) -> Part | None:
    """Each text moves the difference by its pull on one mean less its pull on the other.

    On equal, distinct rows this is the paired t-test. It also holds where one set of rows is part of the other.
    """
    if name not in before.per_document or name not in after.per_document:
        return None
    hashes, values, text_of = [], [], dict[str, str]()
    for run in (before, after):
        side = run.per_document[name]
        hashes.append(run.row_hashes[side.rows])
        values.append(np.array(side.values, dtype=np.float64))
        # A report from before `text_hashes` learns from the other one which of its rows are copies.
        text_of.update(zip(hashes[-1], run.text_hashes.get(side.rows, ()), strict=False))
    numbers = copies.numbered(text_of.get(key, key) for keys in hashes for key in keys)
    texts = np.split(numbers, [len(hashes[0])])
    freedom = min(len(np.unique(own)) for own in texts) - 1
    if freedom < 1:
        return None
    count = int(numbers.max()) + 1
    old, new = (copies.pulls(*side, count) for side in zip(values, texts, strict=True))
    sizes = np.maximum(*(np.bincount(own, minlength=count) for own in texts))
    return copies.variance(new - old, sizes), freedom


def _from_interval(metric: Metric) -> Part | None:
    """For a report whose per-document values were removed."""
    if metric.low is None or metric.high is None:
        return None
    freedom = max((metric.n or 2) - 1, 1)
    error = (metric.high - metric.low) / 2 / t_95(freedom)
    return error * error, freedom
