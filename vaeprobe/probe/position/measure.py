from collections import Counter
from collections.abc import Sequence
from itertools import islice
from operator import itemgetter

import numpy as np

from vaeprobe.corpus import Row
from vaeprobe.probe.position import Details, gains
from vaeprobe.protocols import END
from vaeprobe.results import Findings, statistics
from vaeprobe.results.thresholds import MIN_BASELINE_LOSS
from vaeprobe.study import DECODED_ROWS, Study
from vaeprobe.study.scored_rows import scored_rows, whole_length
from vaeprobe.study.word_losses import WordLosses, word_losses
from vaeprobe.utils.errors import InputError

ALIGNED_POSITIONS = 10


def measure(study: Study) -> Findings[Details]:
    scored = scored_rows(study)
    rows, pooled, baseline = scored.rows, scored.losses, scored.method.baseline
    length, curve_rows = _one_length(study)
    curve = word_losses(study, curve_rows, baseline)
    has_end = END in study.target(rows[0]).word_index
    details = Details(**vars(scored.method), length=length, rows=len(curve_rows), has_end_token=has_end)
    findings = Findings(warnings=list(scored.warnings), details=details)
    _add_curve(findings, curve, curve_rows, has_end)
    _add_aligned(findings, pooled, has_end)
    findings.add("position.total_loss", statistics.mean([loss.sum() for loss in pooled.loss]), rows)
    if baseline is None:
        findings.skip(
            gains.METRICS,
            "A language model has no latent, so only its loss is given. It can serve as another model's --baseline.",
        )
        return findings

    gains.add_gains(findings, study, rows, pooled)
    if baseline in ("self", "fitted"):
        findings.add("position.effective_samples", statistics.mean(pooled.effective_samples), rows)
    return findings


def _one_length(study: Study) -> tuple[int, list[Row]]:
    """The length that was asked for, else a common one, and rows of it from the whole split."""
    length = study.settings.length
    counts = Counter(whole_length(study, row) for row in study.read().shuffled[:DECODED_ROWS])
    counts.pop(0, None)
    if length is None:
        # Weighting by length avoids a curve of three points where a longer one is nearly as common.
        length = max(sorted(counts), key=lambda words: counts[words] * min(words, ALIGNED_POSITIONS))
    every = study.read().shuffled
    rows = list(
        islice((row for row in every if whole_length(study, row) == length), study.effort.curve_rows(every))
    )
    if not rows:
        common = ", ".join(str(words) for words, _ in counts.most_common(5))
        raise InputError(
            f"No evaluated document has {length} words.", f"Common values of --length: {common}."
        )
    return length, rows


def _add_curve(findings: Findings, curve: WordLosses, rows: list[Row], has_end: bool) -> None:
    def add(name: str, values: Sequence[float | None]) -> None:
        findings.add_series(f"position.{name}", [*values[:-1], values[-1] if has_end else None])

    loss, baseline = np.array(curve.loss), np.array(curve.baseline)  # [rows, positions]
    add("loss", loss.mean(0).tolist())
    if not curve.baseline:
        return
    estimates = [curve.gain(itemgetter(at)).by_text(rows) for at in range(loss.shape[1])]
    levels = baseline.mean(0).tolist()
    add("baseline_loss", levels)
    add("gain", [estimate.value for estimate in estimates])
    add("gain_low", [estimate.low for estimate in estimates])
    add("gain_high", [estimate.high for estimate in estimates])
    add(
        "relative_improvement",
        [
            max(estimate.value, 0) / level if level >= MIN_BASELINE_LOSS else None
            for estimate, level in zip(estimates, levels, strict=True)
        ],
    )


def _add_aligned(findings: Findings, losses: WordLosses, has_end: bool) -> None:
    """Means over all lengths: words 1, 2, ... and, from the end, the end token, the last word, ...

    A word counts only towards the nearer edge, or short documents would blur one edge into the other.
    """
    curves = {"loss": losses.loss}
    if losses.baseline:
        curves["baseline_loss"] = losses.baseline
        curves["gain"] = losses.gains
    for name, documents in curves.items():
        halves = {
            "start": [values[: len(values) // 2] for values in documents],
            "end": [values[len(values) // 2 :][::-1] for values in documents],
        }
        for edge, parts in halves.items():
            means = statistics.by_position(parts, ALIGNED_POSITIONS, min(30, len(parts)))
            if edge == "end" and not has_end:
                means[0] = None
            findings.add_series(f"position.{name}_from_{edge}", means)
