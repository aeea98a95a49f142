"""The metrics of many models on the same resamples of a split.

Examples are drawn within each pair of group and class, so that no resample lacks one. A resample
is a vector of counts, which makes the accuracies of all models one matrix product.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax

Codes = NDArray[np.int64]
Floats = NDArray[np.floating]

RESAMPLES = 1000
COUNTS_AT_ONCE = 2_000_000


@dataclass(frozen=True)
class Outputs:
    """What one model made of the split."""

    predictions: Codes
    scored: NDArray[np.bool_]
    logits: Floats | None = None


def resample_metrics(
    labels: Codes,
    groups: Codes,
    models: Sequence[Outputs],
    group_names: Sequence[str],
    train_sizes: Mapping[str, float],
    also: Collection[str] = (),
    resamples: int = RESAMPLES,
) -> dict[str, Floats]:
    """Each accuracy, and `mcc` or `auroc` if `also` has them, with shape (1 + resamples, models).

    The first row is the split as it is. The resamples depend on `labels` and `groups` alone, so
    those of two calls are paired. An undefined metric is NaN.
    """
    order = np.lexsort((labels, groups))
    labels, groups = labels[order], groups[order]
    edges = np.flatnonzero(
        np.diff(labels, prepend=-1, append=-1) | np.diff(groups, prepend=-1, append=-1)
    )
    predictions = np.stack([model.predictions[order] for model in models], axis=1)
    scored = np.stack([model.scored[order] for model in models], axis=1)
    counted, right = (m.astype(np.float32) for m in (scored, scored & (labels == predictions.T).T))
    stratum_labels, stratum_groups = labels[edges[:-1]], groups[edges[:-1]]
    members = {group_names[code]: stratum_groups == code for code in np.unique(groups)}
    rankings = [_rankings(model, labels, order) for model in models if "auroc" in also]

    parts = []
    for counts in _counts(edges, resamples):
        # Both have the shape (strata, resamples, models).
        hits, totals = (
            np.array([counts[:, a:b] @ marks[a:b] for a, b in pairwise(edges)], dtype=np.float64)
            for marks in (right, counted)
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            part = _accuracies(hits, totals, stratum_labels, members, train_sizes)
            if "mcc" in also:
                classes = range(max(labels.max(), predictions.max()) + 1)
                predicted = [counts @ (counted * (predictions == k)) for k in classes]
                actual = [totals[stratum_labels == k].sum(axis=0) for k in classes]
                part["mcc"] = _mcc(part["acc"], np.array(predicted, np.float64), np.array(actual))
            if "auroc" in also:
                part["auroc"] = np.stack([_auroc(counts, own) for own in rankings], axis=1)
        parts.append(part)
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _counts(edges: Codes, resamples: int) -> Iterator[Floats]:
    """How often each example is drawn, for a few resamples at a time."""
    random, examples, sizes = np.random.default_rng(0), int(edges[-1]), np.diff(edges)
    firsts, spans = np.repeat(edges[:-1], sizes), np.repeat(sizes, sizes)
    yield np.ones((1, examples), np.float32)
    at_once = max(1, COUNTS_AT_ONCE // examples)
    for done in range(0, resamples, at_once):
        rows = min(at_once, resamples - done)
        drawn = firsts + (random.random((rows, examples)) * spans).astype(np.int64)
        drawn += np.arange(rows)[:, None] * examples
        counts = np.bincount(drawn.ravel(), minlength=rows * examples)
        yield counts.reshape(rows, examples).astype(np.float32)


def _accuracies(
    hits: Floats,
    totals: Floats,
    labels: Codes,
    members: Mapping[str, NDArray[np.bool_]],
    train_sizes: Mapping[str, float],
) -> dict[str, Floats]:
    def accuracy(strata: NDArray[np.bool_] | slice) -> Floats:
        return hits[strata].sum(axis=0) / totals[strata].sum(axis=0)

    by_group = {name: accuracy(strata) for name, strata in members.items()}
    groups = np.array([*by_group.values()])
    trained = {name: size for name, size in train_sizes.items() if size}
    weighted = np.full_like(groups[0], np.nan)
    if trained and trained.keys() <= by_group.keys():
        weighted = np.average([by_group[name] for name in trained], 0, [*trained.values()])
    return {
        "acc": accuracy(slice(None)),
        "worst_group_acc": np.fmin.reduce(groups),
        "mean_group_acc": np.nansum(groups, axis=0) / np.isfinite(groups).sum(axis=0),
        "train_weighted_acc": weighted,
        "worst_class_acc": np.fmin.reduce([accuracy(labels == k) for k in np.unique(labels)]),
        **{f"group_acc.{name}": values for name, values in by_group.items()},
    }


def _mcc(accuracy: Floats, predicted: Floats, actual: Floats) -> Floats:
    """From the counts of each class, which is the first axis."""
    predicted, actual = predicted / predicted.sum(axis=0), actual / actual.sum(axis=0)
    spread = np.sqrt((1 - (predicted**2).sum(axis=0)) * (1 - (actual**2).sum(axis=0)))
    return np.where(spread > 0, (accuracy - (predicted * actual).sum(axis=0)) / spread, 0)


@dataclass(frozen=True)
class _Ranking:
    """One class against the rest. The negatives are in the order of their scores."""

    positives: Codes
    negatives: Codes
    below: Codes
    below_or_tied: Codes


def _rankings(model: Outputs, labels: Codes, order: Codes) -> list[_Ranking]:
    if model.logits is None:
        return []
    scores = log_softmax(model.logits[order].astype(np.float64), axis=1)
    by_class = {1: scores[:, 1] - scores[:, 0]} if len(scores.T) == 2 else dict(enumerate(scores.T))
    rankings = []
    for k, score in by_class.items():
        positives = np.flatnonzero(model.scored[order] & (labels == k))
        negatives = np.flatnonzero(model.scored[order] & (labels != k))
        negatives = negatives[np.argsort(score[negatives])]
        below = np.searchsorted(score[negatives], score[positives], side="left")
        below_or_tied = np.searchsorted(score[negatives], score[positives], side="right")
        rankings.append(_Ranking(positives, negatives, below, below_or_tied))
    return rankings


def _auroc(counts: Floats, rankings: Sequence[_Ranking]) -> Floats:
    total = np.zeros(len(counts))
    for ranking in rankings:
        seen = np.pad(counts[:, ranking.negatives], ((0, 0), (1, 0))).cumsum(1, np.float64)
        weights = counts[:, ranking.positives]
        wins = (weights * (seen[:, ranking.below] + seen[:, ranking.below_or_tied])).sum(axis=1) / 2
        total += wins / (weights.sum(axis=1) * seen[:, -1])
    return total / len(rankings)
