"""The seam for a model that is not a torch module."""

from collections.abc import Mapping
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn


class FittedHead(nn.Module):
    """Holds a model that any library has fitted, as arrays whose shapes only the fit decides.

    A method names the arrays in `adapt`, and fills them with `hold` in `setup`. A subclass gives
    `forward`, which computes logits from them in torch, so that predicting needs no other library.
    """

    def __init__(self, *names: str) -> None:
        super().__init__()
        for name in names:
            self.register_buffer(name, torch.empty(0))
        self.register_load_state_dict_pre_hook(_take_stored_shapes)

    def hold(self, **arrays: NDArray[Any] | Tensor) -> None:
        """Keep a copy of each array, with its own shape and type."""
        for name, array in arrays.items():
            device = self.get_buffer(name).device
            setattr(self, name, torch.as_tensor(array).detach().to(device, copy=True).contiguous())


def _take_stored_shapes(
    head: FittedHead, state: Mapping[str, Tensor], prefix: str, *_: object
) -> None:
    names = [name for name, _ in head.named_buffers(recurse=False) if prefix + name in state]
    head.hold(**{name: state[prefix + name] for name in names})
