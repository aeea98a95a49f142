"""Heads that can differentiate several losses at once, for when nothing else trains."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

Pullback = Callable[[Tensor], Tensor]
"""From K losses' gradients in the logits, of shape (K, examples, classes), to their flat gradients
in the head's trainable tensors."""


class ManyGradients(ABC):
    @abstractmethod
    def logits_and_pullback(self, features: Tensor) -> tuple[Tensor, Pullback]:
        """The logits, outside autograd, and the way back from several losses of them."""


class LinearHead(nn.Linear, ManyGradients):
    def logits_and_pullback(self, features: Tensor) -> tuple[Tensor, Pullback]:
        def pullback(slopes: Tensor) -> Tensor:
            by_class = slopes.mT.contiguous()
            return torch.cat([(by_class @ features).flatten(1), by_class.sum(2)], dim=1)

        with torch.no_grad():
            return self.forward(features), pullback


class SingleLogitHead(nn.Linear):
    """Two classes, of which the first keeps a logit of 0, as in logistic regression.

    It has both rows, so that whatever reads or refits a linear head works on it.
    """

    def __init__(self, width: int) -> None:
        super().__init__(width, 2)
        nn.init.zeros_(self.bias)
        nn.init.zeros_(self.weight)
        nn.init.xavier_uniform_(self.weight[1:])

    def forward(self, features: Tensor) -> Tensor:
        first, second = super().forward(features).unbind(1)
        return torch.stack([first.detach(), second], dim=1)


class GroupLogits(nn.Module):
    """A logit for each training group, from which any mix of the groups gives class logits."""

    classes: Tensor
    """Each group's."""
    sizes: Tensor
    drawn: Tensor
    """How often training has seen each group, which is the prior that `linear` learns."""
    mix: Tensor

    def __init__(self, width: int, classes: int, sizes: Sequence[int]) -> None:
        super().__init__()
        self.linear = nn.Linear(width, len(sizes))
        self.class_count = classes
        self.register_buffer("classes", torch.zeros(len(sizes), dtype=torch.long))
        self.register_buffer("sizes", torch.tensor(sizes).float())
        self.register_buffer("drawn", torch.ones(len(sizes), dtype=torch.long))
        self.register_buffer("mix", self.sizes.clone())

    def evidence(self, features: Tensor) -> Tensor:
        """The log-likelihood of each group, up to a constant."""
        return self.linear(features) - self.drawn.log()

    def forward(self, features: Tensor) -> Tensor:
        return mixed_logits(self.evidence(features), self.mix, self.classes, self.class_count)


def mixed_logits(evidence: Tensor, mix: Tensor, classes: Tensor, class_count: int) -> Tensor:
    is_own = classes == torch.arange(class_count, device=classes.device)[:, None]
    # A floor, since a class whose groups have no weight must still get a finite logit.
    weights = (is_own * mix / mix.sum()).log().clamp(min=-1e4)
    return (evidence[:, None] + weights).logsumexp(2)
