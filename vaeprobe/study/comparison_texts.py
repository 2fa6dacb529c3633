"""Other texts of the corpus with their codes: what a row's code is compared with."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array
from torch import Tensor

from vaeprobe.corpus import Row, hash64
from vaeprobe.corpus.documents import distinct_texts, text_identity
from vaeprobe.engine.importance import Documents
from vaeprobe.engine.scoring import score
from vaeprobe.protocols.capacity import with_float64
from vaeprobe.protocols.distributions import DiagonalGaussian, Distribution
from vaeprobe.study import Study
from vaeprobe.utils.errors import CannotRunError

BLOCK_ROWS = 256


@dataclass(frozen=True)
class ComparisonTexts:
    """It may hold evaluated rows. A text is never compared with itself or a copy, so each result is held out."""

    study: Study
    rows: list[Row]

    @cached_property
    def codes(self) -> Tensor:
        return self.study.latents(self.rows)

    @cached_property
    def ids(self) -> NDArray[np.uint64]:
        return text_ids(self.rows)

    def same_text(self, rows: Sequence[Row]) -> csr_array:
        """[rows, bank]: 1 where the two are one text."""
        _, texts = np.unique(np.r_[text_ids(rows), self.ids], return_inverse=True)
        members = csr_array((np.ones(len(texts), np.float32), (np.arange(len(texts)), texts)))
        return members[: len(rows)] @ members[len(rows) :].T

    def nearest(self, rows: Sequence[Row], count: int) -> Tensor:
        """[rows, count]: the bank's rows that most likely gave each row's z, best first. Copies come last."""
        z, copies = self.study.features(rows).double().to(self._kernels.device), self.same_text(rows)
        parts = []
        for first in range(0, len(rows), BLOCK_ROWS):
            block = slice(first, first + BLOCK_ROWS)
            closeness = self._kernels.log_density_of_each(z[block]).nan_to_num_(nan=-1e300, neginf=-1e300)
            closeness[copies[block].nonzero()] = -torch.inf
            parts.append(closeness.topk(min(count, len(self.rows))).indices)
        return torch.cat(parts).cpu()

    def losses_with(self, chosen: Tensor, documents: Documents) -> Tensor:
        """Token losses [documents, count, steps] with the codes of the bank's rows `chosen` [documents, count].

        They stay beside the model.
        """
        model, info = self.study.model, self.study.info
        codes = self._codes_beside_model[chosen]
        if info.sees_source or not info.latent_is_summary:
            return documents.score(model, codes)
        # Such a decoder rebuilds the code from its source, so the other text must come along.
        targets = [tokens for tokens in documents.tokens for _ in range(chosen.shape[1])]
        sources = [self.rows[index].text for index in chosen.flatten().tolist()]
        return score(model, targets, sources, codes.flatten(0, 1)[:, None]).view(*chosen.shape, -1)

    def members(self, chosen: Tensor, copies: csr_array) -> csr_array:
        """[rows, bank]: 1 at the `chosen` [rows, count] that are not among `same_text`'s `copies`."""
        starts = np.arange(len(chosen) + 1) * chosen.shape[1]
        marks = csr_array((np.ones(chosen.numel(), np.float32), chosen.flatten(), starts), copies.shape)
        return marks - marks * copies

    @cached_property
    def _codes_beside_model(self) -> Tensor:
        return self.codes.to(with_float64(self.study.info.device))

    @cached_property
    def _kernels(self) -> Distribution:
        """The posteriors, or where two codes have no density in common, a ball around each."""
        study = self.study
        if study.has_density and study.use == "z" and not study.has_slots:
            return study.posterior(self.rows).near(study.info.device)
        centres = study.features(self.rows)
        return DiagonalGaussian(centres, torch.zeros_like(centres)).near(study.info.device)


def comparison_texts(study: Study) -> ComparisonTexts:
    return study.shared("comparison texts", lambda: _gather(study))


def text_ids(rows: Sequence[Row]) -> NDArray[np.uint64]:
    """Equal for copies of a text. Their remainders divide texts into folds."""
    return np.array([hash64(text_identity(row.text)) for row in rows], dtype=np.uint64)


def _gather(study: Study) -> ComparisonTexts:
    """Training rows first, then the evaluated split's, whatever --limit says."""
    count = study.effort.comparison_rows
    evaluated = study.read()
    rows = evaluated.shuffled[:count]
    if "train" in study.corpus and (study.read("train").labelled or not evaluated.labelled):
        training = study.read("train").shuffled[:count]
        with suppress(CannotRunError):  # saved outputs may lack the training rows
            together = [*training, *rows][:count]
            study.posterior(together)
            rows = together
    if distinct_texts(rows) < 2:
        raise CannotRunError("the corpus has only one distinct text", "Give more rows.")
    return ComparisonTexts(study, rows)
