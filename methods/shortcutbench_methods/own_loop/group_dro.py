from typing import get_args

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from shortcutbench import group_means
from shortcutbench_methods.own_loop.criterion import Criterion, batch_codes, codes, example_losses
from shortcutbench_methods.reweighting.group_dro import Form, reweigh, size_bonus


class GroupDROLoss(Criterion):
    """The loss of the method `group_dro`. `groups` has the group of every training example.

    Its weights are in its `state_dict`. They move only in training mode, with gradients on.
    """

    log_weights: Tensor
    bonus: Tensor

    def __init__(
        self,
        groups: ArrayLike | Tensor,
        *,
        form: Form = "exponentiated",
        eta: float = 0.01,
        adjustment: float = 0.0,
    ) -> None:
        super().__init__()
        if form not in get_args(Form) or not (eta >= 0 and adjustment >= 0):
            raise ValueError("form must be exponentiated or argmax, and eta and adjustment >= 0")
        sizes = codes(groups, "groups").bincount()
        self.form, self.eta = form, eta
        self.register_buffer("bonus", size_bonus(sizes.clamp(min=1), adjustment), persistent=False)
        # A number that no training example has is no group, and never gets any weight.
        self.register_buffer("log_weights", torch.where(sizes > 0, 0.0, -torch.inf))

    @property
    def weights(self) -> Tensor:
        return self.log_weights.softmax(0)

    def forward(self, logits: Tensor, labels: Tensor, groups: ArrayLike | Tensor) -> Tensor:
        self.to(logits.device)
        groups = batch_codes(groups, "groups", labels, len(self.bonus))
        losses = group_means(example_losses(logits, labels), groups, len(self.bonus))
        learns = self.training and torch.is_grad_enabled()
        eta = self.eta if learns else 0.0
        weights, log_weights = reweigh(self.log_weights, losses, self.bonus, self.form, eta)
        if learns:  # One batch that overflows must not spoil the weights for good.
            self.log_weights = log_weights.where(losses.isfinite().all(), self.log_weights)
        return (weights * losses).sum()
