"""The metrics of a model's logits on one of a dataset's splits."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from shortcutbench.data.splits import Data
from shortcutbench.evaluate.metrics import Metric, Metrics, compute_metrics
from shortcutbench.evaluate.predictions import Codes, Floats, Groups, Mask, Predictions, log_softmax


class ScoredRows:
    """Some of a split's examples, with their groups ready for any number of models."""

    def __init__(self, data: Data, split: str, rows: Codes) -> None:
        self._rows, self._examples = rows, data.splits[split]
        self._train_sizes = data.card.group_sizes["train"]
        partition = Groups.of_codes([*data.groups], self._examples.groups[rows])
        self._groups = self._partition = replace(partition, by_attribute=data.card.by_attribute)
        if masks := self._examples.evaluation_groups:
            own = {name: np.asarray(mask)[rows] for name, mask in masks.items()}
            self._groups = Groups.of_masks(own, len(rows))

    def score(self, logits: Floats, metrics: Iterable[Metric] | None = None) -> Metrics:
        """`logits` has a row for each of the split's examples, scored or not."""
        return compute_metrics(self.predictions(logits.take(self._rows, axis=0)), metrics)

    def predictions(self, logits: Floats) -> Predictions:
        """`logits` has a row for each of these examples."""
        examples, groups = self._examples, (self._groups, self._partition)
        merged = examples.collapse.logits(logits) if examples.collapse else logits
        answers = (examples.predictions(logits), merged.shape[1], log_softmax(merged))
        labels, sizes = examples.labels[self._rows], self._train_sizes
        clusters = None if examples.clusters is None else examples.clusters[self._rows]
        return Predictions(labels, *answers, *groups, sizes, clusters=clusters)


def score_split(
    data: Data,
    split: str,
    logits: Floats,
    scored: Mask | None = None,
    metrics: Iterable[Metric] | None = None,
) -> Metrics:
    rows = np.arange(len(logits)) if scored is None else np.flatnonzero(scored)
    return ScoredRows(data, split, rows).score(logits, metrics)
