"""A one-hidden-layer classifier with early stopping, for the regime that uses every label."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional
from torch.optim.adam import adam

from vaeprobe.engine.threads import one_thread
from vaeprobe.results.statistics import macro_f1
from vaeprobe.study.classifiers.logistic import standardise

HIDDEN = 128
BATCH_SIZE = 256
LEARNING_RATE = 0.003
STEPS_PER_CHECK = 100
MAX_CHECKS = 100
PATIENCE = 5

# For the function: the optimiser's class imports torch's compiler, which takes longer than a fit.
_ADAM: dict[str, Any] = {"lr": LEARNING_RATE, "beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0.0}
_ADAM |= {"fused": True, "amsgrad": False, "maximize": False}

Labelled = tuple[Tensor, NDArray[np.int64]]


@one_thread()
def train_and_predict(
    train: Labelled, valid: Labelled, test: Tensor, seed: int
) -> tuple[float, NDArray[np.int64]]:
    """The validation F1 and the test predictions, at the lowest validation loss."""
    inputs, valid_inputs, test_inputs = standardise(train[0], valid[0], test)
    targets, valid_targets = torch.from_numpy(train[1]), torch.from_numpy(valid[1])
    random = torch.Generator().manual_seed(seed)  # never the global generator, which may be a training run's
    classes = int(max(targets.max(), valid_targets.max())) + 1
    weights = []
    for size, fan_in in ((HIDDEN, inputs.shape[1]), (classes, HIDDEN)):
        weights += [torch.randn(size, fan_in, generator=random) / math.sqrt(fan_in), torch.zeros(size)]

    def logits(features: Tensor, layers: list[Tensor]) -> Tensor:
        return functional.linear(functional.linear(features, *layers[:2]).relu(), *layers[2:])

    moments = [[torch.zeros_like(weight) for weight in weights] for _ in range(2)]
    counts = [torch.zeros(()) for _ in weights]
    steps = min(STEPS_PER_CHECK, 2 * math.ceil(len(inputs) / BATCH_SIZE) + 8)  # few rows overfit in few steps
    best, best_loss, waited = weights, math.inf, 0
    for _ in range(MAX_CHECKS):
        for batch in torch.randint(len(inputs), (steps, BATCH_SIZE), generator=random):
            gradients = _gradients(weights, inputs[batch], targets[batch])
            adam(weights, gradients, moments[0], moments[1], [], counts, **_ADAM)
        current = [weight.clone() for weight in weights]
        loss = float(functional.cross_entropy(logits(valid_inputs, current), valid_targets))
        if loss < best_loss:
            best, best_loss, waited = current, loss, 0
        elif (waited := waited + 1) == PATIENCE:
            break
    valid_predictions, predictions = (
        logits(part, best).argmax(1).numpy() for part in (valid_inputs, test_inputs)
    )
    return macro_f1(valid[1], [valid_predictions]).value, predictions


def _gradients(layers: list[Tensor], inputs: Tensor, targets: Tensor) -> list[Tensor]:
    """Of the mean cross-entropy. At this size, autograd's bookkeeping takes longer than the arithmetic."""
    hidden = functional.linear(inputs, *layers[:2]).relu_()
    errors = functional.linear(hidden, *layers[2:]).T.softmax(0)  # [classes, rows]
    errors[targets, torch.arange(len(targets))] -= 1
    errors /= len(targets)
    back = (errors.T @ layers[2]).mul_(hidden.sign())
    return [back.T @ inputs, back.sum(0), errors @ hidden, errors.sum(1)]
