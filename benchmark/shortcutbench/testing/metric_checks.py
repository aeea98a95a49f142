"""The checks of metrics. Each one's docstring is what it claims."""

from dataclasses import replace

import numpy as np

from shortcutbench.evaluate.metrics import metric_samples
from shortcutbench.evaluate.predictions import Floats, Predictions
from shortcutbench.evaluate.splits import ScoredRows
from shortcutbench.testing.fixtures import FixtureDataset
from shortcutbench.testing.plugin_under_test import NotApplicableError, PluginUnderTest, require

MODELS = 8
EXAMPLES = 37
"""Few enough to leave the groups unequal, so that the averages of their accuracies differ."""


def computes(tested: PluginUnderTest) -> None:
    """it gives predictions a finite value within its bounds"""
    low, high = tested.instance.bounds
    for seed in range(MODELS):
        values = _values(tested, _predictions(seed))
        require(
            np.isfinite(values).all() and low <= values.min() <= values.max() <= high,
            f"`compute` returned {values.ravel()}. Return a finite number, or widen `bounds`.",
        )


def resamples(tested: PluginUnderTest) -> None:
    """a bootstrap sample gets the value of its examples written out"""
    predictions = _predictions(0)
    rows = np.arange(len(predictions.labels))
    counts = np.random.default_rng(0).integers(4, size=(len(rows), 3))
    found = _values(tested, replace(predictions, resamples=counts.astype(np.float64)))
    expected = [_values(tested, predictions.take(rows.repeat(own))) for own in counts.T]
    require(
        np.allclose(found, np.hstack(expected), equal_nan=True),
        "they differ, so its intervals would be wrong. Sum over examples only with `mean`, "
        "`group_means` and `total`, or else return one number from the arrays alone.",
    )


def declares_its_direction(tested: PluginUnderTest) -> None:
    """a perfect model does not score worse than a random one"""
    perfect = _values(tested, _predictions(0, skill=20)).mean()
    random = [_values(tested, _predictions(seed)).mean() for seed in range(MODELS)]
    if min(random) <= perfect <= max(random):
        raise NotApplicableError("it does not tell them apart")
    rises = bool(perfect > max(random))
    require(
        rises == tested.instance.higher_is_better,
        f"it gets a {'higher' if rises else 'lower'} value. Set `higher_is_better = {rises}`.",
    )


def declares_its_evaluation_groups(tested: PluginUnderTest) -> None:
    """it reads groups exactly when it says so"""
    reads_groups = False
    for predictions in map(_predictions, range(MODELS)):
        moved = predictions.take(np.roll(np.arange(len(predictions.labels)), 1))
        regrouped = replace(predictions, groups=moved.groups, partition=moved.partition)
        reads_groups |= not np.allclose(_values(tested, predictions), _values(tested, regrouped))
    require(
        reads_groups == tested.instance.needs_groups,
        f"other group labels give {'other' if reads_groups else 'the same'} values. "
        f"Set `needs_groups = {reads_groups}`.",
    )


def _predictions(seed: int, skill: float = 0) -> Predictions:
    data = FixtureDataset().load()
    labels = data.splits["val"].labels[:EXAMPLES]
    logits = np.random.default_rng(seed).normal(size=(len(labels), 2)) + skill * np.eye(2)[labels]
    return ScoredRows(data, "val", np.arange(len(labels))).predictions(logits)


def _values(tested: PluginUnderTest, predictions: Predictions) -> Floats:
    if not tested.instance.needs_probabilities:
        predictions = replace(predictions, log_probabilities=None)
    return np.array([*metric_samples(tested.instance, predictions).values()])
