"""Summaries of the per-word gain over documents of all lengths: totals, edge excess and the budget."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from vaeprobe.corpus import Row
from vaeprobe.probe.position import Details, FrequencyBin, LengthBin
from vaeprobe.results import Findings, statistics
from vaeprobe.results.statistics import Floats
from vaeprobe.results.thresholds import COLLAPSED_NATS, OPENING_WORDS
from vaeprobe.study import ENCODED_ROWS, Study
from vaeprobe.study.word_losses import WordLosses

MIN_WORDS = 4  # shorter documents are nearly all edge
FREQUENCY_RANKS = (10, 100, 1000)

_SHARES = tuple(
    f"position.{name}" for name in ("edge_excess", "budget_opening", "budget_length", "budget_rest")
)
METRICS = ("position.first_word_gain", "position.end_gain", "position.total_gain", *_SHARES)


def add_gains(findings: Findings[Details], study: Study, rows: list[Row], losses: WordLosses) -> None:
    gains = losses.gains
    findings.add("position.first_word_gain", statistics.mean([gain[0] for gain in gains]), rows)
    findings.add("position.end_gain", statistics.mean([gain[1:][-2:].sum() for gain in gains]), rows)
    findings.add("position.total_gain", statistics.mean([gain.sum() for gain in gains]), rows)
    findings.details.by_length = _by_length(gains)
    findings.details.by_frequency = _by_frequency(study, rows, gains, losses.baseline)

    long = [index for index, gain in enumerate(gains) if len(gain) > MIN_WORDS]
    if not long:
        findings.skip(_SHARES, f"no document has {MIN_WORDS} words or more")
        return
    rows = [rows[index] for index in long]
    gains, baselines = ([items[index] for index in long] for items in (gains, losses.baseline))
    total = np.array([gain.sum() for gain in gains])
    if total.mean() < COLLAPSED_NATS:
        findings.skip(_SHARES, f"the total gain is under {COLLAPSED_NATS} nat, so there is nothing to divide")
        return
    columns = (_edges(gains), total, _edges(baselines), [base.sum() for base in baselines])
    findings.add("position.edge_excess", statistics.of_means(_edge_excess, *columns), rows)
    opening = np.array([gain[:OPENING_WORDS].sum() for gain in gains])
    ending = np.array([gain[-2:].sum() for gain in gains])
    for name, part in {"opening": opening, "length": ending, "rest": total - opening - ending}.items():
        findings.add(f"position.budget_{name}", statistics.ratio(part, total), rows)


def _edges(documents: Sequence[Floats]) -> list[float]:
    """The first word, the last word and the end token."""
    return [values[0] + values[-2:].sum() for values in documents]


def _edge_excess(edge_gain: float, gain: float, edge_loss: float, loss: float) -> float:
    expected = edge_loss / loss
    return (edge_gain / gain - expected) / (1 - expected)


def _by_length(gains: list[Floats]) -> list[LengthBin]:
    lengths = np.array([len(gain) - 1 for gain in gains])
    totals = np.array([gain.sum() for gain in gains])
    return [
        LengthBin(
            shortest=int(lengths[inside].min()),
            longest=int(lengths[inside].max()),
            rows=int(inside.sum()),
            gain=float(totals[inside].mean()),
            gain_per_word=float(totals[inside].sum() / lengths[inside].sum()),
        )
        for inside in statistics.quartiles(lengths)
    ]


def _by_frequency(
    study: Study, rows: list[Row], gains: list[Floats], baselines: list[Floats]
) -> list[FrequencyBin]:
    """Words grouped by their rank in the evaluated split."""
    counts = Counter(word for row in study.read().shuffled[:ENCODED_ROWS] for word in study.words(row.text))
    ranks = {word: rank for rank, (word, _) in enumerate(counts.most_common(FREQUENCY_RANKS[-1]), 1)}
    rare = FREQUENCY_RANKS[-1] + 1
    bins = np.searchsorted(
        FREQUENCY_RANKS, [ranks.get(word, rare) for row in rows for word in study.target(row).words]
    )
    gain, baseline = (np.concatenate([values[:-1] for values in part]) for part in (gains, baselines))
    return [
        FrequencyBin(
            first_rank=(0, *FREQUENCY_RANKS)[number] + 1,
            last_rank=(*FREQUENCY_RANKS, None)[number],
            words=int((bins == number).sum()),
            gain_per_word=float(gain[bins == number].mean()),
            baseline_loss=float(baseline[bins == number].mean()),
        )
        for number in np.unique(bins)
    ]
