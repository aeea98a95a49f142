"""How far a metric could be moved by a kind of example that the split happens to lack.

Resampling 12 right answers gives only right answers. Yet examples that make up a share q of a
population are all missed by n draws with the chance (1 - q)^n. For the q that gives the interval's
error rate on one side, the metric is computed as if that share were wrong, and as if it were right.
At 0% and 100% this is the interval of Clopper and Pearson. Where examples come in clusters, the
draws are the clusters.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from shortcutbench.data.clusters import effective_size
from shortcutbench.evaluate.intervals import ERROR_RATE
from shortcutbench.evaluate.metrics import Metric, metric_samples
from shortcutbench.evaluate.predictions import Codes, Floats, Groups, Mask, Predictions

TRIED_ALONE = 8
"""So many of the smallest groups and classes. The others are tried together with those."""
SURE = 10
"""The least log-odds of an answer that is made right or wrong."""


def unseen_margins(
    models: Sequence[tuple[Predictions, Mask]], metrics: Sequence[Metric]
) -> dict[str, Floats]:
    """How far each metric that is a fraction could fall and rise, with shape (2, models)."""
    by_kind: dict[str | None, list[Metric]] = defaultdict(list)
    for metric in (metric for metric in metrics if metric.in_percent):
        by_kind["groups" if metric.by_group else metric.worst_of].append(metric)
    found, scenarios = defaultdict(list), None
    for model, scored in models if by_kind else ():
        if not (scenarios and scenarios.suit(model, scored)):
            scenarios = _Scenarios(model, scored, [*by_kind])
        for kind, tried in scenarios.of(model):
            for metric in by_kind[kind]:
                for name, values in metric_samples(metric, tried).items():
                    extremes = np.fmin.reduce(values), np.fmax.reduce(values)
                    found[name].append((values[0] - extremes[0], extremes[1] - values[0]))
    return {name: np.transpose(margins) for name, margins in found.items()}


class _Scenarios:
    """Weights for each example three times: as it is, made wrong, and made right."""

    def __init__(self, model: Predictions, scored: Mask, kinds: Sequence[str | None]) -> None:
        self._model, self._scored = model, scored
        self._tripled = model.take(np.tile(np.arange(len(scored)), 3))
        classes = Groups.of_codes([""] * (model.labels.max() + 1), model.labels)
        sets = {
            kind: _sets(own, scored, model.clusters)
            for kind, own in (("groups", model.groups), ("classes", classes))
        }
        self._weights = {}
        for kind in kinds:
            shares = np.zeros((len(scored), 1))
            if kind:  # The lowest of several scores rises only if all of them do.
                for rows in sets[kind][::-1]:
                    shares[rows] = _missed_share(rows, model.clusters)
            else:
                unions = [rows for own in sets.values() for rows in _unions(own)]
                shares = np.zeros((len(scored), len(unions)))
                for at, rows in enumerate(unions):
                    shares[rows, at] = _missed_share(rows, model.clusters)
            whole, none = scored[:, None], 0 * shares
            self._weights[kind] = np.block(
                [
                    [whole, whole - shares, whole - shares],
                    [0 * whole, shares, none],
                    [0 * whole, none, shares],
                ]
            )

    def suit(self, model: Predictions, scored: Mask) -> bool:
        own = self._model
        return (
            np.array_equal(scored, self._scored)
            and own.groups.names == model.groups.names
            and own.groups.has_members_of(model.groups)
            and own.partition.has_members_of(model.partition)
        )

    def of(self, model: Predictions) -> Iterator[tuple[str | None, Predictions]]:
        """For each kind of metric. The first sample is the split as it is."""
        made = np.append((model.labels + 1) % max(model.classes, 2), model.labels)
        if (logs := model.log_probabilities) is not None:
            sure = np.full((len(made), logs.shape[1]), min(logs.min(), 0) - SURE)
            sure[np.arange(len(made)), made] = 0
            logs = np.concatenate([logs, sure])
        tripled = replace(
            self._tripled,
            predicted=np.append(model.predicted, made),
            log_probabilities=logs,
            classes=model.classes,
            train_sizes=model.train_sizes,
        )
        for kind, weights in self._weights.items():
            yield kind, replace(tripled, resamples=weights)


def _sets(groups: Groups, scored: Mask, clusters: Codes | None) -> list[Codes]:
    """The scored examples of each group that has any, from the smallest up."""
    members = map(groups.rows, range(len(groups.names)))
    kept = filter(len, (rows[scored[rows]] for rows in members))
    return sorted(kept, key=lambda rows: _draws(rows, clusters))


def _unions(sets: list[Codes]) -> Iterator[Codes]:
    """An average is moved most by a small set, or by many small ones together."""
    yield from sets[:TRIED_ALONE]
    for power in range(1, max(len(sets) - 1, 0).bit_length() + 1):
        yield np.unique(np.concatenate(sets[: 2**power]))


def _draws(rows: Codes, clusters: Codes | None) -> float:
    return len(rows) if clusters is None else effective_size(clusters[rows])


def _missed_share(rows: Codes, clusters: Codes | None) -> float:
    return 1 - (ERROR_RATE / 2) ** (1 / _draws(rows, clusters))
