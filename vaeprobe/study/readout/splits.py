"""The rows that classifiers of z learn from and are scored on, with or without labels."""

from dataclasses import dataclass

from vaeprobe.corpus import Row, hold_out
from vaeprobe.study import DECODED_ROWS, Study
from vaeprobe.study.labels import HELD_OUT, labelled
from vaeprobe.utils.errors import CannotRunError, InputError

MIN_TRAINING_ROWS = 100


@dataclass(frozen=True)
class ClassifierSplits:
    train: list[Row]
    test: list[Row]
    why_no_labels: str | None
    warnings: list[str]


def classifier_splits(study: Study) -> ClassifierSplits:
    count = study.effort.rows_for("classifier of z", 2)
    evaluated, why_no_labels = min(DECODED_ROWS, count // 2), None
    try:
        data = labelled(study, evaluated)
        train, test, warnings = data.train, data.test, data.warnings
    except CannotRunError as refusal:
        train, test, warnings = _without_labels(study)
        test, why_no_labels = test[: study.effort.evaluated(evaluated)], refusal.cause
    if len(train) < MIN_TRAINING_ROWS:
        raise _too_few()
    return ClassifierSplits(train[: study.effort.unless_full(count)], test, why_no_labels, list(warnings))


def _without_labels(study: Study) -> tuple[list[Row], list[Row], list[str]]:
    if "train" in study.corpus:
        return study.read("train").shuffled, study.read().shuffled, []
    try:
        parts = hold_out(study.read(), HELD_OUT, study.settings.seed)
    except InputError as error:
        raise _too_few() from error
    warning = (
        f"There is no training split, so {len(parts['train']):,} rows are set aside to train classifiers."
    )
    return parts["train"], parts["test"], [warning]


def _too_few() -> CannotRunError:
    return CannotRunError(
        f"classifiers of z need {MIN_TRAINING_ROWS} training rows or more",
        "Give more rows, or add --train FILE.",
    )
