"""The built-in metrics."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import ClassVar

import numpy as np

from shortcutbench.evaluate import roc
from shortcutbench.evaluate.metrics import Metric
from shortcutbench.evaluate.predictions import Codes, Floats, Predictions

CALIBRATION_BINS = 15


class Accuracy(Metric):
    """The share of the examples that are classified correctly."""

    name, title, bounds = "acc", "Per example", (0, 1)

    def compute(self, predictions: Predictions) -> Floats:
        return (predictions._size - predictions.total(~predictions.correct)) / predictions._size


class GroupAccuracy(Metric):
    """Each group's accuracy."""

    name, title, bounds = "group_acc", "{}", (0, 1)
    needs_groups = by_group = True

    def compute(self, predictions: Predictions) -> Floats:
        return predictions.group_acc


class WorstGroupAccuracy(Metric):
    """The lowest accuracy of a group that has examples."""

    name, title, bounds = "worst_group_acc", "Worst group", (0, 1)
    needs_groups, worst_of = True, "groups"

    def compute(self, predictions: Predictions) -> Floats:
        return np.fmin.reduce(predictions.group_acc)


class MeanGroupAccuracy(Metric):
    """The unweighted mean of the groups' accuracies."""

    name, title, bounds = "mean_group_acc", "Group mean", (0, 1)
    needs_groups = True

    def compute(self, predictions: Predictions) -> Floats:
        return np.nanmean(predictions.group_acc, axis=0)


class PercentileGroupAccuracy(Metric):
    """The 10th percentile of the groups' accuracies, interpolated linearly as in WILDS."""

    name, title, bounds = "p10_group_acc", "10th percentile group", (0, 1)
    needs_groups, worst_of = True, "groups"

    def compute(self, predictions: Predictions) -> Floats:
        # np.nanpercentile loops over the samples in Python, and takes longer than all the rest.
        ranked = np.sort(predictions.group_acc, axis=0)  # NaN comes last.
        rank, samples = 0.1 * (np.isfinite(ranked).sum(axis=0) - 1), np.arange(ranked.shape[1])
        below, above = ranked[rank.astype(int), samples], ranked[np.ceil(rank).astype(int), samples]
        return below + rank % 1 * (above - below)


class TrainWeightedAccuracy(Metric):
    """The training groups' accuracies, weighted by their shares of the training split."""

    name, title, bounds = "train_weighted_acc", "Train-weighted", (0, 1)
    needs_groups = True

    def compute(self, predictions: Predictions) -> Floats:
        partition = predictions.partition
        scored = (
            predictions
            if partition is predictions.groups
            else replace(predictions, groups=partition)
        )
        by_name = dict(zip(partition.names, scored.group_acc, strict=True))
        sizes = {name: size for name, size in predictions.train_sizes.items() if size}
        missing = np.full(predictions.counts.shape[1], np.nan)
        terms = [size * by_name.get(name, missing) for name, size in sizes.items()]
        return np.sum(terms or [missing], axis=0) / sum(sizes.values())


class WorstClassAccuracy(Metric):
    """The lowest accuracy of a class that has examples."""

    name, title, bounds = "worst_class_acc", "Worst class", (0, 1)
    worst_of = "classes"

    def compute(self, predictions: Predictions) -> Floats:
        actual, hits, _ = predictions._class_totals
        return np.fmin.reduce(hits / actual)


class MacroF1(Metric):
    """The unweighted mean of the F1 scores of the classes that have examples."""

    name, title, bounds = "macro_f1", "Macro F1", (0, 1)

    def compute(self, predictions: Predictions) -> Floats:
        actual, hits, predicted = predictions._class_totals
        scores = 2 * hits / np.maximum(actual + predicted[: len(actual)], 1)
        return scores.sum(axis=0) / (actual > 0).sum(axis=0)


class MatthewsCorrelation(Metric):
    """Matthews correlation: 0 for a constant prediction, and undefined for a constant label."""

    name, title, bounds = "mcc", "MCC", (-1, 1)

    def compute(self, predictions: Predictions) -> Floats:
        actual, hits, predicted = (n / predictions._size for n in predictions._class_totals)
        chance = (actual * predicted[: len(actual)]).sum(axis=0)
        of_labels, of_model = (1 - (shares**2).sum(axis=0) for shares in (actual, predicted))
        correlation = (hits.sum(axis=0) - chance) / np.sqrt(of_labels * of_model)
        return np.where(of_labels > 0, np.where(of_model > 0, correlation, 0), np.nan)


