"""A linear head in which each group has a given weight, and which chooses its own penalty."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from shortcutbench.data.clusters import draw_folds
from shortcutbench.linear.lbfgs import minimize
from shortcutbench.linear.moments import Moments
from shortcutbench.linear.regression import IMPOSSIBLE, cross_entropy, solve_linear

FOLDS = 5
LOGIT_VARIANCES = np.logspace(-1, 3, 9)
"""A penalty is a prior on the head. The path is set by the variance that this gives a logit, so it
suits features of any scale."""
CROSS_VALIDATED_ROWS = 30_000
ENOUGH_HELD_OUT = 500
"""Once every group has had so many examples held out, the other folds are skipped."""
FEWEST_TO_JUDGE = 10
"""A smaller group's loss is too noisy to choose the penalty alone."""
SCALE_PENALTY = 0.01
"""Keeps the scale finite where the held-out classes are separable."""


class Head(NamedTuple):
    parameters: Tensor
    """Of shape (classes, width + 1), with the bias last."""
    penalty: float
    accuracies: Tensor | None
    """Each group's in cross-validation, if there was any. NaN for a group with no example."""


def group_shares(groups: Tensor, balance: float) -> Tensor:
    """Each group's size to the power 1 - balance, as a share: natural at 0, and equal at 1."""
    sizes = groups.bincount().double()
    shares = sizes.pow(1 - balance).where(sizes > 0, 0)
    return shares / shares.sum()


@torch.no_grad()
def fit_head(
    features: Tensor,
    labels: Tensor,
    classes: int,
    groups: Tensor,
    shares: Tensor,
    rng: np.random.Generator,
    clusters: Tensor | None = None,
    penalty: float | None = None,
) -> Head:
    """Minimise the groups' mean cross-entropies, weighed by `shares`, plus penalty * |W|^2 / 2.

    Without a `penalty`, cross-validation chooses one, and then gives the head its scale and biases.
    A head fits a small group better than it will predict it, so its own biases are misplaced.
    """
    shares = (shares / shares.sum()).to(features)
    calibration = accuracies = None
    if penalty is None:
        penalty, calibration, accuracies = _cross_validated(
            features, labels, classes, groups, shares, rng, clusters
        )
    weights = example_weights(groups, shares)
    head = solve_linear(features, labels, classes, weights[None], [penalty])[0, 0]
    return Head(calibration.applied_to(head) if calibration else head, penalty, accuracies)


def example_weights(groups: Tensor, shares: Tensor) -> Tensor:
    return shares[groups] / groups.bincount()[groups]


def penalty_path(features: Tensor, weights: Tensor) -> list[float]:
    """From the strongest to the weakest, for weights that add up to 1."""
    spread = float(Moments.of(features, weights).variance.sum()) or 1.0
    return (spread * float(weights.square().sum()) / LOGIT_VARIANCES).tolist()


class _Calibration(NamedTuple):
    centre: Tensor
    scale: Tensor
    biases: Tensor
    """The logits at `centre`."""

    def applied_to(self, head: Tensor) -> Tensor:
        weights = self.scale * head[:, :-1]
        return torch.cat([weights, (self.biases - weights @ self.centre)[:, None]], dim=1)


def _cross_validated(
    features: Tensor,
    labels: Tensor,
    classes: int,
    groups: Tensor,
    shares: Tensor,
    rng: np.random.Generator,
    clusters: Tensor | None,
) -> tuple[float, _Calibration | None, Tensor | None]:
    """By the worst group's held-out loss if the shares are equal, or else by the weighted loss."""
    if len(labels) > CROSS_VALIDATED_ROWS:
        rows = _sample(groups, shares, rng)
        features, labels, groups = features[rows], labels[rows], groups[rows]
        clusters = None if clusters is None else clusters[rows]
    weights, sizes = example_weights(groups, shares), groups.bincount()
    path, centre = penalty_path(features, weights), weights @ features
    together = None if clusters is None else clusters.cpu().numpy()
    folds = draw_folds(groups.cpu().numpy(), together, FOLDS, rng)
    if not folds.any():
        return path[len(path) // 2], None, None
    needed = math.ceil(FOLDS * ENOUGH_HELD_OUT / int(sizes[sizes > 0].min()))
    held_out = torch.tensor(folds == np.unique(folds)[:needed, None], device=features.device)
    fitted = weights * ~held_out
    heads = solve_linear(features, labels, classes, fitted / fitted.sum(1, keepdim=True), path)

    parts = [own.nonzero()[:, 0] for own in held_out]
    pairs = zip(heads[..., :-1], parts, strict=True)
    scores = torch.cat([own @ (features[rows] - centre).T for own, rows in pairs], dim=2)
    labels, groups = (own[torch.cat(parts)] for own in (labels, groups))
    weights = example_weights(groups, shares)
    scales, biases = _calibrate(scores, labels, weights / weights.sum())
    logits = scales[:, None, None] * scores + biases[..., None]
    losses, _ = cross_entropy(logits, labels)
    sizes = groups.bincount(minlength=len(shares))

    judged = (sizes >= FEWEST_TO_JUDGE).nonzero()[:, 0]
    if len(judged) and len(shares[shares > 0].unique()) == 1:
        by_group = losses.new_zeros(len(path), len(shares)).index_add(1, groups, losses * weights)
        best = int(by_group[:, judged].amax(1).argmin())
    else:
        best = int((losses @ weights).argmin())
    # Where the folds showed no signal, a scale from them would erase the head or turn it round.
    if scales[best] <= 0:
        return path[0], None, None
    right = groups[logits[best].argmax(0) == labels].bincount(minlength=len(shares))
    return path[best], _Calibration(centre, scales[best], biases[best]), right / sizes


def _sample(groups: Tensor, shares: Tensor, rng: np.random.Generator) -> Tensor:
    """Rows in proportion to their weights, with the whole of each small group."""
    wanted = (CROSS_VALIDATED_ROWS * shares).clamp(min=ENOUGH_HELD_OUT)
    draws = torch.tensor(rng.random(len(groups)), device=groups.device)
    return (draws < example_weights(groups, wanted)).nonzero()[:, 0]


def _calibrate(scores: Tensor, labels: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """For scores of shape (heads, classes, examples), the scale and biases with the least loss."""
    spreads = (scores.square().mean(1) @ weights).sqrt().clamp(min=1e-12)
    scores, ridge = scores / spreads[:, None, None], SCALE_PENALTY * weights.square().sum()

    def objective(unknowns: Tensor, heads: Tensor) -> tuple[Tensor, Tensor]:
        scale, own = unknowns[:, 0], scores[heads]
        losses, slopes = cross_entropy(scale[:, None, None] * own + unknowns[:, 1:, None], labels)
        along = (slopes * own).sum(1) @ weights + ridge * scale
        gradient = torch.cat([along[:, None], slopes @ weights], dim=1)
        return losses @ weights + ridge * scale.square() / 2, gradient

    priors = weights.new_zeros(scores.shape[1]).index_add(0, labels, weights)
    start = torch.cat([priors.new_zeros(1), priors.log().clamp(min=IMPOSSIBLE)])
    found = minimize(objective, start.repeat(len(scores), 1), lambda vectors, _: vectors.clone())
    return found[:, 0].clamp(min=0) / spreads, found[:, 1:]
