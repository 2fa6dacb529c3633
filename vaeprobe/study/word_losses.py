"""Each word's loss with the latent, and under a baseline that lacks it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from vaeprobe.corpus import Row
from vaeprobe.engine.importance import Documents, expected_losses, own_marginal, prefix_weights
from vaeprobe.engine.scoring import by_word, score
from vaeprobe.protocols import info_of
from vaeprobe.results.methods import BaselineKind
from vaeprobe.results.statistics import Floats
from vaeprobe.study import Study
from vaeprobe.study.fitted_baseline import fitted_baseline
from vaeprobe.utils import cache

POSTERIOR_SAMPLES = 4
OTHER_LATENTS = 8


@dataclass(frozen=True)
class WordLosses:
    """Per row, n + 1 values: the words, then the end token."""

    loss: list[Floats]
    baseline: list[Floats]  # empty when there is no baseline
    effective_samples: Floats  # per row, for the own marginal and the fitted baseline

    @cached_property
    def gains(self) -> list[Floats]:
        return [base - loss for base, loss in zip(self.baseline, self.loss, strict=True)]


def word_losses(study: Study, rows: Sequence[Row], baseline: BaselineKind | None) -> WordLosses:
    """A row is scored once in a study."""
    known: dict[int, tuple[Floats, Floats, float]] = study.shared(f"word losses {baseline}", dict)
    if missing := [row for row in rows if row.key not in known]:
        # Such a baseline takes the other rows' latents, so one row cannot be scored alone.
        company = study.read().shuffled[:2] if baseline == "others" and len(missing) == 1 else []
        missing += [row for row in company if row not in missing]
        arrays = _stored(study, missing, baseline)
        cuts = arrays["sizes"].cumsum()[:-1]
        found = np.split(arrays["loss"], cuts), np.split(arrays["baseline"], cuts), arrays["effective"]
        for row, loss, without, samples in zip(missing, *found, strict=True):
            known.setdefault(row.key, (loss, without, float(samples)))
    losses, baselines, effective = zip(*(known[row.key] for row in rows), strict=True)
    return WordLosses(list(losses), list(baselines) if baseline else [], np.array(effective))


def _stored(study: Study, rows: Sequence[Row], baseline: BaselineKind | None) -> cache.Arrays:
    other = info_of(study.baseline).fingerprint if baseline == "model" else ""
    other = fitted_baseline(study).fingerprint if baseline == "fitted" else other
    key = ("word losses", baseline, other, study.marginal_samples, study.use, study.signature(rows))
    compute = partial(_compute, study, rows, baseline)
    return compute() if other is None else study.cached(key, compute)


def _compute(study: Study, rows: Sequence[Row], baseline: BaselineKind | None) -> cache.Arrays:
    documents = study.documents(rows)
    samples = POSTERIOR_SAMPLES if study.use == "z" else None
    losses: dict[int, Floats] = {}
    baselines: dict[int, Floats] = {}
    effective = np.zeros(len(rows))
    held = study.marginal_samples if baseline in ("self", "fitted") else OTHER_LATENTS
    for indices, chunk in documents.chunks("Scoring each position", held):
        if baseline == "self":
            marginal = own_marginal(study.model, chunk, held)
            effective[indices] = marginal.effective_samples.numpy()
            loss = marginal.loss if samples else expected_losses(study.model, chunk, None)
            without = marginal.baseline
        elif baseline == "fitted":
            loss = expected_losses(study.model, chunk, samples)
            without, effective[indices] = fitted_baseline(study).losses([rows[at] for at in indices], chunk)
        else:
            loss = expected_losses(study.model, chunk, samples)
            without = _baseline(study, baseline, chunk, indices, documents) if baseline else loss
        for index, tokens, own, base in zip(indices, chunk.tokens, loss, without, strict=True):
            losses[index], baselines[index] = by_word(own, tokens), by_word(base, tokens)
    order = range(len(rows))
    return {
        "loss": np.concatenate([losses[index] for index in order]),
        "baseline": np.concatenate([baselines[index] for index in order]),
        "sizes": np.array([len(losses[index]) for index in order]),
        "effective": effective,
    }


def _baseline(
    study: Study, baseline: BaselineKind, chunk: Documents, indices: list[int], everything: Documents
) -> Tensor:
    if baseline == "model":
        assert study.baseline is not None
        return score(study.baseline, chunk.tokens, chunk.sources, torch.zeros(len(indices), 1, 0))[:, 0]
    count = len(everything.tokens)
    others = (torch.tensor(indices)[:, None] + torch.arange(1, min(OTHER_LATENTS, count - 1) + 1)) % count
    losses = chunk.score(study.model, everything.posterior.mean[others])
    return -prefix_weights(losses, torch.zeros(others.shape)).logsumexp(1).diff(dim=-1)
