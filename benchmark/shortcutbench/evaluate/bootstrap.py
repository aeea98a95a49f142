"""The metrics of many models on the same resamples of a split.

Clusters are drawn within each pair of group and class, so that no resample lacks one. Unless the
data says otherwise, each example is a cluster. A resample is a vector of weights, so that a metric
takes all of them in a few matrix products.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from shortcutbench.data.clusters import numbered, rarest_examples
from shortcutbench.evaluate.intervals import Interval, Sample, interval
from shortcutbench.evaluate.metrics import Metric, metric_samples
from shortcutbench.evaluate.predictions import Codes, Floats, Mask, Predictions
from shortcutbench.evaluate.unseen import unseen_margins

RESAMPLES = 1000
COUNTS_AT_ONCE = 2_000_000
DONORS = 32
"""A cluster that is alone in its stratum draws its answers from so many: of its class, if that
is large enough, and otherwise of any."""


@dataclass(frozen=True)
class Strata:
    """The rows that a resample draws from: the examples, and then those that borrow an answer."""

    places: Codes
    """For each row, the example whose label and groups it has."""
    answers: Codes
    """For each row, the example whose prediction it has."""
    codes: Codes
    """For each cluster of rows, its stratum."""
    sizes: Codes
    """For each stratum, the clusters of its own examples."""
    clusters: Codes | None = None
    """For each row, its cluster. None if each row is one."""

    @classmethod
    def of(cls, labels: Codes, groups: Codes, clusters: Codes | None = None) -> Self:
        pairs = (groups.astype(np.int64) + 1) * (int(labels.max()) + 1) + labels
        if clusters is not None:
            leading = rarest_examples(pairs, clusters := numbered(clusters))
            return cls.of(labels[leading], groups[leading])._spread_over(clusters)
        _, codes, sizes = np.unique(pairs, return_inverse=True, return_counts=True)
        places, answers = [np.arange(len(labels))], [np.arange(len(labels))]
        is_alone = sizes[codes] == 1
        kinds = np.where(np.bincount(labels)[labels] >= DONORS, labels, -1)
        for kind in np.unique(kinds[is_alone]):
            members = np.random.default_rng(0).permutation(
                np.flatnonzero((kinds == kind) | (kind < 0))
            )
            borrows = is_alone[members] & (kinds[members] == kind)
            alone = members[borrows]
            pool = np.append(alone, members[~borrows])[: max(len(alone), DONORS)]
            for shift in range(1, min(DONORS, len(pool))):
                places.append(alone)
                answers.append(np.roll(pool, -shift)[: len(alone)])
        rows = np.concatenate(places)
        return cls(rows, np.concatenate(answers), codes[rows], sizes)

    def _spread_over(self, clusters: Codes) -> Self:
        """From a row for each cluster to one for each example. A donor's answers are cycled."""
        order, sizes = clusters.argsort(kind="stable"), np.bincount(clusters)
        starts, own = sizes.cumsum() - sizes, np.arange(len(clusters))
        borrowers, donors = self.places[len(sizes) :], self.answers[len(sizes) :]
        loans = np.arange(len(borrowers)).repeat(sizes[borrowers])
        ranks = np.arange(len(loans)) - loans.searchsorted(loans)
        places, answers = (
            np.append(own, order[starts[side] + ranks % sizes[side]])
            for side in (borrowers[loans], donors[loans])
        )
        of_rows = np.append(clusters, len(sizes) + loans)
        return replace(self, places=places, answers=answers, clusters=of_rows)

    def rows_of(self, model: Predictions, scored: Mask) -> tuple[Predictions, Mask]:
        if len(self.places) == len(scored):
            return model, scored
        # The two classes change places in a borrowed answer, so that it stays right or wrong.
        own, theirs = model.labels[self.places], model.labels[self.answers]
        given = model.predicted[self.answers]
        predicted = np.select([given == theirs, given == own], [own, theirs], given)
        if (logs := model.log_probabilities) is not None:
            logs, rows = logs[self.answers], np.arange(len(own))
            logs[rows, own], logs[rows, theirs] = logs[rows, theirs], logs[rows, own]
        borrowed = replace(model.take(self.places), predicted=predicted, log_probabilities=logs)
        return borrowed, scored[self.places] & scored[self.answers]

    def weights(self, resamples: int) -> Iterator[Floats]:
        """Of shape (rows, samples): the split as it is, and then a few resamples at a time.

        Drawing all n of a stratum's clusters would lose 1/n of its variance. So n - 1 are drawn,
        and weigh as much as n (Rao and Wu, JASA 1988).
        """
        count = len(self.codes)
        of_rows = slice(None) if self.clusters is None else self.clusters
        yield (np.arange(count) < self.sizes.sum()).astype(np.float64)[of_rows, None]
        random, order = np.random.default_rng(0), np.argsort(self.codes, kind="stable")
        choices, draws = np.bincount(self.codes), np.maximum(self.sizes - 1, 1)
        firsts, spans = np.repeat(choices.cumsum() - choices, draws), np.repeat(choices, draws)
        weights = (self.sizes / draws)[self.codes, None]
        at_once = max(1, COUNTS_AT_ONCE // len(self.places))
        for done in range(0, resamples, at_once):
            samples = min(at_once, resamples - done)
            drawn = order[firsts + (random.random((samples, len(spans))) * spans).astype(np.int64)]
            drawn += np.arange(samples)[:, None] * count
            counts = np.bincount(drawn.ravel(), minlength=samples * count).reshape(samples, count)
            yield np.multiply(counts.T, weights, order="C")[of_rows]


def resample_metrics(
    models: Sequence[tuple[Predictions, Mask]],
    metrics: Sequence[Metric],
    resamples: int = RESAMPLES,
    groups: Codes | None = None,
) -> dict[str, Sample]:
    """Each metric of each model, on the examples that the model's mask keeps.

    The resamples depend on the split's labels, groups and clusters alone, so those of two calls
    are paired. An undefined metric is NaN. `groups` holds the true ones, if the models' partitions
    may be others.
    """
    first = models[0][0]
    models = [(replace(model, clusters=first.clusters), scored) for model, scored in models]
    groups = first.partition.codes() if groups is None else groups
    strata = Strata.of(first.labels, groups, first.clusters)
    extended = [strata.rows_of(*model) for model in models]
    found: dict[str, list[list[Floats]]] = defaultdict(lambda: [[] for _ in models])
    for counts in strata.weights(resamples):
        drawn = None
        for at, (model, scored) in enumerate(extended):
            drawn = model._resampled(counts if scored.all() else counts * scored[:, None], drawn)
            for metric in metrics:
                for name, values in metric_samples(metric, drawn).items():
                    found[name][at].append(values)
    margins, samples = unseen_margins(models, metrics), {}
    for name, parts in found.items():
        values = np.stack([*map(np.concatenate, parts)], axis=1)
        samples[name] = Sample(values[0], values[1:], margins.get(name, np.zeros((2, len(models)))))
    return samples


def intervals_of(model: Predictions, metrics: Sequence[Metric]) -> dict[str, Interval]:
    """For one model as it is, the interval of each metric that has one."""
    samples = resample_metrics([(model, np.ones(len(model.labels), bool))], metrics)
    bounds = {metric.name: metric.bounds for metric in metrics}
    return {
        name: interval(sample).within(*bounds[name.partition(".")[0]])
        for name, sample in samples.items()
        if sample.is_defined
    }
