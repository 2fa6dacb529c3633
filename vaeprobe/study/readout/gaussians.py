"""Classes as Gaussians. Their closed forms find sharp codes that gradient descent would take long to reach.

Targets may be soft and may be missing, which scikit-learn cannot take.
"""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

RIDGE = 1e-4
VARIANCE_PRIOR_ROWS = 2


def log_frequencies(shares: csr_array) -> Tensor:
    counts = torch.from_numpy(np.asarray(shares.sum(0))) + 0.1
    return (counts / counts.sum()).log().float()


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
