"""The attention pool of CLIP's ResNets, computed for the one token whose output is read.

With a single query, the key projection can be applied to that query, and the value projection to
the weighted sum of the tokens. No token is then projected on its own.
"""

from typing import Any

import torch
from torch import Tensor, nn

from shortcutbench.fast_paths import fast_paths_on


class OneQueryPool(nn.Module):
    """Takes over the weights of open_clip's `AttentionPool2d`, under the same names."""

    def __init__(self, pool: Any) -> None:
        super().__init__()
        self.positional_embedding = pool.positional_embedding
        self.k_proj, self.q_proj, self.v_proj = pool.k_proj, pool.q_proj, pool.v_proj
        self.c_proj = pool.c_proj
        self.by_head = (pool.num_heads, -1)

    def forward(self, maps: Tensor) -> Tensor:
        # The letters are n for examples, h for heads, d for a head's width and c for channels.
        cells, positions = maps.flatten(2), self.positional_embedding
        query = self.q_proj(cells.mean(2) + positions[0]).unflatten(1, self.by_head)
        query = query * query.shape[2] ** -0.5
        probe = torch.einsum("nhd,hdc->nhc", query, self.k_proj.weight.unflatten(0, self.by_head))
        probe = probe.contiguous()

        # A token is its position plus a cell, or plus the cells' mean if it is the first. Keeping
        # the two apart spares the backward pass a gradient for every token.
        scores = probe @ cells
        scores = torch.cat([scores.mean(2, keepdim=True), scores], dim=2) + probe @ positions.T
        # The softmax ignores the keys' bias, but without a gradient it would escape weight decay.
        offset = (query * self.k_proj.bias.unflatten(0, self.by_head)).sum(2, keepdim=True)
        shares = (scores + offset).softmax(2)
        cell_shares = shares[..., 1:] + shares[..., :1] / cells.shape[2]
        pooled = cell_shares @ cells.mT + shares @ positions

        values = torch.einsum("nhc,hdc->nhd", pooled, self.v_proj.weight.unflatten(0, self.by_head))
        return self.c_proj(values.flatten(1) + self.v_proj.bias)


def quickened_pool(layer: nn.Module) -> nn.Module:
    from open_clip.modified_resnet import AttentionPool2d

    return OneQueryPool(layer) if type(layer) is AttentionPool2d and fast_paths_on() else layer
