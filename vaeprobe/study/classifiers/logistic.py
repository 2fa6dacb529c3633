"""Many L2-regularised logistic regressions on one feature matrix, solved together.

The objective is scikit-learn's: C · Σ cross-entropy + ½‖w‖², with a free intercept, one weight vector for two
classes and one per class otherwise. Model selection needs hundreds of such fits, each too small to be fast alone.
"""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from vaeprobe.study.classifiers.lbfgs import minimise

C_GRID = (0.01, 0.1, 1.0, 10.0, 100.0)
FOLDS = 5
REPEATS = 10
SINGLE_REPEAT_FROM = 1000  # labels a class
MAX_LOGITS = 2**21
TOLERANCE = 1e-4  # scikit-learn's
# With few rows one held-out prediction can decide C, and a loose fit would leave that to rounding.
TOLERANCE_PER_ROW = 1e-8


@dataclass(frozen=True)
class Selected:
    c: float
    validation_f1: float
    predictions: NDArray[np.int64]


def select_and_predict(features: Tensor, labels: NDArray[np.int64], test: Tensor, seed: int) -> Selected:
    """Choose C by repeated stratified K-fold on these rows alone, refit on all of them, and label `test`."""
    inputs, test_inputs = _prepare(features, test)
    classes, targets = int(labels.max()) + 1, torch.from_numpy(labels)
    held_out = stratified_folds(labels, seed)  # [folds, rows]
    grid = torch.tensor(C_GRID, dtype=torch.float64)
    final = fit(inputs, targets, grid[:, None].expand(-1, len(labels)), None)

    masks = held_out.repeat(len(grid), 1)
    row_weights = grid.repeat_interleave(len(held_out))[:, None] * ~masks
    starts = final.repeat_interleave(len(held_out), dim=0)  # each fold's answer is near the full one
    scores = []
    for part in torch.arange(len(masks)).split(max(1, MAX_LOGITS // (len(labels) * classes))):
        weights = fit(inputs, targets, row_weights[part], starts[part])
        scores.append(_macro_f1(targets, predict(weights, inputs), masks[part], classes))
    means = torch.cat(scores).view(len(grid), -1).mean(1)
    best = int((means >= means.max() - 1e-12).nonzero()[0])  # a tie goes to the strongest penalty
    return Selected(C_GRID[best], float(means[best]), predict(final[best : best + 1], test_inputs)[0].numpy())


def stratified_folds(labels: NDArray[np.int64], seed: int) -> Tensor:
    """Masks [repeats × folds, rows] of the held-out rows."""
    smallest = int(np.bincount(labels).min())
    folds = min(FOLDS, smallest)
    random = np.random.RandomState(seed % 2**32)  # the one generator whose output NumPy never changes
    masks = []
    for _ in range(1 if smallest >= SINGLE_REPEAT_FROM else REPEATS):
        fold = np.empty(len(labels), dtype=np.int64)
        fold[np.lexsort((random.random_sample(len(labels)), labels))] = np.arange(len(labels)) % folds
        masks.append(fold == np.arange(folds)[:, None])
    return torch.from_numpy(np.concatenate(masks))


def fit(inputs: Tensor, targets: Tensor, row_weights: Tensor, start: Tensor | None) -> Tensor:
    """inputs [rows, size] end in a column of ones; row_weights [fits, rows] are C, or 0 for a row left out.

    Returns weights [fits, outputs, size].
    """
    classes = int(targets.max()) + 1
    outputs, size = 1 if classes == 2 else classes, inputs.shape[1]
    truth = functional.one_hot(targets, classes).T[-outputs:].double()  # [outputs, rows]
    penalised = functional.pad(inputs.new_ones(size - 1), (0, 1))
    totals = row_weights.sum(1, keepdim=True)
    shares, penalties = row_weights / totals, penalised / totals  # per row, so one tolerance suits all

    def objective(flat: Tensor, fits: Tensor) -> tuple[Tensor, Tensor]:
        weights, share = flat.view(len(fits), outputs, size), shares[fits, None]
        logits = weights @ inputs.T  # [fits, outputs, rows]
        if outputs == 1:
            losses, probabilities = (
                torch.addcmul(functional.softplus(logits), logits, truth, value=-1),
                logits.sigmoid_(),
            )
        else:
            log_probs = logits.log_softmax(1)
            losses, probabilities = -log_probs.gather(1, targets.expand(len(fits), 1, -1)), log_probs.exp_()
        pull = weights * penalties[fits, None]
        value = (losses @ share.mT).flatten() + (pull * weights).sum((1, 2)) / 2
        return value, (probabilities.sub_(truth).mul_(share) @ inputs + pull).flatten(1)

    # Near the Hessian, since the inputs are uncorrelated.
    curvature = inputs.square().mean(0) / (2 * classes) + penalties
    first = inputs.new_zeros(len(shares), outputs * size) if start is None else start.flatten(1)
    tolerance = min(TOLERANCE, TOLERANCE_PER_ROW * len(inputs))
    return minimise(objective, first, (1 / curvature).repeat(1, outputs), tolerance).view(-1, outputs, size)


def predict(weights: Tensor, inputs: Tensor) -> Tensor:
    logits = weights @ inputs.T
    return (logits[:, 0] > 0).long() if weights.shape[1] == 1 else logits.max(1).indices


def standardise(train: Tensor, *others: Tensor) -> list[Tensor]:
    """Scale by the training rows' moments. A feature that is constant there is only centred."""
    spread, centre = torch.std_mean(train, dim=0, correction=0)
    spread = spread.where(spread > 1e-6 * centre.abs(), 1)
    return [(values - centre) / spread for values in (train, *others)]


def _prepare(features: Tensor, test: Tensor) -> tuple[Tensor, Tensor]:
    """Standardise, then rotate onto the principal axes, which changes neither penalty nor predictions."""
    features, test = standardise(features.double(), test.double())
    axes = torch.linalg.svd(features, full_matrices=False).Vh.T
    return functional.pad(features @ axes, (0, 1), value=1), functional.pad(test @ axes, (0, 1), value=1)


def _macro_f1(targets: Tensor, predictions: Tensor, masks: Tensor, classes: int) -> Tensor:
    def count(labels: Tensor, counted: Tensor) -> Tensor:
        return torch.zeros(len(masks), classes, dtype=torch.float64).scatter_add_(1, labels, counted.double())

    truth = targets.expand_as(predictions)
    right = count(truth, masks & (predictions == truth))
    return (2 * right / (count(truth, masks) + count(predictions, masks))).nanmean(1)
