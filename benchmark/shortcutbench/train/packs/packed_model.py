"""The trials' models as one, whose tensors are stacks."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from functools import partial
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call

from shortcutbench.models.classifier import Classifier
from shortcutbench.train.packs.stacking import Stacked, Trained, is_plain

T = TypeVar("T")

ROWS_AT_ONCE = 1024


class PackedModel(nn.Module):
    def __init__(self, models: Sequence[Classifier]) -> None:
        super().__init__()
        Stacked.of([_unregistered(model) for model in models])  # They must be equal.
        self.model = deepcopy(models[0])
        for layer in self.model.modules():
            if isinstance(layer, nn.Linear) and type(layer).forward is nn.Linear.forward:
                vars(layer).setdefault("forward", partial(_linear, layer))
        self._own = [
            {
                name: tensor.detach()
                for name, tensor in (*own.named_parameters(), *own.named_buffers())
            }
            for own in models
        ]
        self.stacks = Stacked.of(self._own).tensors
        self.trainable = [self.stacks[name].requires_grad_() for name in self.model.trainable]

    def hand_back(self) -> None:
        """Bring each trial's own model up to date."""
        for name, stack in self.stacks.items():
            for own, values in zip(self._own, stack.detach(), strict=True):
                own[name].copy_(values)

    def forward(self, function: Callable[[], T]) -> T:
        return function()

    def holding(self, tensors: Mapping[str, Tensor], function: Callable[[], T]) -> T:
        """Under `vmap`: call it while `model` has one trial's tensors."""
        self.model.trainable = {name: tensors[name] for name in self.model.trainable}  # type: ignore[misc]
        for tensor in self.model.trainable.values():
            tensor.__class__ = Trained
        return functional_call(self, {f"model.{n}": t for n, t in tensors.items()}, (function,))

    @torch.no_grad()
    def logits(self, stacks: Mapping[str, Tensor], inputs: Tensor) -> Tensor:
        """Of shape (models, examples, classes), in evaluation mode."""
        of_all = torch.vmap(
            lambda own, rows: functional_call(self.model, own, rows).logits, (0, None)
        )
        self.model.eval()
        parts = [of_all(stacks, rows) for rows in inputs.split(ROWS_AT_ONCE)]
        self.model.train()
        return torch.cat(parts, dim=1)


def _linear(layer: nn.Linear, inputs: Tensor) -> Tensor:
    """In this order, the layers that read one batch make one matrix product."""
    if inputs.ndim != 2 or layer.bias is None:
        return nn.Linear.forward(layer, inputs)
    return (layer.weight @ inputs.T + layer.bias[:, None]).T


def _unregistered(model: Classifier) -> dict[str, object]:
    """What its modules hold beside their parameters and buffers. A pack reads the first trial's."""
    of_any_module = vars(nn.Module()).keys() - {"training"}
    return {
        f"{path}.{name}": _comparable(value)
        for path, module in model.named_modules()
        for name, value in vars(module).items()
        if name not in of_any_module
    }


def _comparable(value: object) -> object:
    if isinstance(value, Tensor | np.ndarray) and not isinstance(value, nn.Parameter):
        return repr(value.tolist())
    if isinstance(value, dict | list | tuple):
        return (*map(_comparable, value.items() if isinstance(value, dict) else value),)
    return value if is_plain(value) else None
