"""The classifier of z. The nats that it saves over the classes' frequencies are a lower bound on mutual
information (Barber & Agakov 2003), up to the small error in those frequencies.

It pools opinions that fail in different ways: the classes of a code's nearest neighbours, Gaussian models of each
class, and the classes of the texts that share a cue, such as a first word. No text is among its own teachers.
Only `ssl` has other classifiers, which the paper prescribes.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.sparse import csr_array
from torch import Tensor

from vaeprobe.corpus import Row
from vaeprobe.protocols.slots import slot_mean
from vaeprobe.results.copies import Floats, Texts, numbered
from vaeprobe.results.thresholds import OPENING_WORDS
from vaeprobe.study.classifiers.logistic import standardise
from vaeprobe.study.comparison_texts import ComparisonTexts, text_ids
from vaeprobe.study.readout.gaussians import gaussian_logits, log_frequencies
from vaeprobe.study.readout.targets import Target

MAX_FEATURES = 1024
NEIGHBOURS = (8, 48, 256)
TUNING_ROWS = 1500  # of the known texts: they settle how much each opinion counts
FOLDS = 4
PRIOR_ROWS = 2.0  # as many rows' worth of the classes' frequencies is added to every count
LEAST_LOG_PROBABILITY = -20.0  # so that one opinion's blunder cannot outvote the others
DOUBT = 1e-3  # the share of the frequencies in every answer, which bounds a row's loss
MAX_WEIGHT = 10.0


@dataclass(frozen=True)
class Readout:
    """One value per evaluated row, 0 where the row lacks the target."""

    nats: Floats
    ceiling: Floats  # what a perfect classifier would save
    accuracy: Floats


class Classifier:
    """It learns from the `known` texts and is scored on `rows`. Targets and cues cover both, in that order."""

    def __init__(
        self, known: ComparisonTexts, rows: list[Row], pool: Callable[[Tensor], Tensor] = slot_mean
    ) -> None:
        self._size, self._tuning = len(known.rows), min(len(known.rows), TUNING_ROWS)
        asked = [*known.rows[: self._tuning], *rows]  # an opinion has logits for each of these
        self._asked = np.r_[: self._tuning, self._size : self._size + len(rows)]
        self._copies = known.same_text(asked)
        nearest = known.nearest(asked, max(NEIGHBOURS))
        self._neighbours = [known.members(nearest[:, :count], self._copies) for count in NEIGHBOURS]
        codes = torch.cat([known.study.features(part, pool=pool) for part in (known.rows, rows)])
        self._codes = _prepared(codes, self._size)
        self._folds = np.r_[known.ids, text_ids(rows)] % FOLDS

    def read(self, target: Target) -> Readout:
        return self._scored(target, self._from_z(target.shares[: self._size]))

    def read_beside(self, target: Target, cues: Sequence[Texts]) -> tuple[Readout, Readout, Readout]:
        """From z, from the cues, and from both."""
        known = target.shares[: self._size]
        from_z, from_cues = self._from_z(known), [self._from_cue(cue, known) for cue in cues]
        alone, without, both = (
            self._scored(target, each) for each in (from_z, from_cues, from_cues + from_z)
        )
        return alone, without, both

    def _from_z(self, known: csr_array) -> list[Tensor]:
        """Classes as Gaussians find one telling direction among many, where neighbours do not."""
        gaussians = log_frequencies(known).repeat(2, len(self._asked), 1)
        for fold in range(FOLDS):
            learnt = np.flatnonzero(self._folds[: self._size] != fold)
            held = np.flatnonzero(self._folds[self._asked] == fold)
            if known[learnt].nnz and len(held):
                found = gaussian_logits(self._codes[learnt], known[learnt], self._codes[self._asked[held]])
                gaussians[:, held] = torch.stack(found)
        return [*(_smoothed(members @ known, known) for members in self._neighbours), *gaussians]

    def _from_cue(self, cue: Texts, known: csr_array) -> Tensor:
        """The classes of the other texts that have the same value of the cue."""
        members = csr_array((np.ones(len(cue), np.float32), (np.arange(len(cue)), cue)))
        own, others = members[self._asked], members[: self._size]
        copies = self._copies.tocoo()
        copies.data = copies.data * (cue[self._asked[copies.row]] == cue[copies.col])
        return _smoothed(own @ (others.T @ known) - copies @ known, known)

    def _scored(self, target: Target, opinions: list[Tensor]) -> Readout:
        """Accuracy allows as many guesses as the row has classes: one, except for a bag."""
        known, asked = target.of_rows(slice(self._size)), _dense(target.shares[self._asked])
        frequencies, truth = log_frequencies(known.shares), asked[self._tuning :].double()
        if not known.varies:
            return Readout(*np.zeros((3, len(truth))))
        answers = _pooled(opinions, frequencies, asked[: self._tuning])
        named = answers.shape[1] - target.has_other
        guesses = (truth > 0).sum(1, keepdim=True)
        right = truth.gather(1, answers[:, :named].argsort(dim=1, descending=True, stable=True)) > 0
        hits = (right & (torch.arange(named) < guesses)).sum(1, dtype=torch.float64)
        return Readout(
            (truth * (answers - frequencies)).sum(1).numpy(),
            (torch.xlogy(truth, truth) - truth * frequencies).sum(1).numpy(),
            (hits / guesses[:, 0].clamp(min=1)).numpy(),
        )


def opening_cues(texts: Sequence[Sequence[str]]) -> list[Texts]:
    """For each run of words within the opening, and for the opening's own size, every text's value."""
    runs = [slice(first, last + 1) for last in range(OPENING_WORDS) for first in range(last + 1)]
    sizes = np.array([min(len(words), OPENING_WORDS) for words in texts])
    return [sizes, *(numbered(" ".join(words[run]) for words in texts) for run in runs)]


def _dense(shares: csr_array) -> Tensor:
    return torch.from_numpy(shares.toarray())


def _smoothed(counts: csr_array, known: csr_array) -> Tensor:
    return (_dense(counts) + PRIOR_ROWS * log_frequencies(known).exp()).log()


def _prepared(features: Tensor, known: int) -> Tensor:
    scaled = standardise(features[:known].double(), features.double())[1].float()
    if scaled.shape[1] > MAX_FEATURES:  # a projection can only lose information, so the bound holds
        axes = torch.randn(scaled.shape[1], MAX_FEATURES, generator=torch.Generator().manual_seed(0))
        scaled = scaled @ axes / scaled.shape[1] ** 0.5
    return scaled


def _pooled(opinions: Sequence[Tensor], frequencies: Tensor, valid: Tensor) -> Tensor:
    """Log-probabilities of the evaluated rows. Each opinion gets the weight that suits the tuning rows,
    which lead it; with all weights at 0, the answer is the frequencies."""
    evidence = torch.stack(
        [logits.log_softmax(1).clamp(min=LEAST_LOG_PROBABILITY) - frequencies for logits in opinions]
    )
    seen, present = evidence[:, : len(valid)].flatten(1), valid.sum(1, keepdim=True)

    def loss(weights: Floats) -> tuple[float, Any]:
        answers = ((torch.from_numpy(weights).float() @ seen).view_as(valid) + frequencies).log_softmax(1)
        gradient = seen @ (answers.exp() * present - valid).flatten()
        return -float((answers * valid).sum(dtype=torch.float64)) / len(valid), gradient.numpy() / len(valid)

    bounds = [(0, MAX_WEIGHT)] * len(opinions)
    weights = minimize(loss, np.zeros(len(opinions)), jac=True, bounds=bounds, options={"ftol": 1e-6}).x
    logits: Tensor = (
        torch.tensordot(torch.from_numpy(weights).float(), evidence[:, len(valid) :], 1) + frequencies
    )
    return ((1 - DOUBT) * logits.softmax(1) + DOUBT * frequencies.exp()).log()
