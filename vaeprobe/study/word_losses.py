"""Each word's loss with the latent, and under a baseline that lacks it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from vaeprobe.corpus import Row
from vaeprobe.engine.importance import (
    Documents,
    Marginal,
    expected_losses,
    own_marginal,
    rounds_of,
)
from vaeprobe.engine.scoring import by_word, score
from vaeprobe.protocols import info_of
from vaeprobe.protocols.distributions import Distribution
from vaeprobe.results import statistics
from vaeprobe.results.methods import MARGINAL_SAMPLES, BaselineKind
from vaeprobe.results.statistics import Estimate, Floats
from vaeprobe.study import Study
from vaeprobe.study.fitted_baseline import STRATA, fitted_baseline
from vaeprobe.study.prefix_codes import prefix_codes
from vaeprobe.utils import cache

POSTERIOR_SAMPLES = 4
SAMPLES_A_PROPOSAL = 12


@dataclass(frozen=True)
class WordLosses:
    """Per row, n + 1 values: the words, then the end token."""

    loss: list[Floats]
    baseline: list[Floats]  # empty when there is no baseline
    far_baseline: list[Floats]  # at the far end of its own error, which every gain's interval takes in
    effective_samples: Floats  # per row, for the own marginal and the fitted baseline

    @cached_property
    def gains(self) -> list[Floats]:
        return [base - loss for base, loss in zip(self.baseline, self.loss, strict=True)]

    @cached_property
    def far(self) -> "WordLosses":
        return replace(self, baseline=self.far_baseline)

    def gain(self, part: Callable[[Floats], float]) -> Estimate:
        """The mean of some part of each row's gains."""
        found, far = (statistics.mean([*map(part, each.gains)]) for each in (self, self.far))
        return found.reaching(far.value)


def word_losses(study: Study, rows: Sequence[Row], baseline: BaselineKind | None) -> WordLosses:
    """A row is scored once in a study."""
    known: dict[int, tuple[Floats, float]] = study.shared(f"word losses {baseline}", dict)
    if missing := [row for row in rows if row.key not in known]:
        arrays = _stored(study, missing, baseline)
        found = np.split(arrays["losses"], arrays["sizes"].cumsum()[:-1], axis=1)
        for row, losses, samples in zip(missing, found, arrays["effective"], strict=True):
            known.setdefault(row.key, (losses, float(samples)))
    each, effective = zip(*(known[row.key] for row in rows), strict=True)
    loss, without, far = ([losses[kind] for losses in each if baseline or not kind] for kind in range(3))
    return WordLosses(loss, without, far, np.array(effective))


def samples_of(study: Study, baseline: BaselineKind | None) -> int:
    """The latents under which each row is scored. By default, more proposals get more samples."""
    if baseline == "fitted":
        return STRATA * rounds_of(study.effort.gain_samples, STRATA)
    if baseline != "self":
        return POSTERIOR_SAMPLES
    count = len(_proposals(study, study.first_posterior))
    least = (
        0
        if study.settings.samples
        else SAMPLES_A_PROPOSAL * count * study.effort.gain_samples // MARGINAL_SAMPLES
    )
    return count * rounds_of(max(study.effort.gain_samples, least), count)


def _proposals(study: Study, posterior: Distribution) -> list[Distribution]:
    assert study.info.prior is not None
    posterior = posterior.double()
    *bridge, last = posterior.bridge(study.info.prior)
    return [*bridge, *prefix_codes(study).proposals(posterior), last]


def _stored(study: Study, rows: Sequence[Row], baseline: BaselineKind | None) -> cache.Arrays:
    other = info_of(study.baseline).fingerprint if baseline == "model" else ""
    other = fitted_baseline(study).fingerprint if baseline == "fitted" else other
    # The own marginal's proposals are fitted to the split.
    other = study.read().sha256 if baseline == "self" else other
    key = ("gains", baseline, other, samples_of(study, baseline), study.use, study.signature(rows))
    compute = partial(_compute, study, rows, baseline)
    return compute() if other is None else study.cached(key, compute)


def _compute(study: Study, rows: Sequence[Row], baseline: BaselineKind | None) -> cache.Arrays:
    samples = POSTERIOR_SAMPLES if study.use == "z" else None
    losses: dict[int, Floats] = {}  # [with z, baseline, far baseline; words + 1]
    effective, held = np.zeros(len(rows)), samples_of(study, baseline)
    for indices, chunk in study.documents(rows).chunks("Scoring each position", held):
        if baseline == "self":
            proposals = _proposals(study, chunk.posterior)
            loss, without = own_marginal(study.model, chunk, proposals, held // len(proposals))
        if baseline != "self" or not samples:
            loss = expected_losses(study.model, chunk, samples)
        if baseline == "fitted":
            without = fitted_baseline(study).marginal([rows[at] for at in indices], chunk, loss)
        elif baseline != "self":
            exact = _under_language_model(study, chunk) if baseline else loss
            without = Marginal(exact, exact, torch.zeros(len(indices)))
        effective[indices] = without.effective_samples.numpy()
        kinds = torch.stack([loss, without.losses, without.far_losses], 1)
        for index, tokens, row in zip(indices, chunk.tokens, kinds, strict=True):
            losses[index] = np.stack([by_word(kind, tokens) for kind in row])
    ordered = [losses[index] for index in range(len(rows))]
    sizes = np.array([each.shape[1] for each in ordered])
    return {"losses": np.concatenate(ordered, 1), "sizes": sizes, "effective": effective}


def _under_language_model(study: Study, chunk: Documents) -> Tensor:
    assert study.baseline is not None
    return score(study.baseline, chunk.tokens, chunk.sources, torch.zeros(len(chunk.tokens), 1, 0))[:, 0]
