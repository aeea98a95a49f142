"""The ROC curve of a score. `counts` weighs the examples, and has a column for each sample."""

from functools import partial

import numpy as np

from shortcutbench.evaluate.predictions import Floats, Mask

SLACK = 1e-9
"""So that 29 of 100 are within a rate of 0.29, though their product rounds to less."""


def log_odds(log_probabilities: Floats, positive: int) -> Floats:
    """Of one of two classes. They still rank examples whose probability has rounded to 1."""
    return log_probabilities[:, positive] - log_probabilities[:, 1 - positive]


def area(scores: Floats, positive: Mask, counts: Floats) -> Floats:
    """The chance that a positive outscores a negative, with ties counting half."""
    order = scores.argsort()
    positives, negatives = order[positive[order]], order[~positive[order]]
    seen = np.zeros((len(negatives) + 1, counts.shape[1]))
    counts.take(negatives, axis=0).cumsum(axis=0, out=seen[1:])
    rank = partial(scores[negatives].searchsorted, scores[positives])
    own = counts.take(positives, 0)
    below, below_or_tied = seen.take(rank("left"), axis=0), seen.take(rank("right"), axis=0)
    return (own * (below + below_or_tied)).sum(axis=0) / 2 / (own.sum(axis=0) * seen[-1])


def lowest_cut(scores: Floats, counts: Floats, share: float) -> Floats:
    """The lowest score that at most this share of the examples exceed. NaN if there are none."""
    if not len(scores):
        return np.full(counts.shape[1], np.nan)
    order = np.argsort(-scores)
    above = counts.take(order, axis=0).cumsum(axis=0)
    allowed = (above <= share * above[-1] + SLACK).sum(axis=0)
    return np.append(scores[order], np.nan)[allowed]


def recall_at(scores: Floats, positive: Mask, counts: Floats, rate: float) -> Floats:
    """The highest of any threshold whose false-positive rate is at most `rate`."""
    cuts, own = lowest_cut(scores[~positive], counts[~positive], rate), counts[positive]
    found = (own * (scores[positive, None] > cuts)).sum(axis=0) / own.sum(axis=0)
    return np.where(np.isnan(cuts), np.nan, found)
