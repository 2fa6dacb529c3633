"""Where in the sentence the latent lowers the loss (Bosc & Vincent, Figure 1)."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from vaeprobe.corpus import Row
from vaeprobe.errors import CannotRunError, InputError
from vaeprobe.probe import gains
from vaeprobe.probe.study import DECODED_ROWS, Study
from vaeprobe.probe.word_losses import MARGINAL_SAMPLES, WordLosses, marginal_samples, word_losses
from vaeprobe.protocols import END, info_of, why_not
from vaeprobe.results import Findings, statistics
from vaeprobe.results.statistics import Floats
from vaeprobe.results.thresholds import MIN_BASELINE_LOSS

OPERATIONS = 3e12  # about half a minute on two cores
MIN_DEFAULT_ROWS = 100
PILOT_ROWS = 32
# Measured with 64 samples: rates of 8 nats leave 8 or more and give the right gains; a rate of 26 leaves 3, and
# the first word's gain is a quarter too high.
MIN_EFFECTIVE_SAMPLES = 3.5
LOW_EFFECTIVE_SAMPLES = 6.0
ALIGNED_POSITIONS = 10

_NEEDS_BASELINE = "Give a language model with the same vocabulary as --baseline."


def measure(study: Study) -> Findings:
    study.require("score", latent=study.info.recorded)
    findings = Findings()
    affordable = study.affordable(OPERATIONS, "decoder", MARGINAL_SAMPLES)
    default_rows = min(max(affordable, MIN_DEFAULT_ROWS), DECODED_ROWS)
    rows = _whole(study, study.rows(default_rows), findings)
    baseline, why_none = _choose_baseline(study, rows)
    pooled = word_losses(study, rows, baseline)

    length, curve_rows = _one_length(study, default_rows)
    curve = _reusing(study, curve_rows, baseline, rows, pooled)
    details: dict[str, Any] = {
        "baseline": baseline,
        "use": study.use,
        "length": length,
        "rows": len(curve_rows),
    }
    details["has_end_token"] = has_end = END in study.target(rows[0]).word_index
    findings.details["position"] = details
    _add_curve(findings, curve, has_end)
    _add_aligned(findings, pooled, has_end)
    findings.add("position.total_loss", statistics.mean([loss.sum() for loss in pooled.loss]), rows)
    if baseline is None:
        fix = _NEEDS_BASELINE if study.info.has_latent else "It can serve as another model's --baseline."
        findings.skip(gains.METRICS, f"{why_none}. {fix}")
        return findings

    gains.add_gains(findings, study, rows, pooled)
    if baseline == "model":
        details["baseline_path"] = info_of(study.baseline).path
        details["baseline_sha256"] = info_of(study.baseline).sha256
    if baseline == "self":
        details["samples"] = marginal_samples(study)
        findings.add("position.effective_samples", statistics.mean(pooled.effective_samples), rows)
        if (effective := pooled.effective_samples.mean()) < LOW_EFFECTIVE_SAMPLES:
            findings.warnings.append(
                f"The own marginal rests on {effective:.1f} effective samples of {details['samples']}, which pushes "
                "gain towards early positions. Raise --samples, or give --baseline."
            )
    return findings


def _whole(study: Study, rows: list[Row], findings: Findings) -> list[Row]:
    """The end of a document that the model cuts short cannot be scored, so such rows are left out."""
    kept = [row for row in rows if _length(study, row)]
    if not kept:
        raise CannotRunError("every row is longer than the model's limit", "Give shorter documents.")
    if len(kept) < len(rows):
        findings.warnings.append(
            f"Position leaves out {len(rows) - len(kept):,} of {len(rows):,} rows that the model cannot read whole."
        )
    return kept


def _length(study: Study, row: Row) -> int:
    tokens = study.target(row)
    return 0 if tokens.truncated else len(tokens.words)


def _choose_baseline(study: Study, rows: list[Row]) -> tuple[str | None, str]:
    """The kind of baseline, or None and the reason."""
    info = study.info
    if study.baseline is not None:
        _check_language_model(study, rows)
        return "model", ""
    if not info.has_latent:
        return None, "A language model has no latent, so only its loss is given"
    gaussian = info.prior is not None and study.posterior(rows[:1]).logvar is not None
    if info.sees_source and not gaussian and len(rows) > 1:
        return "others", ""
    if not gaussian:
        return None, "The model has no prior to integrate over, so it has no marginal of its own"
    if not info.regularised:
        return None, "The model was trained without a KL term, so its prior says nothing about its codes"
    effective = word_losses(study, rows[:PILOT_ROWS], "self").effective_samples.mean()
    if effective < MIN_EFFECTIVE_SAMPLES:
        return None, (
            f"The model's own marginal cannot be estimated at this rate: only {effective:.1f} of "
            f"{marginal_samples(study)} samples are effective (a higher --samples may help)"
        )
    return "self", ""


def _check_language_model(study: Study, rows: list[Row]) -> None:
    baseline, name = study.baseline, info_of(study.baseline).path or "The baseline"
    fix = "Train a matching one with `probe train LSTM-LM --like CHECKPOINT`."
    if info_of(baseline).has_latent or why_not(baseline, "score"):
        raise InputError(f"{name} is not a language model, so it cannot be the baseline.", fix)
    own, other = study.model.token_space, baseline.token_space
    texts = [row.text for row in rows[:PILOT_ROWS]]
    same_hash = own.sha256 == other.sha256 or None in (own.sha256, other.sha256)
    if (
        own.size != other.size
        or not same_hash
        or any(_ids(baseline, t) != _ids(study.model, t) for t in texts)
    ):
        raise InputError(
            f"{name} has another vocabulary than the model ({other.size:,} and {own.size:,} entries), "
            "so their losses cannot be compared.",
            fix,
        )


def _ids(model: Any, text: str) -> list[int]:
    return list(model.tokenize(text).ids)


def _one_length(study: Study, default_rows: int) -> tuple[int, list[Row]]:
    """The length that was asked for, else a common one, and rows of it from the whole split."""
    length = study.settings.length
    counts = Counter(_length(study, row) for row in study.read().shuffled[:DECODED_ROWS])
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
        if _length(study, row) == length:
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
    study: Study, rows: list[Row], baseline: str | None, known_rows: list[Row], known: WordLosses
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


def _add_curve(findings: Findings, curve: tuple[Floats, Floats | None], has_end: bool) -> None:
    def add(name: str, values: Sequence[float | None]) -> None:
        findings.add_series(f"position.{name}", [*values[:-1], values[-1] if has_end else None])

    loss, baseline = curve
    add("loss", loss.mean(0).tolist())
    if baseline is None:
        return
    estimates = [statistics.mean(column) for column in (baseline - loss).T]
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
        curves["gain"] = [base - loss for base, loss in zip(losses.baseline, losses.loss, strict=True)]
    for name, documents in curves.items():
        halves = {
            "start": [values[: len(values) // 2] for values in documents],
            "end": [values[len(values) // 2 :][::-1] for values in documents],
        }
        for edge, parts in halves.items():
            columns = [[part[at] for part in parts if len(part) > at] for at in range(ALIGNED_POSITIONS)]
            enough = min(30, len(parts))
            means: list[float | None] = [
                float(np.mean(column)) for column in columns if len(column) >= enough
            ]
            if edge == "end" and not has_end:
                means[0] = None
            findings.add_series(f"position.{name}_from_{edge}", means)
