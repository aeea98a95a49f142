"""Weighted logistic regression and linear SVMs, for many weightings and penalties at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from shortcutbench.linear.lbfgs import minimize
from shortcutbench.linear.moments import Moments, chunks, principal_axes

MAX_UNKNOWNS = 2**21
"""Of the fits that are solved together. The optimiser holds about thirty numbers for each."""
AXES = 128
"""The principal components that precondition the fits. The others count as equal."""
CURVATURE = 0.05
"""A typical second derivative of the loss in a logit, near a solution."""
IMPOSSIBLE = -1e4
"""The bias of a class that has no weight, whose true optimum is minus infinity."""

Loss = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]
"""From logits of shape (fits, classes, examples) and labels, to each fit's loss on each example
and its gradient in the logits. A single logit stands for two classes, and is overwritten."""


@torch.no_grad()
def solve_linear(
    features: Tensor,
    labels: Tensor,
    classes: int,
    weights: Tensor,
    penalties: Sequence[float] | Tensor,
    *,
    l1: bool = False,
    hinge: bool = False,
    margins: Tensor | None = None,
) -> Tensor:
    """Heads of shape (weightings, penalties, classes, width + 1), with the bias last.

    For each row w of `weights` and each penalty, the head minimises the sum of w times the
    cross-entropy, plus penalty * |W|^2 / 2, or with `l1` penalty * |W|_1. The bias is free. As in
    scikit-learn, whose C is 1 / penalty, two classes share one row of W, of which each gets half.
    `hinge` gives two classes the squared hinge loss instead, which makes the head a linear SVM.
    `margins` holds what the loss takes off each example's logit for its own class.

    It runs on the features' device, reads them in chunks, and copies none of them.
    """
    if hinge and classes != 2:
        raise ValueError(f"the hinge loss is for two classes, not {classes}")
    loss = _squared_hinge if hinge else cross_entropy
    weights, pooled = weights.to(features), weights.sum(0).to(features)
    mean = pooled @ features / pooled.sum()
    spectrum = Spectrum.flat(features, pooled) if l1 else Spectrum.of(features, mean, pooled)
    totals, path = weights.sum(1), torch.as_tensor(penalties).to(features)
    logits, width = 1 if classes == 2 else classes, features.shape[1]
    fits = torch.arange(len(weights) * len(path), device=features.device)
    solved = []
    for batch in fits.split(max(1, MAX_UNKNOWNS // (logits * (width + 1)))):
        weighting = batch // len(path)
        relative = path[batch % len(path)] / totals[weighting]
        data = (features, labels, mean, spectrum, weights, totals)
        solved.append(Fits(*data, weighting, relative, classes, loss, l1, margins).solve())
    return torch.cat(solved).unflatten(0, (len(weights), len(path)))


def head_logits(heads: Tensor, features: Tensor) -> Tensor:
    """From heads of shape (..., classes, width + 1), logits of shape (..., classes, examples)."""
    flat = heads.flatten(0, -2)
    return torch.addmm(flat[:, -1:], flat[:, :-1], features.T).unflatten(0, heads.shape[:-1])


@dataclass(frozen=True)
class Spectrum:
    """The covariance, as its leading components and one variance for all the others."""

    variances: Tensor
    axes: Tensor
    rest: Tensor

    @classmethod
    def of(cls, features: Tensor, mean: Tensor, weights: Tensor) -> Self:
        variances, axes = principal_axes(features, mean, AXES, weights)
        return cls(variances, axes, variances[-1] / 2)

    @classmethod
    def flat(cls, features: Tensor, weights: Tensor) -> Self:
        """For an L1 term, whose zeros a step along other axes than the columns would spoil."""
        rest = Moments.of(features, weights).scale.square().mean()
        return cls(features.new_zeros(0), features.new_zeros(features.shape[1], 0), rest)


@dataclass(frozen=True)
class Fits:
    """Their unknowns act on centred features, and their losses are weighted means."""

    features: Tensor
    labels: Tensor
    mean: Tensor
    spectrum: Spectrum
    weights: Tensor
    totals: Tensor
    weighting: Tensor
    """For each fit, its row of `weights`."""
    penalties: Tensor
    classes: int
    loss: Loss
    is_l1: bool
    margins: Tensor | None = None

    def solve(self, start: Tensor | None = None) -> Tensor:
        """From these unknowns, or else from the best heads that have only biases."""
        start = self._priors() if start is None else start
        l1 = torch.zeros_like(self._as_heads(start))
        l1[..., :-1] = self.penalties[:, None, None]
        l1_term = l1.flatten(1) if self.is_l1 else None
        heads = self.uncentred(minimize(self.objective, start, self.precondition, l1_term))
        return torch.cat([-heads, heads], dim=1) / 2 if self.classes == 2 else heads

    def unknowns(self, heads: Tensor) -> Tensor:
        """Those for which `solve` would return these heads."""
        centred = heads.diff(dim=1) if self.classes == 2 else heads.clone()
        centred[..., -1] += centred[..., :-1] @ self.mean
        return centred.flatten(1)

    def _priors(self) -> Tensor:
        shares = self.weights.new_zeros(len(self.weights), self.classes)
        shares = shares.index_add(1, self.labels, self.weights) / self.totals[:, None]
        biases = shares.log().clamp(min=IMPOSSIBLE)[self.weighting]
        biases = biases.diff() if self.classes == 2 else biases
        start = biases.new_zeros(*biases.shape, len(self.mean) + 1)
        start[..., -1] = biases
        return start.flatten(1)

    def objective(self, unknowns: Tensor, fits: Tensor) -> tuple[Tensor, Tensor]:
        heads, weighting = self.uncentred(unknowns), self.weighting[fits]
        value, gradient = unknowns.new_zeros(len(fits)).double(), torch.zeros_like(heads)
        for rows in chunks(self.features, 4 * heads[..., 0].numel()):
            features, weights = (
                self.features[rows],
                self.weights[:, rows].index_select(0, weighting),
            )
            logits, labels = head_logits(heads, features), self.labels[rows]
            if self.margins is not None:
                shifts = one_hot(labels, self.classes).T * self.margins[rows]
                logits -= shifts.diff(dim=0) if self.classes == 2 else shifts
            losses, slopes = self.loss(logits, labels)
            value += losses.mul_(weights).sum(1)
            slopes *= weights[:, None]
            gradient[..., :-1] += slopes @ features
            gradient[..., -1] += slopes.sum(2)
        value /= self.totals[weighting]
        gradient /= self.totals[weighting, None, None]
        gradient[..., :-1] -= gradient[..., -1:] * self.mean
        if not self.is_l1:
            pull = self.penalties[fits, None, None] * heads[..., :-1]
            value += (pull * heads[..., :-1]).sum((1, 2)) / 2
            gradient[..., :-1] += pull
        return value, gradient.flatten(1)

    def precondition(self, vectors: Tensor, fits: Tensor) -> Tensor:
        spectrum, vectors = self.spectrum, self._as_heads(vectors)
        ridge = 0 if self.is_l1 else self.penalties[fits, None, None]
        leading, rest = (1 / (CURVATURE * v + ridge) for v in (spectrum.variances, spectrum.rest))
        along = vectors[..., :-1] @ spectrum.axes
        weights = vectors[..., :-1] * rest + (along * (leading - rest)) @ spectrum.axes.T
        return torch.cat([weights, vectors[..., -1:] / CURVATURE], dim=2).flatten(1)

    def _as_heads(self, unknowns: Tensor) -> Tensor:
        return unknowns.unflatten(1, (-1, len(self.mean) + 1))

    def uncentred(self, unknowns: Tensor) -> Tensor:
        heads = self._as_heads(unknowns).clone()
        heads[..., -1] -= heads[..., :-1] @ self.mean
        return heads


def cross_entropy(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    if logits.shape[1] == 1:
        signs = (1 - 2 * labels).to(logits)
        against = logits.mul_(signs)
        wrong = against.sigmoid()
        # This is softplus, from the sigmoid that the gradient needs anyway.
        losses = against.relu_().sub_((1 - wrong).clamp_(min=wrong).log_())
        return losses[:, 0], wrong.mul_(signs)
    own = labels.expand(len(logits), 1, -1)
    logs = logits.log_softmax(1)
    of_label = logs.gather(1, own)
    return -of_label[:, 0], logs.exp_().scatter_(1, own, of_label.expm1())


def _squared_hinge(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    signs = (1 - 2 * labels).to(logits)
    shortfalls = logits.mul_(signs).add_(1).relu_()
    return shortfalls[:, 0].square(), 2 * signs * shortfalls
