"""Confidence intervals by a bootstrap over examples and seeds together.

docs/metrics.md says how the method departs from the plainest one.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

Floats = NDArray[np.floating]
Average = Callable[..., Any]

ERROR_RATE = 0.05
SEED_DRAWS = 1000


@dataclass(frozen=True)
class Interval:
    value: float
    low: float
    high: float

    def within(self, lowest: float, highest: float) -> "Interval":
        return Interval(self.value, max(self.low, lowest), min(self.high, highest))


@dataclass(frozen=True)
class Sample:
    """A metric of each seed's model. The seeds are on the last axis."""

    scores: Floats
    resampled: Floats
    """Of shape (resamples, seeds). NaN where a resample leaves the metric undefined."""
    margins: Floats
    """Of shape (2, seeds): how far examples that the split lacks could lower it, and raise it."""

    def __getitem__(self, seeds: slice) -> "Sample":
        return Sample(self.scores[seeds], self.resampled[:, seeds], self.margins[:, seeds])

    def __mul__(self, factor: float) -> "Sample":
        margins = self.margins if factor > 0 else self.margins[::-1]
        return Sample(factor * self.scores, factor * self.resampled, abs(factor) * margins)

    @property
    def usable(self) -> NDArray[np.bool_]:
        """The resamples on which every seed has a value."""
        return np.asarray(np.isfinite(self.resampled).all(axis=1))

    @property
    def is_defined(self) -> bool:
        """A resample can lack a small group that is no stratum, such as an overlapping one."""
        return bool(np.isfinite(self.scores).all() and self.usable.mean() > 0.5)


def interval(sample: Sample, baseline: Sample | None = None, comparisons: int = 1) -> Interval:
    """For the mean over seeds, or for its lead over a baseline's on the same resamples."""
    sides = [sample] if baseline is None else [sample, baseline * -1]
    return interval_of_sum(sides, comparisons=comparisons)


def interval_of_sum(
    sides: Sequence[Sample], average: Average = np.mean, comparisons: int = 1
) -> Interval:
    """For the sum of their averages over seeds. Those on one split share its resamples.

    The intervals of `comparisons` such calls all hold at once, by Bonferroni's correction.
    """
    random, tail = np.random.default_rng(0), ERROR_RATE / comparisons / 2
    usable = np.all([side.usable for side in sides], axis=0)
    sides = [Sample(side.scores, side.resampled[usable], side.margins) for side in sides]
    value = sum(average(side.scores) for side in sides)
    resampled = np.sum([average(side.resampled, axis=1) for side in sides], axis=0)
    by_seeds, by_luck = np.transpose([_seed_variance(side, average, random) for side in sides])
    by_examples = max(0, resampled.var() - by_luck.sum())

    # A few seeds give their variance only roughly, so its part takes Student's quantile.
    denominator = sum(
        v**2 / max(len(side.scores) - 1, 1) for v, side in zip(by_seeds, sides, strict=True)
    )
    degrees_of_freedom = by_seeds.sum() ** 2 / denominator if denominator else 1  # Satterthwaite.
    student = stdtrit(degrees_of_freedom, tail)
    reach = np.hypot(ndtri(tail) * by_examples**0.5, student * by_seeds.sum() ** 0.5)
    # The share of examples that a split can miss grows with the logarithm of the chance.
    stretch = math.log(tail) / math.log(ERROR_RATE / 2)
    margins = np.sum([average(side.margins, axis=1) for side in sides], axis=0)
    down, up = np.hypot(reach, stretch * margins)
    # The worst of several groups tends to look worse than it is. Resampling doubles the noise's
    # variance, so where groups tie it adds sqrt(2) - 1 times the bias that was there.
    bias = (resampled.mean() - value) / (np.sqrt(2) - 1)
    return Interval(*map(float, (value, value - down - max(bias, 0), value + up - min(bias, 0))))


def _seed_variance(
    sample: Sample, average: Average, random: np.random.Generator
) -> tuple[float, float]:
    """That of the average over fresh seeds, and the part which resampling the examples has too."""
    scores, seeds = sample.scores, len(sample.scores)
    if not np.ptp(scores):
        return 0, 0
    redrawn = average(random.choice(scores, size=(SEED_DRAWS, seeds)), axis=1)
    variance = redrawn.var() * seeds / (seeds - 1)
    # Seeds also differ by their luck with these examples.
    luck = (sample.resampled - scores).var(axis=1).mean()
    return variance, variance * min(1, luck / scores.var())
