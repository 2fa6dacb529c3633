"""How many nats a classifier of z saves over the classes' frequencies: a lower bound on mutual information
(Barber & Agakov 2003), up to the small error in those frequencies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from vaeprobe.results.statistics import Floats
from vaeprobe.study.classifiers.logistic import standardise
from vaeprobe.study.readout.readers import dense, gaussian_logits, log_frequencies, network_logits
from vaeprobe.study.readout.targets import Target

MAX_FEATURES = 1024
MAX_VALIDATION_ROWS = 2000
LEAST_LOG_PROBABILITY = -20.0  # so that one classifier's blunder cannot outvote the others
DOUBT = 1e-3  # the share of the frequencies in every answer, which bounds a row's loss
MAX_WEIGHT = 10.0


@dataclass(frozen=True)
class Readout:
    """One value per evaluated row, 0 where the row lacks the target."""

    nats: Floats
    ceiling: Floats  # what a perfect classifier would save
    accuracy: Floats


def read_out(
    features: Tensor, targets: Mapping[str, Target], training: int, seed: int, hint: Tensor | None = None
) -> dict[str, Readout]:
    """Learn from the first `training` rows and score the others. `hint` is a further classifier's logits."""
    fit = training - min(training // 5, MAX_VALIDATION_ROWS)
    train, rest = prepared(features, fit)
    learnt, valid = (
        [target.shares[part] for target in targets.values()] for part in (slice(fit), slice(fit, training))
    )
    results = {}
    networks = network_logits(train, learnt, rest, valid, seed)
    for (name, target), shares, network in zip(targets.items(), learnt, networks, strict=True):
        opinions = [network, *gaussian_logits(train, shares, rest), *([] if hint is None else [hint[fit:]])]
        frequencies = log_frequencies(target.shares[:training])
        answers = pooled(opinions, frequencies, dense(target.shares[fit:training]))
        results[name] = _scored(answers, frequencies, target.of_rows(slice(training, None)))
    return results


def prepared(features: Tensor, fit: int) -> tuple[Tensor, Tensor]:
    scaled = standardise(features[:fit].double(), features.double())[1].float()
    if scaled.shape[1] > MAX_FEATURES:  # a projection can only lose information, so the bound holds
        axes = torch.randn(scaled.shape[1], MAX_FEATURES, generator=torch.Generator().manual_seed(0))
        scaled = scaled @ axes / scaled.shape[1] ** 0.5
    return scaled[:fit], scaled[fit:]


def pooled(opinions: Sequence[Tensor], frequencies: Tensor, valid: Tensor) -> Tensor:
    """Log-probabilities of the evaluated rows. Each opinion gets the weight that suits the validation rows,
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


def _scored(answers: Tensor, frequencies: Tensor, target: Target) -> Readout:
    """Accuracy allows as many guesses as the row has classes: one, except for a bag."""
    truth = dense(target.shares).double()
    named = answers.shape[1] - target.has_other
    guesses = (truth > 0).sum(1, keepdim=True)
    right = truth.gather(1, answers[:, :named].argsort(dim=1, descending=True, stable=True)) > 0
    hits = (right & (torch.arange(named) < guesses)).sum(1, dtype=torch.float64)
    return Readout(
        (truth * (answers - frequencies)).sum(1).numpy(),
        (torch.xlogy(truth, truth) - truth * frequencies).sum(1).numpy(),
        (hits / guesses[:, 0].clamp(min=1)).numpy(),
    )
