"""What a metric is. Trials, intervals and `bench score` all compute theirs through this module."""

import math
import warnings
from abc import abstractmethod
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from typing import Any, ClassVar, Literal

import numpy as np

from shortcutbench.errors import InputError, summarize
from shortcutbench.evaluate.predictions import Codes, Floats, Predictions
from shortcutbench.plugins import registry
from shortcutbench.plugins.base import Plugin

Metrics = dict[str, float | None]
"""By name. A metric that is undefined for the data is None."""


class Metric(Plugin):
    """A number for a model's predictions on one split."""

    title: ClassVar[str] = ""
    """The heading of its column, if not its name."""
    higher_is_better: ClassVar[bool] = True
    in_percent: ClassVar[bool] = True
    """Whether it is a fraction, which tables multiply by 100."""
    bounds: ClassVar[tuple[float, float]] = (-math.inf, math.inf)
    """Its lowest and highest value, at which intervals end."""
    needs_groups: ClassVar[bool] = False
    """Whether it reads the groups, so that selecting by it uses validation group labels."""
    needs_probabilities: ClassVar[bool] = False
    """Whether it is undefined where only the predicted classes are known."""
    worst_of: ClassVar[Literal["groups", "classes"] | None] = None
    """If it is about the lowest of their scores, and so rises only when they all do."""
    by_group: ClassVar[bool] = False
    """Whether it gives a row for each group, recorded as NAME.GROUP. `{}` in its title is GROUP."""

    @abstractmethod
    def compute(self, predictions: Predictions) -> Any:
        """A value for each sample, or one number. None or NaN where the metric is undefined."""


def registered_metrics() -> dict[str, Any]:
    return {name: metric() for name, metric in registry.load_all("metrics").items()}


def registered_metric(name: str) -> Any:
    """One of those, or None."""
    if name in registry.names("metrics"):
        with suppress(InputError):
            return registry.load("metrics", name)()
    return None


def metric_versions(metrics: Iterable[Metric]) -> dict[str, int | str]:
    """Those other than 1, so that a new built-in metric changes no key and no record."""
    return {metric.name: metric.version for metric in metrics if metric.version != 1}


def compute_metrics(predictions: Predictions, metrics: Iterable[Metric] | None = None) -> Metrics:
    """Those given, or all that are registered, and the size of each group that has examples."""
    found: Metrics = {}
    sizes = dict(zip(predictions.groups.names, predictions.groups.sizes, strict=True))
    metrics = registered_metrics().values() if metrics is None else metrics
    with _allowing_nan():
        for metric in sorted(metrics, key=lambda metric: metric.by_group):
            for name, values in _samples(metric, predictions).items():
                if math.isfinite(value := values.item()) or not metric.by_group:
                    found[name] = value if math.isfinite(value) else None
    return found | {f"group_size.{name}": int(size) for name, size in sizes.items() if size}


def metric_samples(metric: Metric, predictions: Predictions) -> dict[str, Floats]:
    """The metric on each sample: under its name, or under NAME.GROUP for each group."""
    with _allowing_nan():
        return _samples(metric, predictions)


def _allowing_nan() -> AbstractContextManager[None]:
    return warnings.catch_warnings(action="ignore", category=RuntimeWarning)  # As for 0 / 0.


def _samples(metric: Metric, predictions: Predictions) -> dict[str, Floats]:
    groups, samples = predictions.groups.names, predictions.counts.shape[1]
    names = [f"{metric.name}.{group}" for group in groups] if metric.by_group else [metric.name]
    if (metric.needs_groups and not groups) or (
        metric.needs_probabilities and predictions.log_probabilities is None
    ):
        return dict.fromkeys(names, np.full(samples, np.nan))
    try:
        values = np.asarray(metric.compute(predictions), dtype=np.float64)
        if values.ndim == metric.by_group and samples > 1:  # It takes one sample at a time.
            rows = np.arange(len(predictions.labels))
            each = (predictions.take(rows.repeat(_whole(n))) for n in predictions.counts.T)
            values = np.stack([np.array(metric.compute(one), float) for one in each], axis=-1)
        if values.size != len(names) * samples:
            raise ValueError(f"it returned the shape {values.shape}, for {samples} samples")
    except Exception as error:  # From the plugin's own code.
        problem = f"the metric {metric.name} failed ({summarize(error)})."
        raise InputError(f"{problem} Correct its `compute`.") from error
    return dict(zip(names, values.reshape(-1, samples), strict=True))


def _whole(counts: Floats) -> Codes:
    """Rounded so that every run of them keeps its sum, to within 1."""
    return np.diff(counts.cumsum().round(), prepend=0).astype(np.int64)
