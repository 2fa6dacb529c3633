"""What z tells about the label, the topic and the length, alone and once the opening is known.

Each figure is a held-out classifier's saving in log-loss. The classifiers learn from the bank.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from vaeprobe.corpus import Row
from vaeprobe.corpus.limits import MAX_CLASSES
from vaeprobe.probe.budget.topics import NO_TOPIC, topics
from vaeprobe.results.copies import Texts, numbered
from vaeprobe.results.statistics import Floats
from vaeprobe.results.thresholds import OPENING_WORDS
from vaeprobe.study.comparison_texts import ComparisonTexts, text_ids
from vaeprobe.study.readout.combined import pooled, prepared
from vaeprobe.study.readout.readers import dense, gaussian_logits, log_frequencies
from vaeprobe.study.readout.targets import Target, categorical, length_target
from vaeprobe.utils import cache

NEIGHBOURS = (8, 48, 256)
TUNING_ROWS = 1500  # of the bank: they settle how much each opinion counts
FOLDS = 4
PRIOR_ROWS = 2.0  # as many rows' worth of the classes' frequencies is added to every count


@dataclass(frozen=True)
class Reading:
    """Nats, one value a row. Without labels, the first two are 0."""

    label: Floats  # I(label; z)
    label_later: Floats  # I(label; z | opening)
    topic_early: Floats  # I(topic; z) − I(topic; z | opening), for the topic of the later words
    length: Floats  # I(length; z | opening, label)
    length_loss: Floats  # H(length | opening, label)
    length_alone: Floats  # I(length; z)
    length_entropy: Floats  # H(length)


def read_label_and_length(bank: ComparisonTexts, rows: list[Row], with_label: bool) -> Reading:
    study, every = bank.study, [*bank.rows, *rows]
    labels = [str(row.label) if with_label else "" for row in every]

    def compute() -> cache.Arrays:
        reader = _Reader(bank, rows)
        texts = [study.words(row.text) for row in every]
        cues = _opening_cues(texts)
        lengths = length_target([len(words) for words in texts], len(bank.rows))
        blind, from_z, without, both = reader.losses(lengths, [*cues, numbered(labels)])
        found = {"length": without - both, "length_loss": without}
        found |= {"length_alone": blind - from_z, "length_entropy": blind}
        clusters = topics([words[OPENING_WORDS:] for words in texts], len(bank.rows))
        topic = categorical([[str(code)] * int(code != NO_TOPIC) for code in clusters], len(bank.rows))
        blind, from_z, without, both = reader.losses(topic, cues)
        found["topic_early"] = (blind - from_z) - (without - both)
        if not with_label:
            return found | dict.fromkeys(("label", "label_later"), np.zeros(len(rows)))
        classes = categorical([[label] for label in labels], len(bank.rows), MAX_CLASSES + 1)
        blind, from_z, without, both = reader.losses(classes, cues)
        return found | {"label": blind - from_z, "label_later": without - both}

    return Reading(**study.cached(("reading", study.use, study.signature(every), labels), compute))


def _opening_cues(texts: Sequence[Sequence[str]]) -> list[Texts]:
    """For each run of words within the opening, and for the opening's own size, every text's value."""
    runs = [slice(first, last + 1) for last in range(OPENING_WORDS) for first in range(last + 1)]
    sizes = np.array([min(len(words), OPENING_WORDS) for words in texts])
    return [sizes, *(numbered(" ".join(words[run]) for words in texts) for run in runs)]


class _Reader:
    """Answers for the bank's first rows, which tune it, and then for the evaluated rows."""

    def __init__(self, bank: ComparisonTexts, rows: list[Row]) -> None:
        self._size, self._tuning = len(bank.rows), min(len(bank.rows), TUNING_ROWS)
        asked = [*bank.rows[: self._tuning], *rows]
        self._asked = np.r_[: self._tuning, self._size : self._size + len(rows)]  # among bank and rows
        self._copies = bank.same_text(asked)
        nearest = bank.nearest(asked, max(NEIGHBOURS))
        self._neighbours = [bank.members(nearest[:, :count], self._copies) for count in NEIGHBOURS]
        codes = torch.cat([bank.study.features(bank.rows), bank.study.features(rows)])
        self._codes = torch.cat(prepared(codes, self._size))
        self._folds = np.r_[bank.ids, text_ids(rows)] % FOLDS

    def losses(self, target: Target, cues: Sequence[Texts]) -> list[Floats]:
        """Given nothing, given z, given the cues, and given both."""
        known, truth = target.shares[: self._size], dense(target.shares[self._asked])
        frequencies = log_frequencies(known)
        if not target.of_rows(slice(self._size)).varies:
            return [np.zeros(len(truth) - self._tuning)] * 4

        def smoothed(counts: csr_array) -> Tensor:
            return (dense(counts) + PRIOR_ROWS * frequencies.exp()).log()

        def loss(opinions: list[Tensor]) -> Floats:
            answers = pooled(opinions, frequencies, truth[: self._tuning]) if opinions else frequencies
            return -(answers * truth[self._tuning :]).sum(1).double().numpy()

        from_cues = [smoothed(self._same_cue(cue, known)) for cue in cues]
        from_z = [smoothed(members @ known) for members in self._neighbours]
        from_z += self._gaussian_opinions(known, frequencies)
        return [loss([]), loss(from_z), loss(from_cues), loss([*from_cues, *from_z])]

    def _same_cue(self, cue: Texts, known: csr_array) -> csr_array:
        """The classes of the other texts that have the same value of the cue."""
        members = csr_array((np.ones(len(cue), np.float32), (np.arange(len(cue)), cue)))
        own, others = members[self._asked], members[: self._size]
        copies = self._copies.tocoo()
        copies.data = copies.data * (cue[self._asked[copies.row]] == cue[copies.col])
        return own @ (others.T @ known) - copies @ known

    def _gaussian_opinions(self, known: csr_array, frequencies: Tensor) -> list[Tensor]:
        """Classes as Gaussians find one telling direction among many, where neighbours do not."""
        opinions = frequencies.repeat(2, len(self._asked), 1)
        for fold in range(FOLDS):
            learnt = np.flatnonzero(self._folds[: self._size] != fold)
            held = np.flatnonzero(self._folds[self._asked] == fold)
            if known[learnt].nnz and len(held):
                found = gaussian_logits(self._codes[learnt], known[learnt], self._codes[self._asked[held]])
                opinions[:, held] = torch.stack(found)
        return list(opinions)
