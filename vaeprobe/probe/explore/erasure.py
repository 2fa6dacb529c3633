"""Erase a concept from z by LEACE (Belrose et al. 2023), decode, and see whether the decoder used it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn import functional

from vaeprobe.corpus import Row
from vaeprobe.engine import noise
from vaeprobe.probe.explore import CONCEPTS, ERASURE_METRICS, Request
from vaeprobe.probe.explore.codes import affordable, decoded, start_decoding, use
from vaeprobe.probe.explore.details import Erased, Erasure
from vaeprobe.protocols import needs, why_not
from vaeprobe.protocols.slots import filled
from vaeprobe.results import Findings, statistics
from vaeprobe.study import Study
from vaeprobe.study.classifiers.bag_of_words import bag_of_words
from vaeprobe.study.labels import labelled
from vaeprobe.study.readout.splits import ClassifierSplits, classifier_splits
from vaeprobe.study.readout.targets import categorical, label_target, length_target
from vaeprobe.study.spelling import spelling_of
from vaeprobe.utils.errors import CannotRunError

TRAINING_ROWS = 5000
DECODED_TEXTS = 7  # of a row: unerased, and for each concept erased and its control
ROWS_A_DIRECTION = 4  # with fewer, a concept is fitted by chance
ROUNDING = 1e-5  # of the widest direction: what float32 leaves of one in which z does not vary
USUAL_SLOT = 0.1  # of the rows have it


@dataclass(frozen=True)
class Whitening:
    """Of the directions in which the training rows vary, the widest that so many rows can fit."""

    mean: Tensor  # [size]
    axes: Tensor  # [size, directions]
    deviations: Tensor  # [directions]
    left_out: int

    @classmethod
    def fit(cls, values: Tensor) -> "Whitening":
        mean = values.mean(0)
        _, spreads, axes = torch.linalg.svd(values - mean, full_matrices=False)
        varying = int((spreads > ROUNDING * spreads[0]).sum())
        kept = min(varying, len(values) // ROWS_A_DIRECTION)
        return cls(mean, axes[:kept].T, spreads[:kept] / math.sqrt(len(values)), varying - kept)

    def __call__(self, values: Tensor) -> Tensor:
        return (values - self.mean) @ self.axes / self.deviations

    def without(self, values: Tensor, basis: Tensor) -> Tensor:
        """`values` [rows, size] less their part in the whitened subspace `basis` [directions, rank]."""
        return values - (self(values) @ basis @ basis.T * self.deviations) @ self.axes.T


def concept_basis(white: Tensor, classes: Tensor) -> Tensor:
    """[directions, rank]: where the whitened rows correlate with their classes more than noise would.

    LEACE takes every direction. With many classes that would be all of a small latent, whatever it holds.
    """
    indicators = functional.one_hot(classes).double()
    concept = Whitening.fit(indicators)(indicators)
    basis, correlations, _ = torch.linalg.svd(white.T @ concept / len(white), full_matrices=False)
    one, other = white.shape[1] / len(white), concept.shape[1] / len(white)
    # The largest canonical correlation of independent variables (Wachter 1980), and two standard errors.
    chance = math.sqrt(one * (1 - other)) + math.sqrt(other * (1 - one)) + 2 / math.sqrt(len(white))
    found: Tensor = basis[:, correlations > chance]
    return found


class _Eraser:
    """Fitted to samples of z, so that a dimension that holds only noise counts as one, whatever --use says."""

    def __init__(self, study: Study, training: list[Row], rows: list[Row]) -> None:
        self._z, known = study.latents(rows, use(study)), study.latents(training, "z").double()
        if study.has_slots:  # place by place; a slot that a text lacks counts as the mean one
            known = known[:, filled(known).double().mean(0) >= USUAL_SLOT]
        known = known.flatten(1)
        self.whitening = Whitening.fit(known.where(~known.isnan(), known.nanmean(0)))
        self._white = self.whitening(known.where(~known.isnan(), self.whitening.mean))
        own = self._z.flatten(1).double()
        own = functional.pad(own, (0, known.shape[1] - own.shape[1]), value=math.nan)
        self._values = own.where(~own.isnan(), self.whitening.mean)
        self._streams = noise.streams(rows, study.settings.seed, "subspace")

    def basis(self, classes: ArrayLike) -> Tensor:
        return concept_basis(self._white, torch.tensor(classes).long())

    def erased(self, basis: Tensor) -> Tensor:
        return self._latents(self.whitening.without(self._values, basis))

    def randomly_erased(self, rank: int) -> Tensor:
        """Each row loses a subspace of its own, so that intervals cover the choice of it."""
        shape = (self._white.shape[1], rank)
        bases = (torch.linalg.qr(noise.normal(stream, shape)[0]).Q for stream in self._streams[:, None])
        return self._latents(torch.stack(list(map(self.whitening.without, self._values, bases))))

    def _latents(self, values: Tensor) -> Tensor:
        shift = functional.pad(values - self._values, (0, self._z[0].numel() - values.shape[1]))
        return self._z + shift.float().view_as(self._z)


def erase(study: Study, request: Request) -> Findings[Erasure]:
    needs.require(study.model, *needs.MOVED_CODES)
    findings, data = start_decoding(study), classifier_splits(study)
    training = data.train[: study.effort.unless_full(TRAINING_ROWS)]
    rows = data.test[: study.effort.evaluated(affordable(study, "moved codes", DECODED_TEXTS))]
    eraser, z = _Eraser(study, training, rows), study.latents(rows, use(study))
    if not len(eraser.whitening.deviations):
        raise CannotRunError("every text has the same code")
    before = _outcome(study, rows, z)
    findings.warnings += data.warnings
    findings.details = details = Erasure(
        **decoded(study), directions=len(eraser.whitening.deviations), concepts={}
    )
    if eraser.whitening.left_out:
        findings.warnings.append(
            f"{len(training):,} training rows fit only the {details.directions:,} widest directions of z, so a "
            "concept may survive in the others. More rows, with --full, fit more."
        )

    for name in dict.fromkeys(request.concept or CONCEPTS):
        try:
            classes, kept = _concept(study, name, data, training, rows)
            basis = eraser.basis(classes)
            if (rank := basis.shape[1]) == details.directions:
                raise CannotRunError(
                    f"the {CONCEPTS[name]} takes up all of z, so a random subspace would be the same"
                )
        except CannotRunError as refusal:
            if request.concept:
                raise
            findings.skip((f"explore.{metric}" for metric in ERASURE_METRICS[name]), refusal.cause)
            continue
        erased, control = (
            (_outcome(study, rows, eraser.erased(basis)), _outcome(study, rows, eraser.randomly_erased(rank)))
            if rank
            else (before, before)
        )
        prefix, outcomes = f"explore.erase_{name}", {"": erased, "_random": control, "_unerased": before}
        hits = {suffix: np.array(kept(outcome.texts), float) for suffix, outcome in outcomes.items()}
        for suffix, values in hits.items():
            findings.add(f"{prefix}{suffix}", statistics.share(values), rows)
        findings.add(f"{prefix}_effect", statistics.mean(hits["_random"] - hits[""]).within(-1, 1), rows)
        for suffix in ("", "_random"):
            if reason := why_not(study.model, "score"):
                findings.skipped[f"{prefix}_loss{suffix}"] = reason
            else:
                findings.add(
                    f"{prefix}_loss{suffix}", statistics.mean(outcomes[suffix].loss - before.loss), rows
                )
        details.concepts[name] = Erased(
            rank, rows[0].text, before.texts[0], erased.texts[0], control.texts[0]
        )
    if not details.concepts:
        raise CannotRunError("; ".join(dict.fromkeys(findings.skipped.values())))
    return findings


@dataclass(frozen=True)
class _Outcome:
    texts: list[str]
    loss: Tensor  # [rows]; 0 where the adapter cannot score


def _outcome(study: Study, rows: list[Row], z: Tensor) -> _Outcome:
    loss = torch.zeros(len(rows)) if why_not(study.model, "score") else study.losses(z, rows).sum(1)
    return _Outcome(study.decode(z, rows), loss)


def _concept(
    study: Study, name: str, data: ClassifierSplits, training: list[Row], rows: list[Row]
) -> tuple[ArrayLike, Callable[[list[str]], ArrayLike]]:
    """The class of each training row, and a test of whether each text has the concept of its row in `rows`."""
    if name == "label":
        if data.why_no_labels:
            raise CannotRunError(data.why_no_labels, "Give labelled rows.")
        known = labelled(study)
        classifier, target = bag_of_words(study, known), label_target(training, len(training))
        return target.shares.indices, lambda texts: classifier.predict(texts) == known.codes(rows)
    if name == "length" and study.info.told_length:
        raise CannotRunError("the decoder is told the length apart from z's values")

    spelling = spelling_of(study, rows, study.reconstructions(rows))

    def value(words: list[str]) -> Any:
        return len(words) if name == "length" else "".join(words[:1])

    values = [value(spelling.source(row.text)) for row in training]
    target = (
        length_target(values, len(values))
        if name == "length"
        else categorical([[x] for x in values], len(values))
    )
    return target.shares.indices, lambda texts: [
        value(spelling.output(text)) == value(spelling.source(row.text))
        for text, row in zip(texts, rows, strict=True)
    ]
