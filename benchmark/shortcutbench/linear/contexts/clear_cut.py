"""One context for each class, for a factor whose values the features part cleanly."""

import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from shortcutbench.linear.contexts.sample import (
    FEWEST_HARD,
    RIDGE,
    ContextRule,
    Sample,
    leanings_of,
    sums_by,
)

ROUNDS = 12
"""Few on purpose: later rounds drift from the classes towards the data's strongest factor."""
SHARPENING = 0.75
"""From EM's update, at 0, to a regression on the posteriors, at 1. The second pushes the contexts
apart as far as they are uncertain, so a factor that is not clear-cut loses its hard examples."""
CLASS_FOLDS = 8
MOST_HARD = 0.4
"""Of any class. With two classes, a factor that is unrelated to them gives a half."""


def clear_cut_contexts(sample: Sample) -> ContextRule | None:
    """A mixture at each rank that passes the tests, if most do. They vote with their posteriors."""
    deviations, classes = sample.variances.sqrt(), sample.classes

    def whitened(features: Tensor) -> Tensor:
        return (sample.points(features) / deviations).double()

    points, labels = whitened(sample.features), sample.labels
    found = (_Mixture.fit(points[:, :r], deviations[:r], labels, classes) for r in sample.ranks)
    mixtures = [mixture for mixture in found if mixture]
    if len(mixtures) <= len(sample.ranks) / 2:
        return None

    def rule(features: Tensor, labels: Tensor) -> Tensor:
        points = whitened(features)
        votes = [own.scores(points, labels).softmax(1) for own in mixtures]
        return torch.stack(votes).sum(0).argmax(1)

    contexts = rule(sample.features, sample.labels)
    counts = sample.sums(one_hot(contexts, classes).double())
    leanings = leanings_of(counts / counts.sum(1, keepdim=True).clamp(min=1))
    return rule if sample.leans_clearly(leanings[contexts]) else None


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
        centres = sums_by(points, labels, classes) / divisors
        distances = torch.cdist(points * deviations, centres * deviations)
        nearest = distances.where(sizes > 0, math.inf).argmin(1)
        posteriors = _identity(classes, points)[nearest]
        residuals, folds = points - centres[labels], min(classes, CLASS_FOLDS)
        scatter = residuals.T @ residuals / count
        plain = scatter + RIDGE * _identity(rank, points)
        members = [(labels % folds == fold).nonzero()[:, 0] for fold in range(folds)]

        for _ in range(ROUNDS):
            counts = sums_by(posteriors, labels, classes)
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
        goes_with_classes = (hard / divisors[:, 0]).max() < MOST_HARD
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
