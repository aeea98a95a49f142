"""The examples to which contexts are fitted, and what every model of them must show there."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from shortcutbench.linear.moments import Moments, principal_axes

LEAST_LEANING = 1 / 3
"""From 0, for contexts that ignore the class, to 1. Of two classes, a cue has this much if it
agrees with 79% of the labels. A real cause of the label seldom does."""
FEWEST_HARD = 5
"""Fewer examples of a class cannot bear the weight of a group."""
RIDGE = 1e-3
"""Keeps the covariance invertible where a column is itself the context."""

ContextRule = Callable[[Tensor, Tensor], Tensor]
"""From features and labels, to the class that each example's context goes with."""


@dataclass(frozen=True)
class Sample:
    features: Tensor
    labels: Tensor
    classes: int
    moments: Moments
    axes: Tensor
    """The leading principal components."""
    variances: Tensor
    """Along them."""
    ranks: list[int]
    """The numbers of them on which mixtures are fitted."""

    @classmethod
    def of(cls, features: Tensor, labels: Tensor, classes: int, ranks: Sequence[int]) -> Self:
        # The classes and their contexts each take up to `classes` - 1 directions.
        ranks = [math.ceil(rank * max(1, (classes - 1) / 4)) for rank in ranks]
        moments = Moments.of(features)
        variances, axes = principal_axes(features, moments.mean, max(ranks))
        width = int((variances > 1e-6 * variances[0]).sum())
        ranks = sorted({min(rank, width) for rank in ranks} - {0})
        return cls(features, labels, classes, moments, axes[:, :width], variances[:width], ranks)

    def points(self, features: Tensor) -> Tensor:
        return (features - self.moments.mean) @ self.axes

    def sums(self, values: Tensor) -> Tensor:
        """Of each class's rows."""
        return sums_by(values, self.labels, self.classes)

    def leans_clearly(self, leanings: Tensor) -> bool:
        """Given, for each example, P(class | its context) if the classes were equally common."""
        sizes = self.labels.bincount(minlength=self.classes)
        present = int(sizes.count_nonzero())
        total = float((self.sums(leanings).diagonal() / sizes.clamp(min=1)).sum())
        return present > 1 and (total - 1) / (present - 1) >= LEAST_LEANING


def sums_by(values: Tensor, codes: Tensor, count: int) -> Tensor:
    return values.new_zeros(count, values.shape[1]).index_add(0, codes, values)


def leanings_of(shares: Tensor) -> Tensor:
    """From P(context | class), of shape (classes, contexts), to P(class | context)."""
    return torch.nn.functional.normalize(shares.T, p=1, dim=1)
