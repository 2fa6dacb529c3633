"""The rows that gains are measured on, and the choice of the baseline that they are measured against."""

from dataclasses import dataclass

from vaeprobe.corpus import Row
from vaeprobe.protocols import Model, info_of, why_not
from vaeprobe.results.methods import Baseline, BaselineKind
from vaeprobe.results.thresholds import LOW_EFFECTIVE_SAMPLES, MIN_EFFECTIVE_SAMPLES
from vaeprobe.study import Study
from vaeprobe.study.fitted_baseline import fitted_baseline
from vaeprobe.study.typical import is_overlong
from vaeprobe.study.word_losses import WordLosses, samples_of, word_losses
from vaeprobe.utils.errors import CannotRunError, InputError


@dataclass(frozen=True)
class ScoredRows:
    rows: list[Row]
    losses: WordLosses
    method: Baseline
    warnings: list[str]


def scored_rows(study: Study) -> ScoredRows:
    return study.shared("scored rows", lambda: _score(study))


def whole_length(study: Study, row: Row) -> int:
    """A row's words, or 0 if it is overlong, or the model cuts it short: its end cannot be scored then."""
    tokens = study.target(row)
    return 0 if tokens.truncated or is_overlong(study, row) else len(tokens.words)


def _score(study: Study) -> ScoredRows:
    count = study.effort.gain_rows(study.read().shuffled)
    asked = [row for row in study.read().shuffled[:count] if not is_overlong(study, row)]
    rows, warnings = [row for row in asked if whole_length(study, row)], []
    if not rows:
        raise CannotRunError("every row is longer than the model's limit", "Give shorter documents.")
    if len(rows) < len(asked):
        warnings.append(
            f"Gains leave out {len(asked) - len(rows):,} of {len(asked):,} rows that the model cannot read whole."
        )
    baseline = _choose_baseline(study, rows)
    losses = word_losses(study, rows, baseline)
    method = Baseline(baseline=baseline, use=study.use)
    if baseline == "model":
        info = info_of(study.baseline)
        method.baseline_path, method.baseline_sha256 = info.path, info.sha256
    if baseline in ("self", "fitted"):
        method.samples = samples_of(study, baseline)
    if baseline == "fitted":
        fitted = fitted_baseline(study)
        method.codes, method.ngram_share, method.ngram_rows = fitted.sizes
        warnings += fitted.warnings
    if baseline == "self" and (effective := losses.effective_samples.mean()) < LOW_EFFECTIVE_SAMPLES:
        warnings.append(
            f"The own marginal rests on {effective:.1f} effective samples of {method.samples}, which widens the "
            "intervals of the gains. Raise --samples, or give --baseline."
        )
    return ScoredRows(rows, losses, method, warnings)


def _choose_baseline(study: Study, rows: list[Row]) -> BaselineKind | None:
    info = study.info
    if study.baseline is not None:
        _check_language_model(study, study.baseline, rows)
        return "model"
    if not info.has_latent:
        return None
    # Without a KL term, the prior says nothing about the codes.
    if (
        info.prior is not None
        and info.regularised
        and study.has_density
        and study.purpose.baseline != "fitted"
    ):
        effective = word_losses(study, rows[: study.effort.pilot_rows], "self").effective_samples.mean()
        if effective >= MIN_EFFECTIVE_SAMPLES or study.purpose.baseline == "self":
            return "self"
    return "fitted"


def _check_language_model(study: Study, baseline: Model, rows: list[Row]) -> None:
    name = info_of(baseline).path or "The baseline"
    fix = "Train a matching one with `probe train LSTM-LM --like CHECKPOINT`."
    if info_of(baseline).has_latent or why_not(baseline, "score"):
        raise InputError(f"{name} is not a language model, so it cannot be the baseline.", fix)
    own, other = study.model.token_space, baseline.token_space
    texts = [row.text for row in rows[: study.effort.pilot_rows]]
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


def _ids(model: Model, text: str) -> list[int]:
    return list(model.tokenize(text).ids)
