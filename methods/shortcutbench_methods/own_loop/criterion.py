"""What the losses have in common."""

from contextlib import AbstractContextManager, nullcontext

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.nn.functional import cross_entropy


class Criterion(nn.Module):
    """Called with a batch's logits and labels, and its values of `column` if it has one."""

    column: str | None = "group"

    def recording(self) -> AbstractContextManager[None]:
        """The forward pass goes under this. Only a loss that needs group gradients uses it."""
        return nullcontext()


def example_losses(logits: Tensor, labels: Tensor) -> Tensor:
    return cross_entropy(at_least_float32(logits), labels, reduction="none")


def at_least_float32(logits: Tensor) -> Tensor:
    return logits.to(torch.promote_types(logits.dtype, torch.float32))


def codes(values: ArrayLike | Tensor, name: str, count: int | None = None) -> Tensor:
    """One whole number from 0 for each example, which is below `count` if that is given."""
    advice = f"{name} must hold one whole number for each example, counting from 0"
    try:
        found = values if isinstance(values, Tensor) else torch.tensor(np.array(values))
    except (TypeError, ValueError) as error:
        raise ValueError(f"{advice}. For names, use pandas.factorize") from error
    if found.ndim != 1 or not len(found) or found.is_floating_point() or found.min() < 0:
        raise ValueError(advice)
    if count is not None and found.max() >= count:
        raise ValueError(f"{name} has {int(found.max())}, but the loss knows only 0 to {count - 1}")
    return found.long()


def batch_codes(values: ArrayLike | Tensor, name: str, labels: Tensor, count: int | None) -> Tensor:
    found = codes(values, name, count).to(labels.device)
    if len(found) != len(labels):
        raise ValueError(f"found {len(found)} {name} for {len(labels)} labels. Give the batch's")
    return found
