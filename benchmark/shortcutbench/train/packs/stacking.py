"""What a pack holds of its trials.

Whatever differs between them is a stack of tensors, and all else is checked to be equal. Under
`torch.vmap`, any Python value that a step computes is therefore right for every trial.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn


class CannotPackError(Exception):
    """The trials must train alone. The message says why."""


def is_plain(value: Any) -> bool:
    """Whether it cannot change in place, and holds no tensor."""
    if isinstance(value, tuple | frozenset):
        return all(map(is_plain, value))
    return isinstance(value, int | float | str | None)


def is_numeric(setting: Any) -> bool:
    """Whether a tensor can stand for it."""
    entries = setting if isinstance(setting, tuple) and setting else [setting]
    return all(isinstance(entry, float) for entry in entries)


@dataclass
class Stacked:
    """Named values of every trial, such as their methods' state."""

    tensors: dict[str, Tensor]
    shared: dict[str, Any]

    @classmethod
    def of(cls, trials: Sequence[Mapping[str, Any]]) -> Self:
        if any(own.keys() != trials[0].keys() for own in trials):
            raise CannotPackError("its trials keep different things")
        stacked = cls({}, {})
        for name, first in trials[0].items():
            values = [own[name] for own in trials]
            if isinstance(first, Tensor) and not first.requires_grad:
                stacked.tensors[name] = torch.stack(values)
            elif is_plain(first) and all(value == first for value in values):
                stacked.shared[name] = first
            else:
                raise CannotPackError(f"{name} is neither a tensor nor one plain value for all")
        return stacked

    def of_trial(self, index: int) -> dict[str, Any]:
        return self.shared | {name: stack[index] for name, stack in self.tensors.items()}

    def keep(self, values: Mapping[str, Any]) -> dict[str, Tensor]:
        """Under `vmap`, as a step leaves them. The tensors are returned, to pass out of it."""
        self.shared = {name: own for name, own in values.items() if not isinstance(own, Tensor)}
        for name in (name for name, own in self.shared.items() if not is_plain(own)):
            raise CannotPackError(f"{name} is neither a tensor nor a plain value")
        return {name: own.detach() for name, own in values.items() if isinstance(own, Tensor)}


class Trained(nn.Parameter):
    """Under `vmap` a tensor says that it needs no gradient, and a penalty would pass it over."""

    requires_grad = property(lambda _: True)


class _WithStack(torch.autograd.Function):
    @staticmethod
    def forward(function: Callable[[Tensor], Tensor], tensor: Tensor) -> Tensor:
        raise CannotPackError("an update does not depend on the model")

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        pass

    @staticmethod
    def vmap(
        info: Any, in_dims: Any, function: Callable[[Tensor], Tensor], tensor: Tensor
    ) -> tuple[Tensor, int]:
        return function(tensor.movedim(in_dims[1], 0)), 0


def with_stack(function: Callable[[Tensor], Tensor], tensor: Tensor) -> Tensor:
    """From under `vmap`, call it once, on all the trials' tensors. It may use autograd."""
    return _WithStack.apply(function, tensor)
