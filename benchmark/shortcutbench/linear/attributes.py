"""Attributes that are not known, predicted from those that are."""

import torch
from torch import Tensor

from shortcutbench.linear.heads import example_weights, group_shares
from shortcutbench.linear.moments import Moments, chunks
from shortcutbench.linear.regression import head_logits, solve_linear

INVERSE_STRENGTH = 0.01


def fill_attributes(
    features: Tensor,
    labels: Tensor,
    attributes: Tensor,
    moments: Moments,
    inverse_strength: float = INVERSE_STRENGTH,
) -> Tensor:
    """Replace each -1 by the answer of a logistic regression on the standardised features.

    Each known group weighs the same, so that the class does not stand in for the attribute.
    """
    known = attributes >= 0
    values, targets = attributes[known].unique(return_inverse=True)
    groups = labels[known] * len(values) + targets
    weights = len(groups) * example_weights(groups, group_shares(groups, 1))
    points = moments.standardized(features[known])
    head = solve_linear(points, targets, len(values), weights[None], [1 / inverse_strength])[0, 0]
    answers = [
        head_logits(head, moments.standardized(features[rows])).argmax(0)
        for rows in chunks(features)
    ]
    return attributes.where(known, values[torch.cat(answers)])
