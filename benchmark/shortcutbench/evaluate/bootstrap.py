"""The metrics of many models on the same resamples of a split.

Examples are drawn within each pair of group and class, so that no resample lacks one. A resample
is a vector of counts, so that a metric takes all of them in a few matrix products.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from shortcutbench.evaluate.metrics import Metric, metric_samples
from shortcutbench.evaluate.predictions import Codes, Floats, Mask, Predictions

RESAMPLES = 1000
COUNTS_AT_ONCE = 2_000_000


def resample_metrics(
    models: Sequence[tuple[Predictions, Mask]],
    metrics: Sequence[Metric],
    resamples: int = RESAMPLES,
    groups: Codes | None = None,
) -> dict[str, Floats]:
    """Each metric with shape (1 + resamples, models), on the examples that each model's mask keeps.

    The first row is the split as it is. The resamples depend on its labels and groups alone, so
    those of two calls are paired. An undefined metric is NaN. `groups` holds the true ones, if
    the models' partitions may be others or leave examples out.
    """
    first = models[0][0]
    labels = first.labels
    groups = first.partition.members.tocsc().indices if groups is None else groups
    order = np.lexsort((labels, groups))
    steps = (np.diff(codes[order], prepend=-2, append=-2) for codes in (labels, groups))
    found: dict[str, list[list[Floats]]] = defaultdict(lambda: [[] for _ in models])
    for ordered in _counts(np.flatnonzero(np.logical_or(*steps)), resamples):
        counts = ordered.T[order.argsort()].astype(np.float64, order="C")
        drawn = None
        for at, (model, scored) in enumerate(models):
            drawn = model._resampled(counts if scored.all() else counts * scored[:, None], drawn)
            for metric in metrics:
                for name, values in metric_samples(metric, drawn).items():
                    found[name][at].append(values)
    return {name: np.stack([*map(np.concatenate, parts)], axis=1) for name, parts in found.items()}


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
