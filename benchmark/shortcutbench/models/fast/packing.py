"""BERT's forward pass without padding.

The examples' tokens lie end to end, since only attention needs to know where an example ends.
It runs transformers' own layers, and so whatever a tuning has put into them.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from torch.utils.checkpoint import checkpoint

from shortcutbench.models.by_group.rows import packed_rows

PACKABLE = {"bert", "roberta", "xlm-roberta"}
CPU_BUCKETS = 4
"""Attention pads examples of similar length together. A GPU is faster with a single call."""


def first_position(network: Any) -> int:
    """RoBERTa counts positions from after its padding token's id."""
    padding = getattr(getattr(network, "embeddings", None), "padding_idx", None)
    return 0 if padding is None else padding + 1


def packed_states(
    network: Any, ids: Tensor, segments: Tensor, real: Tensor, recomputes: bool, firsts_only: bool
) -> Tensor:
    """The last layer's states, padded. With `firsts_only` it computes one token of each example."""
    packing = PackedTokens(real)
    examples, positions = real.nonzero(as_tuple=True)
    with packed_rows(examples):
        states = network.embeddings(
            input_ids=ids[examples, positions, None],
            token_type_ids=segments[examples, positions, None],
            position_ids=positions[:, None] + first_position(network),
        )[:, 0]
        for layer in network.encoder.layer:
            is_last = layer is network.encoder.layer[-1]
            run = partial(_layer, layer, packing, firsts_only and is_last)
            states = checkpoint(run, states, use_reentrant=False) if recomputes else run(states)
    if firsts_only:
        return states[:, None]
    return states.new_zeros(*real.shape, states.shape[1]).index_put((examples, positions), states)


class PackedTokens:
    """Moves between packed tokens and a few padded buckets of examples."""

    def __init__(self, real: Tensor) -> None:
        lengths = real.sum(1)
        self.starts = lengths.cumsum(0) - lengths
        token_rows = (real.flatten().cumsum(0) - 1).view_as(real)
        order = lengths.argsort(stable=True)
        self.buckets = order.chunk(CPU_BUCKETS if real.is_cpu else 1)
        self.masks = [real[rows, : int(lengths[rows[-1]])] for rows in self.buckets]
        pairs = zip(self.buckets, self.masks, strict=True)
        # Padding repeats an example's last token, and is masked.
        self._spread = torch.cat([token_rows[r, : m.shape[1]].flatten() for r, m in pairs])
        places = torch.cat([mask.flatten() for mask in self.masks]).nonzero()[:, 0]
        self.token_places = places[self._spread[places].argsort()]
        self.example_places = order.argsort()

    def spread(self, packed: Tensor) -> list[Tensor]:
        parts = packed.index_select(0, self._spread).split([mask.numel() for mask in self.masks])
        return [part.unflatten(0, mask.shape) for part, mask in zip(parts, self.masks, strict=True)]


def _layer(layer: Any, packing: PackedTokens, first_tokens_only: bool, states: Tensor) -> Tensor:
    attention = layer.attention.self
    keys, values = packing.spread(attention.key(states)), packing.spread(attention.value(states))
    if first_tokens_only:
        states, places = states[packing.starts], packing.example_places
        firsts = attention.query(states)
        queries = [firsts[rows, None] for rows in packing.buckets]
    else:
        queries, places = packing.spread(attention.query(states)), packing.token_places
    attended = [
        _attend(attention, *bucket)
        for bucket in zip(packing.masks, queries, keys, values, strict=True)
    ]
    states = layer.attention.output(torch.cat(attended).index_select(0, places), states)
    return layer.output(layer.intermediate(states), states)


def _attend(attention: Any, mask: Tensor, *query_key_value: Tensor) -> Tensor:
    query, key, value = (
        part.unflatten(-1, (attention.num_attention_heads, -1)).transpose(1, 2)
        for part in query_key_value
    )
    mask, dropout = mask[:, None, None], attention.dropout.p if attention.training else 0.0
    if dropout and query.is_cpu:  # There torch has no fused attention with dropout.
        blocked = torch.zeros_like(mask, dtype=query.dtype).masked_fill_(~mask, -torch.inf)
        scores = (query * attention.scaling @ key.mT).add_(blocked)
        attended = attention.dropout(scores.softmax(-1)) @ value
    else:
        attended = scaled_dot_product_attention(query, key, value, mask, dropout)
    return attended.transpose(1, 2).flatten(2).flatten(0, 1)
