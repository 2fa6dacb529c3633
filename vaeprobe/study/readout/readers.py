"""Three classifiers that fail in different ways. Each returns logits for the rows after the training rows.

Two Gaussian ones have closed forms, so they find sharp codes that gradient descent would take long to reach;
the network finds what is not linear. Targets may be soft and may be missing, which scikit-learn cannot take.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from scipy.sparse import csr_array, hstack
from torch import Tensor
from torch.nn import functional

RIDGE = 1e-4
VARIANCE_PRIOR_ROWS = 2
HIDDEN = 128
BATCH_SIZE = 192
LEARNING_RATE = 0.008
CHECKS = 8
STEPS_PER_CHECK = 100
PATIENCE = 2
MIN_PROGRESS = 0.003  # nats


def log_frequencies(shares: csr_array) -> Tensor:
    counts = torch.from_numpy(np.asarray(shares.sum(0))) + 0.1
    return (counts / counts.sum()).log().float()


def dense(shares: csr_array) -> Tensor:
    return torch.from_numpy(shares.toarray())


def gaussian_logits(train: Tensor, shares: csr_array, rest: Tensor) -> list[Tensor]:
    """Classes as Gaussians with one shared covariance, and as Gaussians with diagonal ones of their own."""
    present = np.flatnonzero(np.diff(shares.indptr))
    train, shares = train[present], shares[present]
    centre = train.mean(0)
    train, rest = train - centre, rest - centre
    rows, size = train.shape

    def summed(values: Tensor) -> Tensor:
        return torch.from_numpy(shares.T @ values.numpy()).double()  # [classes, size]

    mass = summed(torch.ones(rows, 1)).clamp(min=1e-6)
    means = summed(train) / mass
    within = ((train.T @ train).double() - (mass * means).T @ means) / rows
    within.diagonal().add_(RIDGE + within.diagonal().clamp(min=0) * size / rows)
    directions = torch.linalg.solve(within, means.T).T
    distances = (directions * means).sum(1, keepdim=True)
    # James and Stein: in many dimensions, a rare class's mean is mostly noise.
    noise = size * torch.from_numpy(shares.power(2).sum(0))[:, None] / mass.square()
    kept = (1 - noise / distances.clamp(min=1e-12)).clamp(min=0)
    shared = rest @ (kept * directions).T.float() - (kept.square() * distances).T.float() / 2

    scatter = (summed(train.square()) - mass * means.square()).clamp(min=0)
    variances = (scatter + VARIANCE_PRIOR_ROWS * within.diagonal()) / (mass + VARIANCE_PRIOR_ROWS)
    wide = rest.double()
    squares = wide.square() @ (1 / variances).T - 2 * wide @ (means / variances).T
    diagonal = -(squares + (means.square() / variances + variances.log()).sum(1)) / 2
    return [logits + log_frequencies(shares) for logits in (shared, diagonal.float())]


def network_logits(
    train: Tensor, targets: Sequence[csr_array], rest: Tensor, valid: Sequence[csr_array], seed: int
) -> list[Tensor]:
    """One network with a head per target. Each head is kept as it was at its lowest validation loss."""
    random = torch.Generator().manual_seed(seed)  # never the global generator, which may be a training run's
    sizes = [shares.shape[1] for shares in targets]
    weights = []
    for fan_in, size in pairwise((train.shape[1], HIDDEN, HIDDEN)):
        weights += [torch.randn(size, fan_in, generator=random) / math.sqrt(fan_in), torch.zeros(size)]
    weights += [torch.zeros(sum(sizes), HIDDEN), torch.cat([log_frequencies(shares) for shares in targets])]

    def heads(features: Tensor) -> Sequence[Tensor]:
        hidden = functional.linear(functional.linear(features, *weights[:2]).relu(), *weights[2:4]).relu()
        return torch.split(functional.linear(hidden, *weights[4:]), sizes, 1)

    def losses(features: Tensor, truth: Tensor) -> Tensor:
        pairs = zip(heads(features), truth.split(sizes, 1), strict=True)
        return -torch.stack([(logits.log_softmax(1) * shares).sum() for logits, shares in pairs]) / len(truth)

    truth, valid_truth = hstack(targets, format="csr"), dense(hstack(valid, format="csr"))
    best, best_losses = list(heads(rest)), losses(rest[: len(valid_truth)], valid_truth)
    optimiser = torch.optim.Adam([weight.requires_grad_() for weight in weights], fused=True)
    steps, waited = min(STEPS_PER_CHECK, 2 * len(train) // BATCH_SIZE + 8), 0  # few rows overfit in few steps
    for check in range(CHECKS):
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * (1 - check / CHECKS)
        for batch in torch.randint(len(train), (steps, BATCH_SIZE), generator=random):
            optimiser.zero_grad()
            with torch.enable_grad():
                losses(train[batch], dense(truth[batch.numpy()])).sum().backward()
            optimiser.step()
        with torch.no_grad():
            progress = best_losses - losses(rest[: len(valid_truth)], valid_truth)
            best = [
                new if gain > 0 else old for new, old, gain in zip(heads(rest), best, progress, strict=True)
            ]
        best_losses -= progress.clamp(min=0)
        waited = 0 if progress.max() > MIN_PROGRESS else waited + 1
        if waited == PATIENCE:
            break
    return best