class AUROC(Metric):
    """The area under the ROC curve. Above two classes, the mean of one against the rest."""

    name, title, bounds = "auroc", "AUROC", (0, 1)
    needs_probabilities = True

    def compute(self, predictions: Predictions) -> Floats:
        assert predictions.log_probabilities is not None
        logs = predictions.log_probabilities[:, : predictions.classes]
        areas = _areas(logs, predictions.labels, predictions.counts, range(logs.shape[1]))
        return areas.sum(axis=0) / len(areas)


class WorstGroupAUROC(Metric):
    """The lowest AUROC among the examples that share a value of the attribute."""

    name, title, bounds = "worst_group_auroc", "Worst-group AUROC", (0, 1)
    needs_groups, needs_probabilities, worst_of = True, True, "groups"

    def compute(self, predictions: Predictions) -> Floats:
        assert predictions.log_probabilities is not None
        logs = predictions.log_probabilities[:, : predictions.classes]
        worst = np.full(predictions.counts.shape[1], np.nan)
        for rows in predictions.partition.rows_by_attribute():
            labels = predictions.labels[rows]
            if len(present := np.unique(labels)) > 1:
                areas = _areas(logs[rows], labels, predictions.counts[rows], present)
                worst = np.fmin(worst, np.nanmean(areas, axis=0))
        return worst


def _areas(logs: Floats, labels: Codes, counts: Floats, classes: Iterable[int]) -> Floats:
    """For each of `classes` against the rest. Two classes have one curve between them."""
    if logs.shape[1] == 2:
        return roc.area(roc.log_odds(logs, 1), labels == 1, counts)[None]
    return np.array([roc.area(logs[:, k], labels == k, counts) for k in classes])


class RecallAtRate(Metric):
    """The positive class's recall, at the best threshold for a false-positive rate."""

    bounds, needs_probabilities = (0, 1), True
    false_positive_rate: ClassVar[float]

    def compute(self, predictions: Predictions) -> Floats:
        assert predictions.log_probabilities is not None
        if predictions.classes != 2:
            return np.full(predictions.counts.shape[1], np.nan)
        scores = roc.log_odds(predictions.log_probabilities, predictions.positive)
        positive = predictions.labels == predictions.positive
        return roc.recall_at(scores, positive, predictions.counts, self.false_positive_rate)


class RecallAt1Percent(RecallAtRate):
    """The recall of the positive one of two classes, at a false-positive rate of 1%."""

    name, title, false_positive_rate = "recall_at_1pct_fpr", "Recall at 1% FPR", 0.01


class RecallAt5Percent(RecallAtRate):
    """The recall of the positive one of two classes, at a false-positive rate of 5%."""

    name, title, false_positive_rate = "recall_at_5pct_fpr", "Recall at 5% FPR", 0.05


class RecallAt10Percent(RecallAtRate):
    """The recall of the positive one of two classes, at a false-positive rate of 10%."""

    name, title, false_positive_rate = "recall_at_10pct_fpr", "Recall at 10% FPR", 0.1


def _log_probability(predictions: Predictions, classes: Codes) -> Floats:
    assert predictions.log_probabilities is not None
    return predictions.log_probabilities[np.arange(len(classes)), classes]


class CalibrationError(Metric):
    """The gap between confidence and accuracy, averaged over 15 equally wide bins by their size."""

    name, title, bounds = "ece", "ECE", (0, 1)
    higher_is_better, needs_probabilities = False, True

    def compute(self, predictions: Predictions) -> Floats:
        confidence = np.exp(_log_probability(predictions, predictions.predicted))
        bins = np.ceil(confidence * CALIBRATION_BINS).astype(np.int64)
        gaps = predictions.total(confidence - predictions.correct, by=bins)
        return np.abs(gaps).sum(axis=0) / predictions._size


class Loss(Metric):
    """The mean cross-entropy, in nats."""

    name, title, bounds = "loss", "Loss", (0, math.inf)
    higher_is_better, in_percent, needs_probabilities = False, False, True

    def compute(self, predictions: Predictions) -> Floats:
        losses = -_log_probability(predictions, predictions.labels)
        return predictions.group_means(losses) if self.by_group else predictions.mean(losses)


class GroupLoss(Loss):
    """Each group's mean cross-entropy."""

    name, title = "group_loss", "{} loss"
    needs_groups = by_group = True
