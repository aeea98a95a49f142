"""The seam for a model that is not a torch module."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn


class FittedHead(nn.Module, ABC):
    """Holds a model that any library has fitted, as arrays whose shapes only the fit decides.

    A method names the arrays in `adapt`, and fills them with `hold` in `setup`.
    """

    def __init__(self, classes: int, *names: str) -> None:
        super().__init__()
        self.class_count = classes
        self._is_fitted = False
        for name in names:
            self.register_buffer(name, torch.empty(0))
        self.register_load_state_dict_pre_hook(_take_stored_shapes)

    @abstractmethod
    def logits(self, features: Tensor) -> Tensor:
        """From the arrays, in torch, so that predicting needs no other library."""

    def forward(self, features: Tensor) -> Tensor:
        # A method runs the model before the fit too, to get the features.
        if not self._is_fitted:
            return features.new_zeros(len(features), self.class_count)
        return self.logits(features)

    def hold(self, **arrays: NDArray[Any] | Tensor) -> None:
        """Keep a copy of each array, with its own shape and type."""
        for name, array in arrays.items():
            device = self.get_buffer(name).device
            setattr(self, name, torch.as_tensor(array).detach().to(device, copy=True).contiguous())
            self._is_fitted = True


def _take_stored_shapes(
    head: FittedHead, state: Mapping[str, Tensor], prefix: str, *_: object
) -> None:
    names = [name for name, _ in head.named_buffers(recurse=False) if prefix + name in state]
    head.hold(**{name: state[prefix + name] for name in names})
