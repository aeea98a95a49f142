"""Which group each row of a layer belongs to, and sums over each group's rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

_OWNERS: ContextVar[Tensor | None] = ContextVar("owners", default=None)


@contextmanager
def packed_rows(owners: Tensor) -> Iterator[None]:
    """Around layers whose rows are the tokens of all examples. `owners` has each row's example."""
    token = _OWNERS.set(owners)
    try:
        yield
    finally:
        _OWNERS.reset(token)


def declared_owners(rows: int) -> Tensor | None:
    owners = _OWNERS.get()
    return owners if owners is not None and owners.shape[0] == rows else None


@dataclass(frozen=True)
class Rows:
    """A row is an entry along a tensor's first axis."""

    slots: Tensor
    """Each row's group, from 0 to K - 1."""
    sizes: list[int]
    """Each group's number of rows. They are on the host, so that it need not wait."""
    is_sorted: bool = False

    def of_layer(self, rows: int, owners: Tensor | None) -> "Rows | None":
        """From the examples to a layer's rows, which are declared or else as many for each."""
        if owners is not None:
            slots = self.slots[owners]
            sizes = slots.bincount(minlength=len(self.sizes)).tolist()
            return Rows(slots, sizes, is_sorted=bool((slots.diff() >= 0).all()))
        each, rest = divmod(rows, len(self.slots))
        if rest or not each:
            return None
        sizes = [each * size for size in self.sizes]
        return self if each == 1 else Rows(self.slots.repeat_interleave(each), sizes)

    def sums(self, values: Tensor) -> Tensor:
        """From shape (rows, ...) to (K, the other entries), in at least float32."""
        flat = values if values.ndim == 2 else values.reshape(values.shape[0], -1)
        if flat.dtype == torch.float64:
            return self._members.double() @ flat
        return self._members.mm(flat.float())

    def products(self, left: Tensor, right: Tensor) -> Tensor:
        """From shapes (rows, ..., m) and (rows, ..., n) to K sums of m by n outer products."""
        rows, m, n = left.shape[0], left.shape[-1], right.shape[-1]
        # If each row's own product is smaller than the row, nothing needs sorting.
        if m * n * rows <= left.numel() + right.numel():
            return self.sums(left.reshape(rows, -1, m).mT @ right.reshape(rows, -1, n))
        lefts, rights = self._by_group(left), self._by_group(right)
        return torch.stack([a.T.mm(b) for a, b in zip(lefts, rights, strict=True)])

    def _by_group(self, values: Tensor) -> tuple[Tensor, ...]:
        values = values if self.is_sorted else values.index_select(0, self._order)
        each = values.shape[1:-1].numel()
        return values.flatten(0, -2).split_with_sizes([each * size for size in self.sizes])

    @cached_property
    def _members(self) -> Tensor:
        groups = torch.arange(len(self.sizes), device=self.slots.device)
        return (self.slots == groups[:, None]).float()

    @cached_property
    def _order(self) -> Tensor:
        return self.slots.argsort(stable=True)
