"""A shortcut as a hidden factor, which moves the features in the same way in every class.

On the leading principal components, z = u[class] + v[context] + noise of one covariance. Each
class has a context of its own, and an example is hard if it is in another's.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from shortcutbench.linear.heads import fit_head, group_shares
from shortcutbench.linear.moments import Moments, chunks, principal_axes

RANKS = (8, 16, 32)
ROUNDS = 12
"""Few on purpose: later rounds drift from the classes towards the data's strongest factor."""
SHARPENING = 0.75
"""From EM's update, at 0, to a regression on the posteriors, at 1. The second pushes the contexts
apart as far as they are uncertain, so a factor that is not clear-cut loses its hard examples."""
FITTED_ROWS = 50_000
CLASS_FOLDS = 8
RIDGE = 1e-3
"""Keeps the covariance invertible where a column is itself the context."""
MOST_HARD = 0.4
"""Of a class, on average. With two classes, a factor that is unrelated to them gives a half."""
FEWEST_HARD = 5
"""Fewer examples of a class cannot bear the weight of a group."""
LEAST_SKILL = 0.15
"""By which the held-out accuracies on easy and on hard examples must add up to more than 1."""


@dataclass(frozen=True)
class Contexts:
    hard: Tensor
    """For each example, whether it is outside its class's context. None is, after a fallback."""
    fallback: str = ""
    """Why the data supports no context."""


@torch.no_grad()
def infer_contexts(
    features: Tensor,
    labels: Tensor,
    rng: np.random.Generator,
    clusters: Tensor | None = None,
    ranks: Sequence[int] = RANKS,
    others: Sequence[tuple[Tensor, Tensor]] = (),
) -> Contexts:
    """`others` are further features and labels. They shape nothing, and their rows come last."""
    splits = [(features, labels), *others]
    classes = int(labels.max()) + 1
    nothing = torch.cat([torch.zeros_like(own, dtype=torch.bool) for _, own in splits])
    rows = torch.tensor(rng.permutation(len(labels))[:FITTED_ROWS], device=labels.device)
    mixtures = _Mixtures.fit(features[rows], labels[rows], classes, ranks)
    if not mixtures.supported:
        return Contexts(nothing, "no clear factor of the features goes with the classes")

    hard = torch.cat([mixtures.is_hard(own, of.clamp(max=classes - 1)) for own, of in splits])
    every = torch.cat([own for _, own in splits])
    sizes = labels[hard[: len(labels)]].bincount(minlength=int(every.max()) + 1)
    hard &= (sizes >= FEWEST_HARD)[every]
    if not (in_train := hard[: len(labels)]).any():
        return Contexts(nothing, "too few examples lie outside their class's context")
    if not _class_remains(features, labels, classes, in_train, rng, clusters):
        return Contexts(nothing, "nothing else tells the classes apart, as when labels are noisy")
    return Contexts(hard)


def _class_remains(
    features: Tensor,
    labels: Tensor,
    classes: int,
    hard: Tensor,
    rng: np.random.Generator,
    clusters: Tensor | None,
) -> bool:
    """Mislabelled examples also fit the model, with their true class as the context.

    But a head then gets them right only as often as it gets the others wrong.
    """
    groups = 2 * labels + hard
    shares = group_shares(groups, 1)
    head = fit_head(features, labels, classes, groups, shares, rng, clusters, margin=0)
    if head.accuracies is None:
        return False
    easy, others = (head.accuracies[start::2].nanmean() for start in (0, 1))
    two_standard_errors = 1 / math.sqrt(int(hard.sum()))
    return bool(easy + others - 1 > max(LEAST_SKILL, two_standard_errors))


@dataclass(frozen=True)
class _Mixtures:
    """One at each rank that passes the tests, if most do. They vote with their posteriors."""

    mean: Tensor
    axes: Tensor
    """Scaled, so that each component has the variance 1."""
    supported: list["_Mixture"]

    @classmethod
    def fit(cls, features: Tensor, labels: Tensor, classes: int, ranks: Sequence[int]) -> Self:
        # The classes and the contexts each take up to `classes` - 1 directions.
        ranks = [math.ceil(rank * max(1, (classes - 1) / 4)) for rank in ranks]
        mean = Moments.of(features).mean
        variances, axes = principal_axes(features, mean, max(ranks))
        deviations = variances[variances > 1e-6 * variances[0]].sqrt()
        axes = axes[:, : len(deviations)] / deviations
        points = ((features - mean) @ axes).double()
        widths = sorted({min(rank, len(deviations)) for rank in ranks} - {0})
        found = (_Mixture.fit(points[:, :r], deviations[:r], labels, classes) for r in widths)
        passed = [mixture for mixture in found if mixture]
        return cls(mean, axes, passed if len(passed) > len(widths) / 2 else [])

    def is_hard(self, features: Tensor, labels: Tensor) -> Tensor:
        hard = []
        for rows in chunks(features, len(self.supported[0].offsets)):
            points, own = ((features[rows] - self.mean) @ self.axes).double(), labels[rows]
            votes = [mixture.scores(points, own).softmax(1) for mixture in self.supported]
            hard.append(torch.stack(votes).sum(0).argmax(1) != own)
        return torch.cat(hard)


