"""What merely moving a model's class thresholds achieves."""

import numpy as np

from shortcutbench.evaluate.predictions import Codes, Floats

MAX_ROUNDS = 3


def best_offsets(
    logits: Floats, labels: Codes, groups: Floats, average: Floats, worst_weight: float
) -> Floats:
    """Offsets on the logits that maximise a weighted mean of average and worst-group accuracy.

    `average`, and each row of `groups`, weighs the examples and adds up to 1. With two classes the
    optimum is exact. With more, each class's offset in turn is made the best that it can be.
    """
    classes = logits.shape[1]
    offsets, weights = np.zeros(classes), np.vstack([average, groups])
    for moved in [1] if classes == 2 else [*range(classes)] * MAX_ROUNDS:
        others = np.where(np.arange(classes) == moved, -np.inf, logits + offsets)
        # As the offset passes an example's gap, that example's answer becomes the moved class.
        gaps, was_right = others.max(1) - logits[:, moved], others.argmax(1) == labels
        order = gaps.argsort()
        changes = (weights * ((labels == moved).astype(float) - was_right))[:, order]
        accuracies = np.hstack([(weights @ was_right)[:, None], changes]).cumsum(1)
        scores = (1 - worst_weight) * accuracies[0] + worst_weight * accuracies[1:].min(0)
        edges = np.concatenate([[gaps.min() - 1], gaps[order], [gaps.max() + 1]])
        middles = (edges[:-1] + edges[1:]) / 2
        scores[np.diff(edges) < 1e-12] = -np.inf  # No offset parts gaps that only rounding does.
        tied = np.flatnonzero(scores >= scores.max() - 1e-12)
        offsets[moved] = middles[tied[np.abs(middles[tied] - offsets[moved]).argmin()]]
    return offsets
