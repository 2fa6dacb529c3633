"""The local share, from what the codes of the five sources cost. docs/verdict.md explains it.

local share = length + (1 − length) × max(places, opening)
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from vaeprobe.results import statistics
from vaeprobe.results.statistics import Estimate, Floats
from vaeprobe.results.thresholds import OPENING_WORDS

LONG_TEXTS_PART = 0.75  # of the cost; where they bear less, `opening` counts for less
TINY = 1e-9
SIMULATIONS = 4000


class Costs(NamedTuple):
    """Of one row; or arrays of them, with one value a row; or their means."""

    other: Any
    as_long: Any
    # Word by word, and only the rises: a word that moves makes one place dearer and another cheaper.
    moved_rises: Any
    kin_rises: Any
    as_long_rises: Any
    # The rest is 0 for a text that is hardly longer than its opening, where a topic lies in the opening too.
    long_as_long: Any
    opening: Any  # under the z of its kin, so the label's part is left out
    even_part: Any  # over `even_whole`: the opening's share of the cost if z helped everywhere alike
    even_whole: Any


def is_long(words: int) -> bool:
    return words >= 2 * OPENING_WORDS


def of_losses(losses: Floats) -> Costs:
    """From one row's losses [sources, words + 1]."""
    own, (moved, kin, as_long, other) = losses[0], losses[1:] - losses[0]
    opening = np.array([as_long.sum(), kin[:OPENING_WORDS].sum(), own[:OPENING_WORDS].sum(), own.sum()])
    rises = (each.clip(0).sum() for each in (moved, kin, as_long))
    return Costs(other.sum(), as_long.sum(), *rises, *opening * is_long(len(own) - 1))


def length(costs: Costs) -> Any:
    return 1 - _share(costs.as_long, costs.other)


def places(costs: Costs) -> Any:
    """An encoder may read the label from the order of the words. Losing that costs no more than the kin's z does."""
    return _share(np.minimum(costs.moved_rises, costs.kin_rises), costs.as_long_rises)


def opening(costs: Costs) -> Any:
    """A bag of words can hold the opening too, since some words stand only there."""
    even = _share(costs.even_part, costs.even_whole)
    whole = np.maximum(costs.long_as_long, LONG_TEXTS_PART * costs.as_long)
    return _share(costs.opening - even * costs.long_as_long, (1 - even) * whole)


Part = Callable[[Costs], Any]


def local_share(parts: Sequence[Part] = (places, opening)) -> Part:
    return lambda costs: length(costs) + (1 - length(costs)) * np.max([part(costs) for part in parts], 0)


def estimate(share: Part, rows: Costs) -> Estimate:
    """A share has bounds and takes a maximum, so no slope describes its error. Its interval holds 95% of its
    values under means that are drawn as the rows' would vary."""
    found = statistics.of_kinked_means(lambda *means: share(Costs(*means)), *rows)
    data = np.stack(rows)  # [columns, rows]
    if (count := data.shape[1]) < 2:
        return found
    covariance = np.cov(data) / count * (statistics.t_95(count - 1) / statistics.Z_95) ** 2
    means = np.random.default_rng(0).multivariate_normal(
        data.mean(1), covariance, SIMULATIONS, check_valid="ignore"
    )
    low, high = np.quantile(share(Costs(*means.T)), [0.025, 0.975]).tolist()
    return replace(found, low=low, high=high).within(0, 1)


def _share(part: Any, whole: Any) -> Any:
    return np.clip(part / np.maximum(whole, TINY), 0, 1)
