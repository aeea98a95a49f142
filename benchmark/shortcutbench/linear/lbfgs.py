"""L-BFGS for many convex problems at once, so that one pass over the data serves them all.

An L1 term is handled orthant by orthant (Andrew and Gao, ICML 2007).
"""

import logging
from collections.abc import Callable

import torch
from torch import Tensor
from torch.linalg import vecdot

HISTORY = 8
MAX_PASSES = 2000
SUFFICIENT_DECREASE = 1e-4
TOLERANCE = 1e-6
"""A problem is solved once a step promises less than this share of its value, which is a few
times what float32 can tell."""
NEGLIGIBLE = 1e-8

Objective = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]
"""From points and the indices of their problems, to the values and the gradients."""
Preconditioner = Callable[[Tensor, Tensor], Tensor]
"""From vectors and the indices of their problems, to a guess of the inverse Hessian times each."""

logger = logging.getLogger(__name__)


def minimize(
    objective: Objective, start: Tensor, precondition: Preconditioner, l1: Tensor | None = None
) -> Tensor:
    """Each row of `start` is a problem. `l1` has its shape, and weighs the absolute values."""
    solutions, point = start.clone(), start
    active = torch.arange(len(start), device=start.device)

    def evaluate(at: Tensor) -> tuple[Tensor, Tensor]:
        value, gradient = objective(at, active)
        return value if l1 is None else value + vecdot(l1[active], at.abs()), gradient

    value, gradient = evaluate(point)
    length = start.new_ones(len(start), 1)
    history: list[tuple[Tensor, Tensor, Tensor]] = []
    for _ in range(MAX_PASSES):
        slope = gradient if l1 is None else _least_subgradient(point, gradient, l1[active])
        direction = -_inverse_hessian_times(slope, history, precondition, active)
        if l1 is not None:
            direction *= (point != 0) | (direction * slope < 0)
        goes_on = -vecdot(slope, length * direction) > TOLERANCE * value + NEGLIGIBLE
        if not goes_on.all():
            solutions[active] = point
            if not len(kept := goes_on.nonzero()[:, 0]):
                return solutions
            state = (active, point, value, gradient, length, slope, direction)
            active, point, value, gradient, length, slope, direction = (s[kept] for s in state)
            history = [(step[kept], change[kept], rho[kept]) for step, change, rho in history]

        tried = point + length * direction
        if l1 is not None:
            tried *= (tried * point >= 0) | (l1[active] == 0)
        new_value, new_gradient = evaluate(tried)
        step, change = tried - point, new_gradient - gradient
        # A step that went too far has still measured the curvature, which mends the next one.
        curvature = vecdot(step, change)[:, None]
        history = [*history[1 - HISTORY :], (step, change, (1 / curvature).where(curvature > 0, 0))]
        is_better = new_value < value + SUFFICIENT_DECREASE * vecdot(slope, step).clamp(max=0)
        value, taken = new_value.where(is_better, value), is_better[:, None]
        point, gradient = tried.where(taken, point), new_gradient.where(taken, gradient)
        length = (length / 2).where(~taken, 1)
    logger.warning("%d fits stopped short of their optimum. Raise the penalty.", len(active))
    solutions[active] = point
    return solutions


def _inverse_hessian_times(
    vector: Tensor,
    history: list[tuple[Tensor, Tensor, Tensor]],
    precondition: Preconditioner,
    problems: Tensor,
) -> Tensor:
    """The two-loop recursion (Nocedal and Wright, 2006, algorithm 7.4)."""
    shares = []
    for step, change, rho in reversed(history):
        shares.append(rho * vecdot(step, vector)[:, None])
        vector = vector.addcmul(shares[-1], change, value=-1)
    vector = precondition(vector, problems)
    if history:
        _, change, rho = history[-1]
        overshoot = rho * vecdot(change, precondition(change, problems))[:, None]
        vector /= overshoot.where(overshoot > 0, 1)
    for (step, change, rho), share in zip(history, reversed(shares), strict=True):
        vector.addcmul_(share - rho * vecdot(change, vector)[:, None], step)
    return vector


def _least_subgradient(point: Tensor, gradient: Tensor, l1: Tensor) -> Tensor:
    return (gradient + l1 * point.sign()).where(point != 0, gradient - gradient.clamp(-l1, l1))
