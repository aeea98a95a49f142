"""A batch of training examples, as a method sees it."""

from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor

T = TypeVar("T")


@dataclass(frozen=True)
class Batch:
    indices: Tensor
    """Each example's position in the training split."""
    inputs: Tensor
    labels: Tensor
    _groups: Tensor | None

    @property
    def groups(self) -> Tensor:
        return granted(self._groups)


def granted(group_labels: T | None) -> T:
    if group_labels is None:
        raise PermissionError("only a method that sets `needs_groups = True` sees group labels")
    return group_labels


def group_means(values: Tensor, groups: Tensor, count: int) -> Tensor:
    """The mean of per-example `values` in each of `count` groups, and 0 in an absent one."""
    means = torch.zeros(count, dtype=values.dtype, device=values.device)
    sizes = means.index_add(0, groups, torch.ones_like(values))
    return means.index_add(0, groups, values) / sizes.clamp(min=1)
