"""Heads that classify by the distance to each class's prototype."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from shortcutbench import FittedHead

SHARPNESS = 30.0
"""The authors' entropic scale. Distances between unit vectors differ too little to be logits."""


class PrototypeEnsemble(FittedHead):
    prototypes: Tensor
    """Of shape (heads, classes, width)."""
    scales: Tensor

    def __init__(self, classes: int) -> None:
        super().__init__(classes, "prototypes", "scales")

    def logits(self, features: Tensor) -> Tensor:
        apart = distances(directions(features), self.prototypes.flatten(0, 1))
        scores = -self.scales.abs()[:, None] * apart.unflatten(1, (-1, self.class_count))
        # This factor changes no answer, and keeps the probabilities from being all but even.
        return SHARPNESS * scores.softmax(2).mean(1).clamp(min=1e-30).log()


def directions(features: Tensor) -> Tensor:
    """Each row without its mean, at unit length."""
    return normalize(features - features.mean(1, keepdim=True), dim=1)


def distances(units: Tensor, prototypes: Tensor) -> Tensor:
    """From each unit vector to each prototype's direction."""
    # The root's slope is infinite at 0.
    return torch.sqrt((2 - 2 * units @ normalize(prototypes, dim=1).T).clamp(min=1e-8))
