"""Each group's training loss and weight, averaged between evaluations.

The monitor knows every example's group even when the method does not. Nothing flows back from it.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from shortcutbench.train.sampler import Indices


class Monitor:
    """Its sums stay on the device, so that a training step never waits for them."""

    def __init__(self, names: Sequence[str], groups: Indices, device: str) -> None:
        self._names = names
        # The examples that are in no group share a last column.
        self.groups = torch.tensor(np.where(groups >= 0, groups, len(names)), device=device)
        columns = len(names) + bool((groups < 0).any())
        self.sums = torch.zeros(3, columns, dtype=torch.float64, device=device)
        """Of the losses, the examples and the weights."""

    def add_losses(self, indices: Tensor, losses: Tensor) -> None:
        groups, losses = self.groups[indices], losses.detach().double()
        self.sums[0].scatter_add_(0, groups, losses)
        self.sums[1].scatter_add_(0, groups, torch.ones_like(losses))

    def add_weights(self, weights: Tensor, groups: Tensor | None) -> None:
        weights = weights.detach().to(self.sums)
        if groups is None:
            self.sums[2].add_(weights)
        else:
            self.sums[2].scatter_add_(0, groups, weights)

    def flush(self) -> dict[str, float]:
        """The means since the last call. Without reported weights, groups weigh their share."""
        losses, examples, weights = self.sums.tolist()
        self.sums.zero_()
        if not any(examples):
            return {}
        weights = weights if any(weights) else examples
        means = {"loss": sum(losses) / sum(examples)}
        for name, loss, count, weight in zip(self._names, losses, examples, weights, strict=False):
            means[f"group_weight.{name}"] = weight / sum(weights)
            if count:
                means[f"group_loss.{name}"] = loss / count
        return means
