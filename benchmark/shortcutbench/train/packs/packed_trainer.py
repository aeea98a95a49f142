"""What a method's `step` takes for its trainer while it runs under `torch.vmap`."""

from collections import Counter
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from shortcutbench.models.classifier import Classifier, Output
from shortcutbench.models.heads import LinearHead
from shortcutbench.train.batches.batch import Batch
from shortcutbench.train.trainer import Trainer
from shortcutbench.train.updates.gradients import (
    ExampleLoss,
    GroupGradients,
    GroupGradientStrategies,
    Membership,
    cross_entropy_by_class,
    example_cross_entropy,
)


class PackedHead(LinearHead):
    """Its weight and bias are set anew at each step."""

    def __init__(self) -> None:
        nn.Module.__init__(self)

    def forward(self, features: Tensor) -> Tensor:
        # In this order and layout, the heads that share a batch make one matrix product.
        return (self.weight.clone() @ features.T + self.bias[:, None]).T


class PackedTrainer:
    """It changes nothing, but notes what a trainer would do. The pack then does that for all."""

    def __init__(self, first: Trainer, model: Classifier, groups: int) -> None:
        self.device, self.batch_size = first.device, first.batch_size
        self.step, self.total_steps = first.step, first.total_steps
        self.events: dict[str, Any] = Counter()
        self.noted: dict[str, Tensor] = {}
        self._model = model
        self._groups = torch.arange(groups, device=first.device)

    def forward(self, batch: Batch) -> Output:
        output = self._model(batch.inputs)
        _, self.noted["losses"] = cross_entropy_by_class(output.logits.detach(), batch)
        return output

    def group_gradients(
        self, batch: Batch, loss: ExampleLoss = example_cross_entropy
    ) -> GroupGradients:
        """Every group must be in the batch, since no shape may depend on a trial's values."""
        members = (batch.groups == self._groups[:, None]).float()
        shares = members / members.sum(1, keepdim=True)
        membership = Membership(self._groups, batch.groups, shares, np.empty(0, np.int64))
        strategies = GroupGradientStrategies(self._model, None)
        _, self.noted["losses"], gradients = strategies.head_gradients(batch, membership, loss)
        return GroupGradients(self._groups, shares @ self.noted["losses"], gradients)

    def log_weights(self, weights: Tensor, groups: Tensor | None = None) -> None:
        self.noted["weights"] = weights.detach()

    def minimize(self, loss: Tensor) -> None:
        self.noted["loss"] = loss

    def descend(self, gradient: Tensor) -> None:
        self.noted["gradient"] = gradient.detach()
