from collections import Counter
from collections.abc import Sequence

import numpy as np

from vaeprobe.corpus import Row
from vaeprobe.probe.position import Details, gains
from vaeprobe.protocols import END
from vaeprobe.results import Findings, statistics
from vaeprobe.results.methods import BaselineKind
from vaeprobe.results.statistics import Floats
from vaeprobe.results.thresholds import MIN_BASELINE_LOSS
from vaeprobe.study import DECODED_ROWS, Study
from vaeprobe.study.scored_rows import default_row_count, scored_rows, whole_length
from vaeprobe.study.word_losses import WordLosses, word_losses
from vaeprobe.utils.errors import InputError

ALIGNED_POSITIONS = 10


def measure(study: Study) -> Findings[Details]:
    scored = scored_rows(study)
    rows, pooled, baseline = scored.rows, scored.losses, scored.method.baseline
    length, curve_rows = _one_length(study, default_row_count(study))
    curve = _reusing(study, curve_rows, baseline, rows, pooled)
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


def _one_length(study: Study, default_rows: int) -> tuple[int, list[Row]]:
    """The length that was asked for, else a common one, and rows of it from the whole split."""
    length = study.settings.length
    counts = Counter(whole_length(study, row) for row in study.read().shuffled[:DECODED_ROWS])
    counts.pop(0, None)
    if length is None:
        # Weighting by length avoids a curve of three points where a longer one is nearly as common.
        length = max(sorted(counts), key=lambda words: counts[words] * min(words, ALIGNED_POSITIONS))
        default_rows //= 4
    wanted = study.row_count(default_rows)
    if study.overview and study.settings.limit:  # no metric rests on the curve, so a report keeps it cheap
        wanted = min(study.settings.limit, default_rows)
    rows = []
    for row in study.read().shuffled:
        if whole_length(study, row) == length:
            rows.append(row)
            if len(rows) == wanted:
                break
    if not rows:
        common = ", ".join(str(words) for words, _ in counts.most_common(5))
        raise InputError(
            f"No evaluated document has {length} words.", f"Common values of --length: {common}."
        )
    return length, rows


def _reusing(
    study: Study, rows: list[Row], baseline: BaselineKind | None, known_rows: list[Row], known: WordLosses
) -> tuple[Floats, Floats | None]:
    """Losses and baseline losses [rows, positions], scoring only the rows that are not known yet."""
    parts = [(known_rows, known)]
    keys = {row.key for row in known_rows}
    if missing := [row for row in rows if row.key not in keys]:
        missing += known_rows[:1] if baseline == "others" and len(missing) == 1 else []
        parts.insert(0, (missing, word_losses(study, missing, baseline)))
    found = {row.key: (losses, at) for part, losses in parts for at, row in enumerate(part)}
    picked = [found[row.key] for row in rows]
    loss = np.stack([losses.loss[at] for losses, at in picked])
    return loss, np.stack([losses.baseline[at] for losses, at in picked]) if baseline else None


def _add_curve(
    findings: Findings, curve: tuple[Floats, Floats | None], rows: list[Row], has_end: bool
) -> None:
    def add(name: str, values: Sequence[float | None]) -> None:
        findings.add_series(f"position.{name}", [*values[:-1], values[-1] if has_end else None])

    loss, baseline = curve
    add("loss", loss.mean(0).tolist())
    if baseline is None:
        return
    estimates = [statistics.mean(column).by_text(rows) for column in (baseline - loss).T]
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
