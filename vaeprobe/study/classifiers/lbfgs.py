"""L-BFGS over a batch of independent convex problems. No library optimiser keeps their histories apart."""

from collections.abc import Callable

import torch
from torch import Tensor

# Points [live, size] and which problems they belong to give values [live] and gradients [live, size].
Objective = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]

HISTORY = 6
MAX_ITERATIONS = 200
SUFFICIENT_DECREASE = 1e-4
MAX_HALVINGS = 30


def minimise(objective: Objective, start: Tensor, inverse_curvature: Tensor, tolerance: float) -> Tensor:
    """`inverse_curvature` [problems, size] is a guess at the diagonal of each inverse Hessian.

    A problem is solved when no entry of its gradient exceeds `tolerance`.
    """
    solution = start.clone()
    live = torch.arange(len(start))
    point, scale = start, inverse_curvature
    value, gradient = objective(point, live)
    history: list[tuple[Tensor, Tensor]] = []  # steps, and the changes of gradient that they brought
    for _ in range(MAX_ITERATIONS):
        going = gradient.abs().amax(1) > tolerance
        if not going.any():
            break
        if not going.all():
            live, point, value, gradient, scale = (
                item[going] for item in (live, point, value, gradient, scale)
            )
            history = [(step[going], change[going]) for step, change in history]

        step = _direction(gradient, history, scale)
        new_value, new_gradient = objective(point + step, live)
        for _ in range(MAX_HALVINGS):
            short = ~(new_value <= value + SUFFICIENT_DECREASE * _dot(step, gradient)[:, 0])
            if not short.any():
                break
            step[short] /= 2
            new_value[short], new_gradient[short] = objective(point[short] + step[short], live[short])
        history = [*history[1 - HISTORY :], (step, new_gradient - gradient)]
        point, value, gradient = point + step, new_value, new_gradient
        solution[live] = point
    return solution


def _direction(gradient: Tensor, history: list[tuple[Tensor, Tensor]], scale: Tensor) -> Tensor:
    """The two-loop recursion (Nocedal & Wright, algorithm 7.4)."""
    direction, undone = -gradient, []
    for step, change in reversed(history):
        curvature = _dot(step, change).clamp(min=1e-300)
        amount = _dot(step, direction) / curvature
        direction = direction - amount * change
        undone.append((step, change, curvature, amount))
    direction = direction * scale
    if undone:
        _, change, curvature, _ = undone[0]
        direction = direction * curvature / _dot(change, change * scale).clamp(min=1e-300)
    for step, change, curvature, amount in reversed(undone):
        direction = direction + (amount - _dot(change, direction) / curvature) * step
    return direction


def _dot(left: Tensor, right: Tensor) -> Tensor:
    return (left * right).sum(1, keepdim=True)
