"""Where a model of two classes is to cut its scores, decided on validation examples."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from shortcutbench.errors import InputError, suggest
from shortcutbench.evaluate import roc
from shortcutbench.evaluate.metrics import Metric, metric_samples, registered_metrics
from shortcutbench.evaluate.predictions import Floats, Predictions

MIN_GAP = 1e-5
"""Scores that are closer may differ only by rounding, so no cut goes between them."""
MAX_TRIED = 1000


@dataclass(frozen=True)
class OperatingPoint:
    """What the threshold is to achieve."""

    aim: str
    """fpr, recall, probability, or a metric's name."""
    value: float = math.nan

    @classmethod
    def parse(cls, text: str) -> Self:
        aim, _, number = text.replace(" ", "").rpartition("=")
        if not aim and number in _metrics():
            return cls(number)
        with suppress(ValueError):
            value = float(number[:-1]) / 100 if number.endswith("%") else float(number)
            is_usable = 0 < value < 1 or (aim, value) in (("fpr", 0), ("recall", 1))
            if is_usable and aim in ("fpr", "recall", ""):
                return cls(aim or "probability", value)
        hint = suggest(text, _metrics()) if text[:1].isalpha() and not aim else ""
        raise InputError(
            f"--threshold: found {text!r}. Give a rate such as fpr=0.05 or recall=0.9, a "
            f"probability such as 0.3, or a metric of predicted classes. {hint}".rstrip()
        )

    def __str__(self) -> str:
        return {
            "probability": "given at export",
            "fpr": f"chosen on validation for a false-positive rate of at most {self._percent}",
            "recall": f"chosen on validation for a recall of at least {self._percent}",
        }.get(self.aim, f"chosen on validation for the best {self.aim}")

    @property
    def _percent(self) -> str:
        return f"{100 * self.value:.10g}%"

    def cut(self, validation: Predictions) -> float:
        """The log-odds above which an example is taken for positive."""
        if self.aim == "probability":
            return math.log(self.value / (1 - self.value))
        scores, positive = _scores(validation), validation.labels == validation.positive
        if positive.all() or not positive.any():
            raise InputError("--threshold: validation has only one class. Give a probability.")
        cuts, counts = _cuts(scores), validation.counts
        if self.aim == "fpr":
            lowest = roc.lowest_cut(scores[~positive], counts[~positive], self.value)
            return float(cuts[cuts > lowest].min())
        if self.aim == "recall":
            highest = -roc.lowest_cut(-scores[positive], counts[positive], 1 - self.value)
            return float(cuts[cuts < highest].max())
        return _best_cut(_metrics()[self.aim], validation, cuts)


def at_cut(predictions: Predictions, cut: float) -> Predictions:
    positive = predictions.positive
    answers = np.where(_scores(predictions) > cut, positive, 1 - positive)
    return replace(predictions, predicted=answers)


def _metrics() -> dict[str, Metric]:
    """Those that a threshold can move."""
    found = registered_metrics().items()
    return {name: own for name, own in found if not (own.by_group or own.needs_probabilities)}


def _scores(predictions: Predictions) -> Floats:
    assert predictions.log_probabilities is not None
    return roc.log_odds(predictions.log_probabilities, predictions.positive)


def _cuts(scores: Floats) -> Floats:
    """Midway between neighbours, so that a rebuilt model gives each example the same answer."""
    edges = np.concatenate([[scores.min() - 1], np.sort(scores), [scores.max() + 1]])
    return (edges[:-1] + edges[1:])[np.diff(edges) > MIN_GAP] / 2


def _best_cut(metric: Metric, validation: Predictions, cuts: Floats) -> float:
    """Of tied ones, the nearest to the model's own."""
    tried = np.append(0, cuts[:: math.ceil(len(cuts) / MAX_TRIED)])
    tried = tried[np.abs(tried).argsort(kind="stable")]
    values = np.ravel([metric_samples(metric, at_cut(validation, c))[metric.name] for c in tried])
    if np.isnan(values).all():
        raise InputError(f"--threshold: {metric.name} is undefined on validation. Choose another.")
    return float(tried[np.nanargmax(values.round(12) * (1 if metric.higher_is_better else -1))])
