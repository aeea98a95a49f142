"""How a network that trains no more is run fastest: for frozen features, and for predictions."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from shortcutbench.fast_paths import fast_paths_on
from shortcutbench.models.backbones.base import ImageBackbone, VisionTransformer, backbone_in
from shortcutbench.models.backbones.text import PADDING, TextBackbone

TOKENS_PER_THREAD = 1024
"""Enough for a core's full matrix rate. Larger activations are mapped afresh at every layer."""
CONVOLUTION_PATCH = 16
"""A convolutional network counts as a transformer with patches of this side."""

Rows = NDArray[np.int64]


def use_channels_last(network: nn.Module) -> None:
    """A CPU convolves in that layout, and would otherwise convert at every layer.

    Such weights cannot be saved, and a plugin's own layers may need the usual layout.
    """
    backbone = backbone_in(network)
    if isinstance(backbone, ImageBackbone) and backbone.mean.is_cpu and fast_paths_on():
        for layer in backbone.modules():
            if isinstance(layer, nn.Conv2d):
                layer.to(memory_format=torch.channels_last)


@torch.no_grad()
def infer(
    run: Callable[[Tensor], Tensor],
    batch: NDArray[Any],
    network: nn.Module,
    device: torch.device,
    batch_size: int,
) -> NDArray[Any]:
    """What `run`, which calls `network`, gives for a batch that it is handed `in_parts`."""
    order, outputs = [], []
    for rows, part in in_parts(batch, network, device, batch_size):
        order.append(rows)
        # Copied, since a first token's features are a view that holds all tokens in memory.
        outputs.append(run(torch.from_numpy(part).to(device)).clone())
    return torch.cat(outputs).cpu().numpy()[np.concatenate(order).argsort()]


def in_parts(
    batch: NDArray[Any], network: nn.Module, device: torch.device, batch_size: int
) -> Iterator[tuple[Rows, NDArray[Any]]]:
    """The parts in which to run pixels, tokens or vectors, each with its positions in `batch`.

    Texts of similar length go together, and a GPU gets `batch_size` of them at a time.
    """
    backbone, rows = backbone_in(network), np.arange(len(batch))
    is_limited = device.type == "cpu" and fast_paths_on()
    limit = TOKENS_PER_THREAD * torch.get_num_threads()
    if isinstance(backbone, TextBackbone):
        lengths = (batch[..., 0] != PADDING).sum(axis=1)
        if fast_paths_on():
            rows = (-lengths).argsort(kind="stable")
        while len(rows):
            count = max(1, limit // lengths[rows[0]]) if is_limited else batch_size
            own, rows = rows[:count], rows[count:]
            yield own, batch[own, : lengths[own].max()]
    elif isinstance(backbone, ImageBackbone) and is_limited:
        is_transformer = isinstance(backbone, VisionTransformer)
        patch: Any = backbone.patch_size if is_transformer else CONVOLUTION_PATCH
        tokens = len(batch) * (batch.shape[-1] / patch) ** 2
        for own in np.array_split(rows, min(len(rows), int(np.ceil(tokens / limit)))):
            yield own, batch[own[0] : own[-1] + 1]
    else:
        yield rows, batch
