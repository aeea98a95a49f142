"""A frozen transformer block, run for only those tokens whose output is read.

A deep prompt is replaced before the next block, so it needs a key and a value and nothing else.
After the last block, the same goes for all but the class token.
"""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, scaled_dot_product_attention

from shortcutbench.errors import summarize

logger = logging.getLogger(__name__)

UNCOMPILED = "cannot compile (%.200s), so blocks run uncompiled."
Projection = tuple[Tensor, Tensor | None]
"""A weight and a bias."""


class BlockParts(NamedTuple):
    """A block that normalises before attention and before its MLP, and adds both to its input."""

    norm: nn.Module
    query_key_value: tuple[Projection, ...]
    heads: int
    after_attention: tuple[nn.Module, ...]
    feed_forward: tuple[nn.Module, ...]


def unfused(weight: Tensor, bias: Tensor | None) -> tuple[Projection, ...]:
    return tuple(zip(weight.chunk(3), [None] * 3 if bias is None else bias.chunk(3), strict=True))


def prompted_block(parts: BlockParts, tokens: Tensor, prompt: Tensor, outputs: int) -> Tensor:
    """The output for the first few of `tokens`, which attend to all of them and to `prompt`."""
    to_query, *to_context = parts.query_key_value
    if prompt.shape[0] == (count := tokens.shape[0]):
        normed = parts.norm(torch.cat([tokens, prompt], dim=1))
        context = [linear(normed, *projection) for projection in to_context]
    else:  # All examples share one prompt, whose keys and values are computed once.
        normed, prompt = parts.norm(tokens), parts.norm(prompt)
        context = [
            torch.cat([linear(normed, *own), linear(prompt, *own).expand(count, -1, -1)], dim=1)
            for own in to_context
        ]
    query, key, value = (
        states.unflatten(-1, (parts.heads, -1)).transpose(1, 2)
        for states in (linear(normed[:, :outputs].contiguous(), *to_query), *context)
    )
    attended = scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
    tokens = tokens[:, :outputs] + _through(parts.after_attention, attended)
    return tokens + _through(parts.feed_forward, tokens)


def block_runner(tokens: Tensor) -> Callable[[BlockParts, Tensor, Tensor, int], Tensor]:
    """In bf16 a GPU multiplies so fast that the casts, norms and sums between need fusing."""
    trains_in_bf16 = torch.is_grad_enabled() and torch.is_autocast_enabled("cuda")
    return compiled_block() if tokens.is_cuda and trains_in_bf16 else prompted_block


@cache
def compiled_block() -> Callable[[BlockParts, Tensor, Tensor, int], Tensor]:
    """The parts are arguments, so one compilation serves all of a backbone's inner blocks.

    Each is for one shape: a worker's second model would otherwise get slower kernels for any shape.
    """
    from torch._dynamo.exc import TorchDynamoException
    from torch._functorch import config

    block = prompted_block if compiler_problem() else torch.compile(prompted_block, dynamic=False)

    def run(*arguments: Any) -> Tensor:
        nonlocal block
        try:
            # The backward pass is compiled now, where a failure can be caught, and may run twice.
            with config.patch(force_non_lazy_backward_lowering=True, donated_buffer=False):
                return block(*arguments)
        except TorchDynamoException as error:
            logger.warning(UNCOMPILED, summarize(error))
            block = prompted_block
        return block(*arguments)

    return run


@cache
def compiler_problem() -> str:
    """Why torch cannot compile for the GPU here, if it cannot. It needs Triton and a C compiler."""
    try:
        torch.compile(lambda values: values.sin() + 1)(torch.ones(8, device="cuda"))
    except Exception as error:  # Dynamo, Inductor and Triton each have their own.
        logger.warning(UNCOMPILED, summarize(error))
        return summarize(error)
    return ""


def _through(layers: tuple[nn.Module, ...], states: Tensor) -> Tensor:
    for layer in layers:
        states = layer(states)
    return states
