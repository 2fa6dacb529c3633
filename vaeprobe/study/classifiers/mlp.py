"""A one-hidden-layer classifier with early stopping, for the regime that uses every label."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from vaeprobe.results.statistics import macro_f1
from vaeprobe.study.classifiers.logistic import standardise

HIDDEN = 128
BATCH_SIZE = 256
LEARNING_RATE = 0.003
STEPS_PER_CHECK = 100
MAX_CHECKS = 100
PATIENCE = 5

Labelled = tuple[Tensor, NDArray[np.int64]]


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

    optimiser = torch.optim.Adam([weight.requires_grad_() for weight in weights], LEARNING_RATE, fused=True)
    steps = min(STEPS_PER_CHECK, 2 * math.ceil(len(inputs) / BATCH_SIZE) + 8)  # few rows overfit in few steps
    best, best_loss, waited = weights, math.inf, 0
    for _ in range(MAX_CHECKS):
        for batch in torch.randint(len(inputs), (steps, BATCH_SIZE), generator=random):
            optimiser.zero_grad()
            with torch.enable_grad():
                functional.cross_entropy(logits(inputs[batch], weights), targets[batch]).backward()
            optimiser.step()
        current = [weight.detach().clone() for weight in weights]
        loss = float(functional.cross_entropy(logits(valid_inputs, current), valid_targets))
        if loss < best_loss:
            best, best_loss, waited = current, loss, 0
        elif (waited := waited + 1) == PATIENCE:
            break
    valid_predictions, predictions = (
        logits(part, best).argmax(1).numpy() for part in (valid_inputs, test_inputs)
    )
    return macro_f1(valid[1], [valid_predictions]).value, predictions
