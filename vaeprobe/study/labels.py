"""Labelled rows for training and testing classifiers, checked so that no score can look valid when it is not."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vaeprobe.corpus import Row, hold_out
from vaeprobe.corpus.limits import MAX_CLASSES
from vaeprobe.study import Study, label_faults
from vaeprobe.utils.errors import CannotRunError, InputError

NO_LABELS = "the evaluated rows have no labels"
HELD_OUT = {"train": 0.7, "test": 0.3}


class NoLabelsError(CannotRunError):
    """Unlike labels that cannot be used, this is no fault of the corpus."""


@dataclass(frozen=True)
class Labelled:
    train: list[Row]
    test: list[Row]
    classes: list[str]
    warnings: list[str]

    def codes(self, rows: Sequence[Row]) -> NDArray[np.int64]:
        index: dict[str | None, int] = {label: code for code, label in enumerate(self.classes)}
        return np.array([index[row.label] for row in rows], dtype=np.int64)


def labelled(study: Study, default_rows: int | None = None) -> Labelled:
    """The training rows and the evaluated rows. A corpus without a training split is divided by the seed."""
    train, test, warnings = study.shared("labelled", lambda: _divide(study))
    test = test[: study.effort.evaluated(default_rows)]
    counts = label_faults.counted(train)
    classes = sorted(counts)
    if label_faults.are_continuous(counts):
        raise CannotRunError(label_faults.scores_fault(counts))
    if len(classes) < 2:
        raise CannotRunError(f"the training rows have only one class ({classes[0]!r})", "Give two or more.")
    seen = classes_of(test)
    if unseen := sorted(set(seen) - set(classes)):
        raise CannotRunError(
            f"the {study.settings.split} rows have labels that no training row has: {_listed(unseen)}; "
            f"{label_faults.remedy(unseen[0], counts)}"
        )
    if len(classes) > MAX_CLASSES:
        raise CannotRunError(
            f"the corpus has {len(classes):,} different labels, more than the limit of {MAX_CLASSES:,}",
            "If the wrong column was read, pick another with --label-column.",
        )
    if absent := sorted(set(classes) - set(seen)):
        warning = f"No evaluated row has the label {_listed(absent)}, so F1 is not comparable"
        warnings = [
            *warnings,
            f"{warning}{label_faults.if_rare(min(absent, key=counts.__getitem__), counts)}.",
        ]
    return Labelled(train, test, classes, warnings)


def label_fault(study: Study) -> CannotRunError | None:
    """Why no classifier can be scored on the labels, if none can."""
    try:
        labelled(study)
    except CannotRunError as refusal:
        return refusal
    return None


def classes_of(rows: Sequence[Row]) -> list[str]:
    """The labels of evaluated rows, of which there must be two or more."""
    if rows[0].label is None:
        raise NoLabelsError(NO_LABELS, "Give a corpus with a label column.")
    classes = sorted({str(row.label) for row in rows})
    if len(classes) < 2:
        raise CannotRunError(
            f"the evaluated rows have only one class ({classes[0]!r})", "Give rows of two classes or more."
        )
    return classes


def _divide(study: Study) -> tuple[list[Row], list[Row], list[str]]:
    evaluated = study.read()
    if evaluated.unread_scores:  # so that no verdict takes them for a corpus without labels
        raise CannotRunError(f"the labels look like continuous scores; {label_faults.GIVE_CLASSES}")
    classes_of(evaluated.rows)
    if "train" in study.corpus:
        train = study.read("train")
        if not train.labelled:
            raise CannotRunError("the training rows have no labels", "Give labelled ones with --train FILE.")
        return train.shuffled, evaluated.shuffled, []
    try:
        parts = hold_out(evaluated, HELD_OUT, study.settings.seed)
    except InputError as error:
        raise CannotRunError("there are too few rows to train a classifier", "Add --train FILE.") from error
    warning = (
        f"There is no training split, so classifiers learn from {len(parts['train']):,} of the rows, chosen by the "
        f"seed, and are scored on the other {len(parts['test']):,}. Add --train FILE to score on all."
    )
    return parts["train"], parts["test"], [warning]


def _listed(labels: Sequence[str], most: int = 5) -> str:
    return ", ".join(map(repr, labels[:most])) + (
        f" and {len(labels) - most} more" if len(labels) > most else ""
    )
