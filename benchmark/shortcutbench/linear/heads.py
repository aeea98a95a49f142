"""A linear head with a given weight for each group, which chooses its own penalty and margin."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from shortcutbench.data.clusters import draw_folds
from shortcutbench.linear.lbfgs import minimize
from shortcutbench.linear.levelling import level_groups
from shortcutbench.linear.moments import Moments
from shortcutbench.linear.regression import IMPOSSIBLE, cross_entropy, solve_linear

FOLDS = 5
LOGIT_VARIANCES = np.logspace(-1, 3, 9)
"""A penalty is a prior on the head. The path is set by the variance that this gives a logit, so it
suits features of any scale."""
MARGINS = (0.0, 0.25, 0.5, 1.0)
"""They are tried in turn, for as long as each does better than the last."""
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
    margin: float = 0.0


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
    margin: float | None = None,
) -> Head:
    """Minimise the groups' mean cross-entropies, weighed by `shares`, plus penalty * |W|^2 / 2.

    A head fits a small group better than it will predict it, whatever its weight. So an example's
    own logit loses margin * log(the size of its class's largest group / that of its own group).

    Without a `penalty`, cross-validation chooses one, and then gives the head its scale and biases.
    If the shares are equal and the groups part the classes, those biases level the groups, and it
    also chooses the margin, which is otherwise 0 unless it is given.
    """
    shares = (shares / shares.sum()).to(features)
    rarities = _rarities(labels, classes, groups).to(features)
    if penalty is None:
        is_open = margin is None and _weigh_alike(shares) and rarities.any()
        margins = MARGINS if is_open else (margin or 0.0,)
        examples = _Examples(features, labels, groups, rarities, clusters)
        choice = _cross_validated(examples, classes, shares, margins, rng)
    else:
        choice = _Choice(penalty, margin or 0.0)
    head = solve_linear(
        features,
        labels,
        classes,
        example_weights(groups, shares)[None],
        [choice.penalty],
        margins=choice.margin * rarities if choice.margin else None,
    )[0, 0]
    head = choice.calibration.applied_to(head) if choice.calibration else head
    return Head(head, choice.penalty, choice.accuracies, choice.margin)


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


class _Choice(NamedTuple):
    penalty: float
    margin: float
    calibration: _Calibration | None = None
    accuracies: Tensor | None = None


class _Examples(NamedTuple):
    features: Tensor
    labels: Tensor
    groups: Tensor
    rarities: Tensor
    clusters: Tensor | None

    def take(self, rows: Tensor) -> "_Examples":
        return _Examples._make(None if own is None else own[rows] for own in self)


def _rarities(labels: Tensor, classes: int, groups: Tensor) -> Tensor:
    """For each example, the log of its class's largest group's size over its own group's."""
    sizes = groups.bincount()[groups]
    largest = sizes.new_zeros(classes).scatter_reduce(0, labels, sizes, "amax")
    return (largest[labels] / sizes).log()


def _weigh_alike(shares: Tensor) -> bool:
    return len(shares[shares > 0].unique()) == 1


def _cross_validated(
    examples: _Examples,
    classes: int,
    shares: Tensor,
    margins: Sequence[float],
    rng: np.random.Generator,
) -> _Choice:
    if len(examples.labels) > CROSS_VALIDATED_ROWS:
        examples = examples.take(_sample(examples.groups, shares, rng))
    features, labels, groups, rarities, clusters = examples
    weights, sizes = example_weights(groups, shares), groups.bincount()
    path, centre = penalty_path(features, weights), weights @ features
    together = None if clusters is None else clusters.cpu().numpy()
    folds = draw_folds(groups.cpu().numpy(), together, FOLDS, rng)
    if not folds.any():
        return _Choice(path[len(path) // 2], margins[0])
    needed = math.ceil(FOLDS * ENOUGH_HELD_OUT / int(sizes[sizes > 0].min()))
    held_out = torch.tensor(folds == np.unique(folds)[:needed, None], device=features.device)
    fitted = weights * ~held_out
    fitted /= fitted.sum(1, keepdim=True)
    parts = [own.nonzero()[:, 0] for own in held_out]
    rows = torch.cat(parts)
    known = labels[rows], groups[rows]
    parts_classes = len(groups.unique()) > len(labels.unique())
    levels = _weigh_alike(shares) and parts_classes

    best, least_error = _Choice(path[0], margins[0]), math.inf
    for margin in margins:
        shifts = margin * rarities if margin else None
        heads = solve_linear(features, labels, classes, fitted, path, margins=shifts)
        pairs = zip(heads[..., :-1], parts, strict=True)
        scores = torch.cat([own @ (features[part] - centre).T for own, part in pairs], dim=2)
        at, scale, biases = _least_loss(scores, *known, shares)
        logits = scale * scores[at].T + biases
        # By errors, since the loss goes on falling at margins that cost the large groups.
        raised, error = level_groups(logits, *known) if levels else (torch.zeros_like(biases), 0)
        # Where the folds showed no signal, a scale from them would erase the head or turn it round.
        if scale <= 0 or error >= least_error:
            break
        calibration = _Calibration(centre, scale, biases + raised)
        accuracies = _accuracies(logits + raised, *known, len(shares))
        best, least_error = _Choice(path[at], margin, calibration, accuracies), error
    return best


def _least_loss(
    scores: Tensor, labels: Tensor, groups: Tensor, shares: Tensor
) -> tuple[int, Tensor, Tensor]:
    """The best head on these held-out scores, with its scale and its biases.

    It is the best by the worst group's loss if the shares are equal, or else by the weighted loss.
    """
    weights = example_weights(groups, shares)
    scales, biases = _calibrate(scores, labels, weights / weights.sum())
    losses, _ = cross_entropy(scales[:, None, None] * scores + biases[..., None], labels)
    if len(judged := _judged(groups)) and _weigh_alike(shares):
        by_group = losses.new_zeros(len(scores), len(shares)).index_add(1, groups, losses * weights)
        best = int(by_group[:, judged].amax(1).argmin())
    else:
        best = int((losses @ weights).argmin())
    return best, scales[best], biases[best]


def _accuracies(logits: Tensor, labels: Tensor, groups: Tensor, count: int) -> Tensor:
    right = groups[logits.argmax(1) == labels]
    return right.bincount(minlength=count) / groups.bincount(minlength=count)


def _judged(groups: Tensor) -> Tensor:
    return (groups.bincount() >= FEWEST_TO_JUDGE).nonzero()[:, 0]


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