@dataclass(frozen=True)
class _Mixture:
    centres: Tensor
    """Of the classes."""
    directions: Tensor
    """Of shape (class folds, rank, contexts)."""
    offsets: Tensor
    """Of shape (classes, contexts)."""

    @classmethod
    def fit(cls, points: Tensor, deviations: Tensor, labels: Tensor, classes: int) -> Self | None:
        """By EM, from the answers of a nearest-mean classifier, which leans on any shortcut.

        A class is split by the effects that the other classes show. Two kinds of one class, such
        as two species of bird, therefore cannot pass for contexts.
        """
        count, rank = points.shape
        sizes = labels.bincount(minlength=classes).double()
        divisors = sizes.clamp(min=1)[:, None]
        centres = points.new_zeros(classes, rank).index_add(0, labels, points) / divisors
        distances = torch.cdist(points * deviations, centres * deviations)
        nearest = distances.where(sizes > 0, math.inf).argmin(1)
        posteriors = _identity(classes, points)[nearest]
        residuals, folds = points - centres[labels], min(classes, CLASS_FOLDS)
        scatter = residuals.T @ residuals / count
        plain = scatter + RIDGE * _identity(rank, points)
        members = [(labels % folds == fold).nonzero()[:, 0] for fold in range(folds)]

        for _ in range(ROUNDS):
            counts = points.new_zeros(classes, classes).index_add(0, labels, posteriors)
            shares = counts / divisors
            parts = [(posteriors[rows], residuals[rows]) for rows in members]
            # The normal equations for v once u is eliminated, as a sum over the folds of classes.
            between = torch.stack([counts[f::folds].T @ shares[f::folds] for f in range(folds)])
            expected = torch.stack([own.sum(0).diag() for own, _ in parts]) - between
            of_means = torch.stack([own.T @ own for own, _ in parts]) - between
            grams = expected.lerp(of_means, SHARPENING)
            sums = torch.stack([own.T @ rest for own, rest in parts])
            gram, total = grams.sum(0) + RIDGE * _identity(classes, points), sums.sum(0)
            pooled = torch.linalg.solve(gram, total)
            explained = pooled.T @ total + total.T @ pooled - pooled.T @ expected.sum(0) @ pooled
            covariance = plain - explained / count
            effects = torch.linalg.solve(gram - grams, total - sums)
            directions = torch.linalg.solve(covariance, effects.mT)
            offsets = ((counts + 1) / (sizes[:, None] + classes)).log()
            for fold, products in enumerate(effects @ directions):
                offsets[fold::folds] -= _squared_distances(products, shares[fold::folds]) / 2
            mixture = cls(centres, directions, offsets)
            scores = mixture.scores(points, labels)
            posteriors = scores.softmax(1)

        # A class's effects count from their mean, as its residuals do.
        mixed = scores.logsumexp(1) - (scores - offsets[labels]).mul(shares[labels]).sum(1)
        gain = _log_density(scatter, covariance) + mixed.mean() - _log_density(scatter, plain)
        present, contexts = int((sizes > 0).sum()), scores.argmax(1)
        passes_bic = count * gain > (present - 1) * (rank + present) * math.log(count) / 2
        hard = labels[contexts != labels].bincount(minlength=classes)
        goes_with_classes = (hard / divisors[:, 0]).sum() / present < MOST_HARD
        is_shared = (hard >= FEWEST_HARD).sum() >= 2
        return mixture if passes_bic and goes_with_classes and is_shared else None

    def scores(self, points: Tensor, labels: Tensor) -> Tensor:
        """The log-posterior of each context, up to a constant for each example."""
        residuals = points[:, : self.centres.shape[1]] - self.centres[labels]
        scores = self.offsets[labels]
        for fold, directions in enumerate(self.directions):
            rows = labels % len(self.directions) == fold
            scores[rows] += residuals[rows] @ directions
        return scores


def _squared_distances(products: Tensor, shares: Tensor) -> Tensor:
    """From each mix of the contexts' effects to each effect, given their inner products."""
    mixed = shares @ products
    return products.diagonal() - 2 * mixed + (mixed * shares).sum(1, keepdim=True)


def _log_density(scatter: Tensor, covariance: Tensor) -> Tensor:
    """A Gaussian's mean over residuals with that scatter, up to a constant."""
    return -(covariance.logdet() + torch.linalg.solve(covariance, scatter).trace()) / 2


def _identity(size: int, like: Tensor) -> Tensor:
    return torch.eye(size, dtype=like.dtype, device=like.device)
