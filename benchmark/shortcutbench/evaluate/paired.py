"""Intervals for the difference of two models' accuracies, in many sets of examples at once.

Only the examples that one model alone gets right tell the two apart, and a set may have very few.
The bootstrap allows for that with wide margins, which hide real losses. So these are score
intervals (Tango, Statistics in Medicine 1998), which leave out 0 when McNemar's test rejects. Their
critical value comes from swapping the models' answers at random (Westfall and Young, 1993). Unlike
Bonferroni's, it does not grow with sets that overlap, or that are too small to raise an alarm.
"""

from typing import Any

import numpy as np
from scipy.special import ndtri

from shortcutbench.evaluate.intervals import ERROR_RATE, Interval
from shortcutbench.evaluate.predictions import Codes, Floats, Groups, Mask

SWAPS = 10_000
SUMS_AT_ONCE = 2_000_000
HALVINGS = 45


def accuracy_differences(
    old: Mask, new: Mask, sets: Groups, clusters: Codes | None = None
) -> list[Interval]:
    """From each model's right answers. The examples of one cluster are swapped together.

    Each is at least a 95% interval. If the models are equally good, the chance that any lies below
    0 is at most 5%, and so is the chance that any lies above.
    """
    codes = np.arange(len(old)) if clusters is None else clusters
    in_cluster = Groups.of_codes([""] * (codes.max() + 1), codes).members.T
    gained, lost = sets.members @ (new & ~old), sets.members @ (old & ~new)
    totals = sets.members.multiply(new.astype(np.int64) - old) @ in_cluster
    # Examples that change together count as fewer. One more change, of a whole cluster, is assumed,
    # since a few changes say little about that.
    cluster_size = (sets.members @ in_cluster).power(2).sum(axis=1) / sets.sizes
    design_effect = np.maximum(
        (totals.power(2).sum(axis=1) + cluster_size) / (gained + lost + 1), 1
    )
    critical = _critical_value(totals, np.sqrt(design_effect * np.maximum(gained + lost, 1)))
    gained, lost, sizes = (counts / design_effect for counts in (gained, lost, sets.sizes))
    lows, highs = _lowest(gained, lost, sizes, critical), -_lowest(lost, gained, sizes, critical)
    values = (gained - lost) / sizes
    return [Interval(*own) for own in np.transpose([values, lows, highs]).tolist()]


def _critical_value(totals: Any, deviations: Floats) -> float:
    """`totals` is a sparse matrix of shape (sets, clusters): each one's gains less its losses."""
    random = np.random.default_rng(0)
    # Clusters with equal totals in every set are swapped by one binomial draw.
    keys = random.random(totals.shape[0]) @ totals
    _, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
    kinds = totals.tocsc()[:, firsts]
    at_once, largest = max(1, SUMS_AT_ONCE // max(kinds.shape)), []
    for done in range(0, SWAPS, at_once):
        kept = random.binomial(counts[:, None], 0.5, (len(counts), min(at_once, SWAPS - done)))
        largest.append((kinds @ (2 * kept - counts[:, None]) / deviations[:, None]).max(axis=0))
    # The swaps are a sample, so the rate that they give is lowered by two standard errors.
    rate = ERROR_RATE - 2 * (ERROR_RATE * (1 - ERROR_RATE) / SWAPS) ** 0.5
    reached = np.quantile(np.concatenate(largest), 1 - rate, method="higher")
    # Small counts often tie with that quantile, and only what exceeds it is rare enough.
    return float(max(reached + 1e-6, -ndtri(ERROR_RATE / 2)))


def _lowest(gained: Floats, lost: Floats, sizes: Floats, critical: float) -> Floats:
    """The least difference that the score test accepts, by bisection."""
    low, high = np.full(len(sizes), -1.0), (gained - lost) / sizes
    for _ in range(HALVINGS):
        delta = (low + high) / 2
        # The likeliest share of lost examples, if the difference is delta.
        b = (2 * sizes - gained + lost) * delta - gained - lost
        root = np.sqrt(np.maximum(b**2 + 8 * sizes * lost * delta * (1 - delta), 0))
        variance = sizes * (2 * (root - b) / (4 * sizes) + delta * (1 - delta))
        is_rejected = (gained - lost - sizes * delta) ** 2 > critical**2 * variance
        low, high = np.where(is_rejected, delta, low), np.where(is_rejected, high, delta)
    return low
