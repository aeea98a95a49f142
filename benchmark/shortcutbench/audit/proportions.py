"""Intervals and tests for counts of examples, which stay valid at accuracies of 0 and 1."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import betaincinv
from scipy.stats import hypergeom

from shortcutbench.data.clusters import effective_count
from shortcutbench.evaluate.intervals import ERROR_RATE, Interval

Mask = NDArray[np.bool_]
Rows = NDArray[np.int64]
Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Proportion:
    count: float
    size: float
    """In independent examples, which can be fewer than the rows."""

    @classmethod
    def of(cls, flags: Mask, clusters: Rows | None = None) -> Self:
        size = effective_count(flags, clusters)
        return cls(float(flags.sum()) * (size / len(flags)), size)

    @property
    def value(self) -> float:
        return self.count / self.size

    def interval(self, comparisons: int = 1) -> Interval:
        """Clopper and Pearson's. Those of `comparisons` calls hold at once, by Bonferroni."""
        low = _lowest(self.count, self.size, comparisons)
        high = 1 - _lowest(self.size - self.count, self.size, comparisons)
        return Interval(self.value, float(low), float(high))

    def lead_over(self, other: "Proportion", comparisons: int = 1) -> Interval:
        own, theirs = (self.count, self.size), (other.count, other.size)
        low, high = least_lead(own + theirs, comparisons), -least_lead(theirs + own, comparisons)
        return Interval(self.value - other.value, float(low), float(high))


@dataclass(frozen=True)
class Outcomes:
    """Which examples a model gets wrong."""

    labels: Rows
    predictions: Rows
    clusters: Rows | None = None
    """The examples that count as one draw, such as a patient's."""

    def is_right(self, rows: Rows) -> Mask:
        return self.predictions[rows] == self.labels[rows]

    def accuracy(self, rows: Rows) -> Proportion:
        clusters = None if self.clusters is None else self.clusters[rows]
        return Proportion.of(self.is_right(rows), clusters)

    def gap(self, rows: Rows, rest: Rows, comparisons: int = 1) -> Interval:
        return self.accuracy(rest).lead_over(self.accuracy(rows), comparisons)


def least_lead(counts: Any, comparisons: Any) -> Any:
    """The low end for a difference of proportions, with their reaches added in quadrature.

    `counts` has the count and the size of the first, then of the second. Each may be an array.
    """
    count, size, other_count, other_size = counts
    own, errors = count / size, 1 - other_count / other_size
    down = own - _lowest(count, size, comparisons)
    up = errors - _lowest(other_size - other_count, other_size, comparisons)
    return own - (1 - errors) - np.hypot(down, up)


def highest(ceilings: Floats, score: Callable[[int], float]) -> int | None:
    """The index with the highest score, which is costly and never above its ceiling.

    A score of minus infinity rules one out.
    """
    best, best_score = None, -np.inf
    for index in np.argsort(-ceilings, kind="stable").tolist():
        if ceilings[index] <= best_score:
            break
        if (own := score(index)) > best_score:
            best, best_score = index, own
    return best


def enrichment_p_value(
    count: ArrayLike, size: ArrayLike, total_count: ArrayLike, total_size: ArrayLike
) -> Floats:
    """Fisher's exact test: the chance that a random part of `size` holds `count` cases or more."""
    return hypergeom.sf(np.asarray(count) - 1, total_size, total_count, size)


def _lowest(count: Any, size: Any, comparisons: Any) -> Any:
    tail = ERROR_RATE / comparisons / 2
    return np.where(count > 1e-9, betaincinv(count, size - count + 1, tail), 0)
