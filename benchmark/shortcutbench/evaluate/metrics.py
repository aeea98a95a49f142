"""Metrics of one split. All are fractions, and one that is undefined for the data is None."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax

from shortcutbench.data.dataset import Codes

Metrics = dict[str, float | None]
Floats = NDArray[np.floating]
Mask = NDArray[np.bool_]

CALIBRATION_BINS = 15


def compute_metrics(
    logits: Floats,
    labels: Codes,
    members: Mapping[str, Mask],
    train_sizes: Mapping[str, int],
    predictions: Codes | None = None,
) -> Metrics:
    """Score logits of shape (examples, classes). The groups in `members` may overlap."""
    log_probabilities = log_softmax(logits.astype(np.float64), axis=1)
    examples = np.arange(len(labels))
    losses = -log_probabilities[examples, labels]
    predictions = logits.argmax(axis=1) if predictions is None else predictions
    correct = predictions == labels
    present = {name: mask for name, mask in members.items() if mask.any()}
    group_acc = {name: float(correct[mask].mean()) for name, mask in present.items()}
    return {
        "acc": float(correct.mean()),
        "worst_group_acc": min(group_acc.values()),
        "mean_group_acc": sum(group_acc.values()) / len(group_acc),
        "train_weighted_acc": train_weighted(group_acc, train_sizes),
        "worst_class_acc": min(float(correct[labels == k].mean()) for k in np.unique(labels)),
        "auroc": auroc(log_probabilities, labels),
        "mcc": matthews_correlation(predictions, labels, classes=logits.shape[1]),
        "ece": calibration_error(np.exp(log_probabilities[examples, predictions]), correct),
        "loss": float(losses.mean()),
        **{f"group_acc.{name}": value for name, value in group_acc.items()},
        **{f"group_loss.{name}": float(losses[mask].mean()) for name, mask in present.items()},
        **{f"group_size.{name}": int(mask.sum()) for name, mask in present.items()},
    }


def train_weighted(group_acc: Mapping[str, float], train_sizes: Mapping[str, int]) -> float | None:
    """Group accuracies weighted by training share; undefined if a training group is missing."""
    trained = {name: size for name, size in train_sizes.items() if size}
    if not trained.keys() <= group_acc.keys():
        return None
    return sum(size * group_acc[name] for name, size in trained.items()) / sum(trained.values())


def auroc(scores: Floats, labels: Codes) -> float | None:
    """The mean over classes of one against the rest; undefined if a class is missing."""
    classes = scores.shape[1]
    if len(np.unique(labels)) < classes:
        return None
    if classes == 2:
        # The log-odds still rank examples whose probability has rounded to 1.
        return _binary_auroc(scores[:, 1] - scores[:, 0], labels == 1)
    return sum(_binary_auroc(scores[:, k], labels == k) for k in range(classes)) / classes


def _binary_auroc(scores: Floats, positive: Mask) -> float:
    """The chance that a positive outscores a negative, with ties counting half."""
    negatives = np.sort(scores[~positive])
    below = np.searchsorted(negatives, scores[positive], side="left")
    below_or_tied = np.searchsorted(negatives, scores[positive], side="right")
    return float((below + below_or_tied).mean() / (2 * len(negatives)))


def matthews_correlation(predictions: Codes, labels: Codes, classes: int) -> float:
    """By convention 0 when either the predictions or the labels are constant."""
    predicted = np.bincount(predictions, minlength=classes) / len(labels)
    actual = np.bincount(labels, minlength=classes) / len(labels)
    spread = np.sqrt((1 - predicted @ predicted) * (1 - actual @ actual))
    return float(((predictions == labels).mean() - predicted @ actual) / spread) if spread else 0.0


def calibration_error(confidence: Floats, correct: Mask) -> float:
    """The gap between confidence and accuracy, averaged over equally wide bins by their size."""
    bins = np.ceil(confidence * CALIBRATION_BINS).astype(np.int64)
    return float(np.abs(np.bincount(bins, weights=confidence - correct)).sum() / len(correct))
