"""A baseline for a model whose own marginal cannot be estimated, fitted to the corpus.

It is the decoder's marginal over the codes of other texts. That needs no prior, and it is exactly as good a
language model as the decoder, so long as several codes explain each text. At a high rate none does, and it is
interpolated with an n-gram model of the training rows.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from vaeprobe.corpus import Row
from vaeprobe.engine import noise
from vaeprobe.engine.importance import (
    Documents,
    Marginal,
    effective_by_document,
    log_prefixes,
    prefix_weights,
    rounds_of,
    with_own_code,
)
from vaeprobe.engine.ngrams import KneserNey
from vaeprobe.results.thresholds import MIN_EFFECTIVE_SAMPLES
from vaeprobe.study import Study
from vaeprobe.study.comparison_texts import comparison_texts, text_ids
from vaeprobe.utils import cache
from vaeprobe.utils.files import digest

STRATA = 8
NGRAM_WORDS = 10**6
FEW_NGRAM_WORDS = 20_000
FOLDS = 5  # without a training split


class FittedBaseline:
    def __init__(self, study: Study) -> None:
        self._study, self._bank = study, comparison_texts(study)
        self._has_training = "train" in study.corpus
        split = study.read("train" if self._has_training else None)
        self._training = split.shuffled[: int(NGRAM_WORDS / study.typical_length)]
        self.fingerprint = digest(split.sha256, study.read().sha256, study.signature(self._bank.rows))

    @property
    def sizes(self) -> tuple[int, float, int]:
        """The codes, the n-gram model's share, and the rows that it was fitted to."""
        return len(self._bank.rows), self._ngram_share, len(self._training) if self._ngram_share else 0

    @property
    def warnings(self) -> list[str]:
        if not self._ngram_share or len(self._training) * self._study.typical_length >= FEW_NGRAM_WORDS:
            return []
        return [
            f"The baseline was fitted to only {len(self._training):,} rows, which widens the gains' intervals. "
            "Add --train FILE, or give --baseline."
        ]

    def marginal(self, rows: Sequence[Row], documents: Documents, own_losses: Tensor) -> Marginal:
        weights = self._code_weights(rows, documents)
        found, far = (totals.cpu() for totals in log_prefixes(weights, STRATA))
        losses = -found.diff(dim=-1)
        if self._ngram_share:
            both = self._both(rows, weights)
            losses = _interpolated(both, self._ngram_share)
            lower = _interpolated(torch.stack([(-far.diff(dim=-1)).clamp(min=0), both[1]]), self._ngram_share)
            far = -functional.pad(lower.cumsum(-1), (1, 0))
        far = with_own_code(far, own_losses, torch.tensor(len(self._bank.rows)))
        return Marginal(losses, -far.diff(dim=-1), effective_by_document(weights, documents))

    def _code_weights(self, rows: Sequence[Row], documents: Documents) -> Tensor:
        """`prefix_weights` of other texts' codes. Near codes explain a text best and are few, so the bank is
        ranked by nearness and cut into strata of growing size, which each get as many draws."""
        each = rounds_of(self._study.effort.gain_samples, STRATA)
        others = len(self._bank.rows) - self._bank.same_text(rows).sum(1)
        ends = torch.from_numpy(np.geomspace(np.minimum(each, others / STRATA), others, STRATA, axis=1))
        sizes = ends.diff(dim=1, prepend=torch.zeros(len(rows), 1))[..., None]  # [rows, strata, 1]
        draws = noise.uniform(noise.streams(rows, self._study.settings.seed, "codes"), STRATA * each)
        ranks = ends[..., None] - sizes * (torch.arange(each) + draws.view(-1, STRATA, each)) / each
        chosen = self._bank.nearest(rows, len(self._bank.rows)).gather(1, ranks.long().flatten(1))
        losses = self._bank.losses_with(chosen, documents)
        return prefix_weights(losses, sizes.log().to(losses.device).expand_as(ranks).flatten(1))

    def _both(self, rows: Sequence[Row], weights: Tensor) -> Tensor:
        """[2, rows, steps]: the losses under the other codes, and under the n-gram model."""
        counted = [
            self._ngrams[int(text) % len(self._ngrams)].losses([self._study.target(row).ids])[0]
            for row, text in zip(rows, text_ids(rows), strict=True)
        ]
        ngram = pad_sequence([torch.from_numpy(losses) for losses in counted], batch_first=True)
        return torch.stack([-weights.logsumexp(1).diff(dim=-1).cpu(), ngram])

    @cached_property
    def _ngrams(self) -> list[KneserNey]:
        """One model, or where the evaluated rows must teach it, one that has not seen each fold."""
        ids = self._training_ids()
        size = self._study.model.token_space.size
        if self._has_training:
            return [KneserNey(ids, size)]
        folds = text_ids(self._training) % FOLDS
        return [KneserNey([ids[at] for at in np.flatnonzero(folds != fold)], size) for fold in range(FOLDS)]

    def _training_ids(self) -> list[Sequence[int]]:
        study = self._study
        if study.shortcuts is None or study.info.paraphraser:
            return [study.target(row).ids for row in self._training]
        return [*study.shortcuts.token_ids([row.text for row in self._training])]

    @cached_property
    def _ngram_share(self) -> float:
        """0 where the codes suffice, else the share that predicts a few rows best."""
        study = self._study
        pilot = study.read().shuffled[: study.effort.pilot_rows]

        def compute() -> cache.Arrays:
            documents = study.documents(pilot)
            weights = self._code_weights(pilot, documents)
            if effective_by_document(weights, documents).mean() >= MIN_EFFECTIVE_SAMPLES:
                return {"share": np.zeros(())}
            both = self._both(pilot, weights)
            best = minimize_scalar(lambda share: float(_interpolated(both, share).sum()), bounds=(0.01, 0.99))
            return {"share": np.round(best.x, 2)}

        key = ("n-gram share", self.fingerprint, study.effort.gain_samples, study.use)
        return float(study.cached(key, compute)["share"])


def fitted_baseline(study: Study) -> FittedBaseline:
    return study.shared("fitted baseline", lambda: FittedBaseline(study))


def _interpolated(losses: Tensor, share: float) -> Tensor:
    return -(torch.tensor([1 - share, share]).log()[:, None, None] - losses).logsumexp(0)
