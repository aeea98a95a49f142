"""Many contexts for each class, for a factor such as land, which is many kinds of place."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from shortcutbench.linear.contexts.sample import RIDGE, ContextRule, Sample, leanings_of, sums_by

STARTS = 2
"""At each rank. Each start ends in other contexts, and their vote evens that out."""
PASSES = 3
K_MEANS_ROUNDS = 10
EM_ROUNDS = 20
EM_ROWS = 10_000
PRIOR_COUNT = 0.5
HARD_ODDS = 2
"""By which a context must favour another class. At even odds, doubtful examples swamp the few
that really are out of place."""
LEAST_AGREEMENT = 0.8
"""Examples that are merely unlike their class each differ from it in a way of their own."""
MOST_EXPLAINED = 0.8
"""Of the variance. If the components that chose the hard examples hold nearly all of it, as in
most tables, those examples' effects agree whatever the truth."""
MOST_CLASSES = 20
"""The work grows with the square of their number."""


def blurred_contexts(sample: Sample, rng: np.random.Generator) -> ContextRule | None:
    """Mixtures vote with the classes that their contexts lean to."""
    total, classes = sample.moments.variance.sum(), sample.classes
    if classes > MOST_CLASSES or sample.variances.sum() >= MOST_EXPLAINED * total:
        return None
    points, labels = sample.points(sample.features[:EM_ROWS]), sample.labels[:EM_ROWS]
    views = (points[:, :rank] for rank in sample.ranks for _ in range(STARTS))
    mixtures = [_Mixture.fit(own, labels, classes, rng) for own in views]

    def leanings(features: Tensor, labels: Tensor) -> Tensor:
        points = sample.points(features)
        votes = [own.posteriors(points, labels) @ own.leanings for own in mixtures]
        return torch.stack(votes).mean(0)

    def rule(features: Tensor, labels: Tensor) -> Tensor:
        return _favoured(leanings(features, labels), labels)

    if not sample.leans_clearly(found := leanings(sample.features, sample.labels)):
        return None
    return rule if _agreement(sample, _favoured(found, sample.labels)) >= LEAST_AGREEMENT else None


@dataclass(frozen=True)
class _Mixture:
    centres: Tensor
    """Of the classes."""
    directions: Tensor
    """Of shape (rank, contexts)."""
    offsets: Tensor
    """Of shape (classes, contexts)."""
    leanings: Tensor
    """P(class | context) if the classes were equally common, of shape (contexts, classes)."""
    class_effects: Tensor

    @classmethod
    def fit(cls, points: Tensor, labels: Tensor, classes: int, rng: np.random.Generator) -> Self:
        """By EM from k-means, so the contexts start as the strongest structure in the points.

        A clear class effect lets a class's examples in another's context form a cluster of their
        own. So each pass starts afresh, on points without the class effects of the pass before.
        """
        contexts, class_effects = 12 + 2 * classes, points.new_zeros(classes, points.shape[1])
        for _ in range(PASSES):
            start = one_hot(_k_means(points - class_effects[labels], contexts, rng), contexts)
            mixture = cls._by_em(points, labels, classes, start.to(points))
            class_effects = mixture.class_effects
        return mixture

    @classmethod
    def _by_em(cls, points: Tensor, labels: Tensor, classes: int, posteriors: Tensor) -> Self:
        sizes = labels.bincount(minlength=classes).to(points)[:, None]
        centres = sums_by(points, labels, classes) / sizes.clamp(min=1)
        residuals = points - centres[labels]
        scatter = (residuals.T @ residuals).double() + (RIDGE * len(points) * points.var(0)).diag()
        for _ in range(EM_ROUNDS):
            counts = sums_by(posteriors, labels, classes).double()
            shares, sums = counts / sizes.clamp(min=1), (posteriors.T @ residuals).double()
            effects = torch.linalg.solve(_within_classes(counts), sums)
            directions = len(points) * torch.linalg.solve(scatter - effects.T @ sums, effects.T)
            products = effects @ directions
            priors = (counts + PRIOR_COUNT) / (sizes + len(effects) * PRIOR_COUNT)
            # A class's residuals count from its mean, which holds its own mix of the effects.
            offsets = priors.log() + shares @ products - products.diagonal() / 2
            leanings = leanings_of(priors * (sizes > 0))
            parts = directions, offsets, leanings, centres - shares @ effects
            mixture = cls(centres, *(part.to(points) for part in parts))
            posteriors = mixture.posteriors(points, labels)
        return mixture

    def posteriors(self, points: Tensor, labels: Tensor) -> Tensor:
        """Of shape (examples, contexts). Columns beyond the mixture's rank are ignored."""
        residuals = points[:, : self.centres.shape[1]] - self.centres[labels]
        return self.offsets[labels].addmm_(residuals, self.directions).softmax(1)


def _favoured(leanings: Tensor, labels: Tensor) -> Tensor:
    """The class that each example's context favours, which in doubt is its own."""
    return (leanings * HARD_ODDS ** one_hot(labels, leanings.shape[1])).argmax(1)


def _agreement(sample: Sample, contexts: Tensor) -> float:
    """The cosine between these contexts' effects in one half of the classes, and in the other."""
    features, labels, classes = sample.features, sample.labels, sample.classes
    counts = sample.sums(one_hot(contexts, classes).double())
    means = sample.sums(features) / counts.sum(1, keepdim=True).clamp(min=1).to(features)
    by_half = contexts + classes * (labels % 2)
    sums = sums_by(features - means[labels], by_half, 2 * classes).double()
    grams = torch.stack([_within_classes(counts[half::2]) for half in (0, 1)])
    effects = torch.linalg.solve(grams, sums.unflatten(0, (2, classes)))
    # Each context counts by how much it varies within the classes.
    products = effects.flatten(1) @ (grams.sum(0) @ effects).flatten(1).T
    return float(products[0, 1] / products.diagonal().prod().sqrt().clamp(min=1e-300))


def _within_classes(counts: Tensor) -> Tensor:
    """The matrix of the normal equations for v once u is eliminated, from classes by contexts."""
    shares = counts / counts.sum(1, keepdim=True).clamp(min=1)
    return (counts.sum(0) + RIDGE).diag() - counts.T @ shares


def _k_means(points: Tensor, count: int, rng: np.random.Generator) -> Tensor:
    centres = points[torch.tensor(rng.integers(len(points), size=count), device=points.device)]
    for _ in range(K_MEANS_ROUNDS):
        nearest = (centres.square().sum(1) / 2 - points @ centres.T).argmin(1)
        sizes = nearest.bincount(minlength=count).clamp(min=1)
        centres = sums_by(points, nearest, count) / sizes[:, None]
    return nearest
