"""The operations in which a shared tensor's gradient can be taken group by group.

A rule takes the operation's own arguments. It returns the tapped result, or None to decline.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from shortcutbench.models.by_group.rows import Rows
from shortcutbench.models.by_group.taps import Call


def _linear(call: Call, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor | None:
    if not call.has_rows(input) or weight.ndim != 2 or (bias is not None and bias.ndim != 1):
        return None
    output = functional.linear(input, call.fixed(weight), call.fixed(bias))
    saved = input.to(output.dtype) if call.shares(weight) else None
    return call.tapped(output, saved, (weight, Rows.products), (bias, _last_axis_sums))


def _matmul(call: Call, input: Tensor, other: Tensor, **options: Any) -> Tensor | None:
    if options or not call.has_rows(input) or other.ndim != 2:
        return None
    output = input @ call.fixed(other)
    return call.tapped(output, input.to(output.dtype), (other, _transposed_products))


def _addmm(call: Call, input: Tensor, mat1: Tensor, mat2: Tensor, **options: Any) -> Tensor | None:
    """GPT-2's linear layers."""
    if options or not call.has_rows(mat1) or input.ndim != 1 or len(input) != mat2.shape[1]:
        return None
    output = torch.addmm(call.fixed(input), mat1, call.fixed(mat2))
    saved = mat1.to(output.dtype) if call.shares(mat2) else None
    return call.tapped(output, saved, (mat2, _transposed_products), (input, _last_axis_sums))


def _layer_norm(
    call: Call,
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor | None:
    if not call.has_rows(input) or len(normalized_shape) != 1:
        return None

    def scales(rows: Rows, slopes: Tensor, saved: Tensor) -> Tensor:
        return _last_axis_sums(rows, slopes * call.func(saved, normalized_shape, eps=eps))

    output = call.func(input, normalized_shape, call.fixed(weight), call.fixed(bias), eps)
    saved = input if call.shares(weight) else None
    return call.tapped(output, saved, (weight, scales), (bias, _last_axis_sums))


def _embedding(
    call: Call, input: Tensor, weight: Tensor, padding_idx: int | None = None, **options: Any
) -> Tensor | None:
    if not call.has_rows(input) or any(options[key] for key in options.keys() - {"norm_type"}):
        return None
    if len(input) == 1:  # Positions, or a prompt, which are then spread over the examples.
        return None
    words, width = weight.shape

    def table(rows: Rows, slopes: Tensor, ids: Tensor) -> Tensor:
        places = ids.reshape(len(ids), -1) + words * rows.slots[:, None]
        sums = slopes.new_zeros(len(rows.sizes), words, width)
        sums.view(-1, width).index_add_(0, places.flatten(), slopes.reshape(-1, width))
        if padding_idx is not None:
            sums[:, padding_idx] = 0
        return sums

    return call.tapped(call.func(input, call.fixed(weight)), input, (weight, table))


def _channel_bias(position: int) -> Callable[..., Tensor | None]:
    """For a convolution or a normalisation, whose argument at `position` shifts each channel."""

    def rule(call: Call, *args: Any, **kwargs: Any) -> Tensor | None:
        bias = args[position] if position < len(args) else kwargs.get("bias")
        if not (args and call.has_rows(args[0]) and call.shares(bias)):
            return None
        if call.func in CONVOLUTIONS and args[0].ndim != CONVOLUTIONS[call.func]:
            return None  # One example without a batch.
        output = call.func(
            *(call.fixed(value) if at == position else value for at, value in enumerate(args)),
            **{key: call.fixed(value) if key == "bias" else value for key, value in kwargs.items()},
        )
        return call.tapped(output, None, (bias, _channel_sums))

    return rule


def _expand(call: Call, tensor: Tensor, *sizes: Any, **named: Any) -> Tensor | None:
    """A copy for each example, as of a prompt."""
    output = tensor.detach().expand(*sizes, **named)
    if not (call.shares(tensor) and _is_copied(tensor, output)):
        return None
    shape = (1,) * (output.ndim - tensor.ndim) + (*tensor.shape,)

    def sums(rows: Rows, slopes: Tensor, _: None) -> Tensor:
        return rows.sums(slopes.sum_to_size(len(slopes), *shape[1:]))

    return call.tapped(output, None, (tensor, sums))


def _repeat(call: Call, tensor: Tensor, *repeats: Any, **named: Any) -> Tensor | None:
    if named or not repeats:
        return None
    first, *others = repeats if isinstance(repeats[0], int) else repeats[0]
    shape = (1,) * (1 + len(others) - tensor.ndim) + (*tensor.shape,)
    if shape[0] != 1 or any(count != 1 for count in others):
        return None
    copies = _expand(call, tensor, first, *shape[1:])
    return None if copies is None else copies.clone(memory_format=torch.contiguous_format)


def _elementwise(call: Call, input: Any, other: Any, **options: Any) -> Tensor | None:
    """A scale or a shift. Autograd sums over all but the rows, if each row has its own copy."""
    shared, plain = (input, other) if call.shares(input) else (other, input)
    if not (call.has_rows(plain) and call.shares(shared) and 0 < shared.ndim <= plain.ndim):
        return None
    shape = (1,) * (plain.ndim - shared.ndim) + (*shared.shape,)
    if shape[0] != 1 or (call.func is Tensor.add_ and shared is input):
        return None
    copies = _expand(call, shared, len(plain), *shape[1:])
    return call.func(*((copies, plain) if shared is input else (plain, copies)), **options)


def _is_copied(tensor: Tensor, output: Tensor) -> bool:
    return output.ndim > tensor.ndim or (tensor.ndim > 0 and len(tensor) == 1)


def _transposed_products(rows: Rows, slopes: Tensor, saved: Tensor) -> Tensor:
    return rows.products(saved, slopes)


def _last_axis_sums(rows: Rows, slopes: Tensor, _: object = None) -> Tensor:
    return rows.sums(slopes.flatten(1, -2).sum(1) if slopes.ndim > 2 else slopes)


def _channel_sums(rows: Rows, slopes: Tensor, _: None) -> Tensor:
    return rows.sums(slopes.flatten(2).sum(2) if slopes.ndim > 2 else slopes)


CONVOLUTIONS: dict[Any, int] = {functional.conv1d: 3, functional.conv2d: 4}
"""With the number of axes of a batch."""
RULES: dict[Any, Callable[..., Tensor | None]] = {
    functional.linear: _linear,
    **dict.fromkeys([torch.matmul, Tensor.matmul, Tensor.__matmul__], _matmul),
    torch.addmm: _addmm,
    functional.layer_norm: _layer_norm,
    functional.embedding: _embedding,
    **dict.fromkeys(CONVOLUTIONS, _channel_bias(2)),
    functional.group_norm: _channel_bias(3),
    functional.batch_norm: _channel_bias(4),
    Tensor.expand: _expand,
    Tensor.repeat: _repeat,
    **dict.fromkeys([torch.add, Tensor.add, Tensor.add_, torch.mul, Tensor.mul], _elementwise),
}
