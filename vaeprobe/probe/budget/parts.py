"""The chain rule that divides the gain: the label, then the opening, then the length, then the rest.

    total = I(label; z) + I(opening; z | label) + I(length; z | opening, label) + rest

The decoder's gains give the total and I(opening; z). The label's nats are taken from the opening only as far
as they lie there: I(label; z) − I(label; z | opening).

A topic also helps most at the start, before the text has given it away. So the topic of the later words is
measured as the label is. Where more of it than of the label lies in the opening, the difference goes to the rest.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from vaeprobe.probe.budget.scores import LabelAndLengthScores
from vaeprobe.results import statistics
from vaeprobe.results.statistics import Estimate, Floats
from vaeprobe.results.thresholds import OPENING_WORDS
from vaeprobe.study.word_losses import WordLosses

LEAST_ROOM = 0.05
# The classifiers' own error, which no number of evaluated rows shrinks. It was measured on the planted models.
CLASSIFIER_NATS, CLASSIFIER_SHARE = 0.02, 0.015
PARTS = ("label", "opening", "length", "rest")


class Columns(NamedTuple):
    """Nats: arrays with one value a row, or their means."""

    gain: Any
    opening_gain: Any
    label: Any
    label_later: Any
    topic_early: Any
    length: Any
    loss: Any  # the baseline's
    even_gain: Any  # what the opening and the length would get of the gain, if z helped everywhere alike


def columns(losses: WordLosses, scores: LabelAndLengthScores) -> Columns:
    gains = losses.gains

    def opening(documents: list[Floats]) -> Floats:
        return np.array([values[:-1][:OPENING_WORDS].sum() for values in documents])

    def early_end(documents: list[Floats]) -> Floats:
        """A text that ends within the opening shows its length at its end token."""
        return np.array([values[-1] if len(values) <= OPENING_WORDS else 0 for values in documents])

    gain, loss = (np.array([values.sum() for values in documents]) for documents in (gains, losses.baseline))
    local_loss = opening(losses.baseline) + early_end(losses.baseline) + scores.length_loss
    return Columns(
        gain=gain,
        opening_gain=opening(gains),
        label=scores.label,
        label_later=scores.label_later,
        topic_early=scores.topic_early,
        length=scores.length + early_end(gains),
        loss=loss,
        even_gain=even_gain(losses.baseline, gain, local_loss),
    )


def total(rows: Columns) -> Estimate:
    return statistics.mean(rows.gain)


def part(name: str, rows: Columns) -> Estimate:
    found = _estimate(lambda means, parts: parts[name], rows)
    if name not in ("label", "length"):
        return found
    error = CLASSIFIER_NATS + CLASSIFIER_SHARE * found.value
    return found.reaching(found.value - error, found.value + error).within(0)


def local_excess(rows: Columns) -> Estimate:
    """0 where the opening and the length have their even share of the gain, 1 where they have all."""

    def excess(means: Columns, parts: dict[str, float]) -> Any:
        return (parts["opening"] + parts["length"] - means.even_gain) / (means.gain - means.even_gain)

    return _estimate(excess, rows)


def removed(rows: Columns) -> Estimate:
    return statistics.ratio(rows.gain, rows.loss)


def even_gain(baselines: list[Floats], gain: Floats, own_loss: Floats) -> Floats:
    """A piece's share of each row's gain, by its share of the loss in texts of that length. So a text that is
    all opening counts for neither side."""
    _, lengths = np.unique([len(values) for values in baselines], return_inverse=True)
    loss = np.bincount(lengths, [values.sum() for values in baselines])
    shares: Floats = (np.bincount(lengths, own_loss) / loss.clip(min=1e-9)).clip(0, 1)[lengths]
    return gain * shares


def leaves_room(even_gain: Floats, gain: Floats) -> bool:
    """A piece that is nearly the whole text has nothing to be compared with."""
    return bool(even_gain.sum() < (1 - LEAST_ROOM) * gain.sum())


def _parts(means: Columns) -> dict[str, float]:
    """Information is not negative, and no reading of z counts for more than the decoder gains there."""
    label, length = max(means.label, 0), max(means.length, 0)
    label_later = min(max(means.label_later, 0), label)
    label_early, topic_early = (
        min(nats, max(means.opening_gain, 0)) for nats in (label - label_later, means.topic_early)
    )
    later_gain = means.gain - means.opening_gain
    kept = min(1, max(later_gain, 0) / max(label_later + length, 1e-12))
    parts = {
        "label": label_early + kept * label_later,
        "opening": means.opening_gain - max(label_early, topic_early),
        "length": kept * length,
    }
    return parts | {"rest": means.gain - sum(parts.values())}


def _estimate(function: Callable[[Columns, dict[str, float]], float], rows: Columns) -> Estimate:
    return statistics.of_kinked_means(
        lambda *means: function(Columns(*means), _parts(Columns(*means))), *rows
    )
