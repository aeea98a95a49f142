"""How a solved head's loss on other examples depends on the weights of its own."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from shortcutbench.linear.regression import Fits, Spectrum, cross_entropy, head_logits

TOLERANCE = 1e-3
"""Conjugate gradients stop once the residual has shrunk to this share."""
MAX_PASSES = 200
BIAS_DAMPING = 1e-5
"""The Hessian is singular in the sum of the biases, and in the bias of an absent class."""


class InfluenceSolver:
    """The problem of `solve_linear`, for one penalty and weights that keep changing.

    Heads have the shape (classes, width + 1), with the bias last. Weights add up to 1.
    """

    def __init__(self, features: Tensor, labels: Tensor, classes: int, penalty: float) -> None:
        mean, even = features.mean(0), features.new_full((1, len(labels)), 1 / len(labels))
        self._only = labels.new_zeros(1)
        data = (features, labels, mean, Spectrum.of(features, mean, even[0]), even, even.sum(1))
        penalties = features.new_tensor([penalty])
        self._fits = Fits(*data, self._only, penalties, classes, cross_entropy, is_l1=False)

    @torch.no_grad()
    def solve(self, weights: Tensor, start: Tensor | None = None) -> Tensor:
        """A `start` near the solution saves passes."""
        fits = replace(self._fits, weights=weights[None])
        return fits.solve(None if start is None else fits.unknowns(start[None]))[0]

    @torch.no_grad()
    def influences(
        self, head: Tensor, weights: Tensor, features: Tensor, labels: Tensor, targets: Tensor
    ) -> Tensor:
        """The gradient, in `weights`, of other examples' cross-entropies weighed by `targets`.

        `head` is the solution for `weights`. They count as shares, so one rises at the cost of all.
        """
        fits, only = self._fits, self._only
        others = replace(fits, features=features, labels=labels, weights=targets[None])
        others = replace(others, penalties=0 * fits.penalties)
        _, gradient = others.objective(fits.unknowns(head[None]), only)
        logits = head_logits(head, fits.features)
        probabilities = logits.softmax(0)
        # Of two classes, the first has no unknowns: its logit stays put.
        free = slice(int(fits.classes == 2), None)

        def logit_changes(vector: Tensor) -> Tensor:
            changes = torch.zeros_like(logits)
            changes[free] = head_logits(fits.uncentred(vector)[0], fits.features)
            return changes

        def hessian_times(vector: Tensor) -> Tensor:
            changes, own = logit_changes(vector), vector.view(-1, head.shape[1])
            slopes = (weights * probabilities * (changes - (probabilities * changes).sum(0)))[free]
            total = slopes.sum(1, keepdim=True)
            pull = slopes @ fits.features - total * fits.mean + fits.penalties * own[:, :-1]
            return torch.cat([pull, total + BIAS_DAMPING * own[:, -1:]], dim=1).view_as(vector)

        direction = _solve(hessian_times, gradient, lambda vector: fits.precondition(vector, only))
        _, slopes = cross_entropy(logits[None], fits.labels)
        helps = (slopes[0] * logit_changes(direction)).sum(0)
        return weights @ helps - helps


def _solve(
    times: Callable[[Tensor], Tensor], target: Tensor, precondition: Callable[[Tensor], Tensor]
) -> Tensor:
    """Preconditioned conjugate gradients (Nocedal and Wright, 2006, algorithm 5.3)."""
    solution, residual = torch.zeros_like(target), target
    direction = precondition(residual)
    size = float((residual * direction).sum())
    enough = TOLERANCE**2 * size
    for _ in range(MAX_PASSES):
        if size <= enough:
            break
        product = times(direction)
        if (curvature := float((direction * product).sum())) <= 0:
            break
        solution = solution.add(direction, alpha=size / curvature)
        residual = residual.sub(product, alpha=size / curvature)
        guess = precondition(residual)
        last, size = size, float((residual * guess).sum())
        direction = guess.add(direction, alpha=size / last)
    return solution
