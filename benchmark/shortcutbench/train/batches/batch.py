"""A batch of examples, as a method sees it."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor


@dataclass(frozen=True)
class Batch:
    indices: Tensor
    """Each example's position among the `Examples` that it came from."""
    inputs: Tensor
    """Images from 0 to 1, padded tokens, vectors, or a frozen backbone's cached features."""
    labels: Tensor
    _groups: Tensor | None = None
    _attributes: Tensor | None = None
    _environments: Tensor | None = None

    @property
    def groups(self) -> Tensor:
        return granted(self._groups)

    @property
    def attributes(self) -> Tensor:
        return granted(self._attributes)

    @property
    def environments(self) -> Tensor:
        return granted(self._environments)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Tensor | slice) -> "Batch":
        parts: list[Any] = [part if part is None else part[rows] for part in vars(self).values()]
        return Batch(*parts)


def granted(group_labels: Tensor | None) -> Tensor:
    if group_labels is None:
        raise PermissionError("only a method that sets `needs_groups = True` sees group labels")
    return group_labels


def group_means(values: Tensor, groups: Tensor, count: int) -> Tensor:
    """The mean of per-example `values` in each of `count` groups, and 0 in an absent one."""
    means = torch.zeros(count, dtype=values.dtype, device=values.device)
    sizes = means.scatter_add(0, groups, torch.ones_like(values))
    return means.scatter_add(0, groups, values) / sizes.clamp(min=1)
