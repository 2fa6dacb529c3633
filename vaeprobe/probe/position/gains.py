"""Summaries of the per-word gain over documents of all lengths."""

from collections import Counter

import numpy as np

from vaeprobe.corpus import Row
from vaeprobe.probe.position import Details, FrequencyBin, LengthBin
from vaeprobe.results import Findings, statistics
from vaeprobe.results.statistics import Floats
from vaeprobe.study import ENCODED_ROWS, Study
from vaeprobe.study.word_losses import WordLosses

FREQUENCY_RANKS = (10, 100, 1000)

METRICS = ("position.first_word_gain", "position.end_gain", "position.total_gain")


def add_gains(findings: Findings[Details], study: Study, rows: list[Row], losses: WordLosses) -> None:
    gains = losses.gains
    findings.add("position.first_word_gain", losses.gain(lambda gain: gain[0]), rows)
    findings.add("position.end_gain", losses.gain(lambda gain: gain[1:][-2:].sum()), rows)
    findings.add("position.total_gain", losses.gain(np.sum), rows)
    findings.details.by_length = _by_length(gains)
    findings.details.by_frequency = _by_frequency(study, rows, gains, losses.baseline)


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
