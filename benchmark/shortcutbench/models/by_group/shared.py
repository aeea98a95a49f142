"""Tensors that all the examples share, and that notice the operations in which they take part."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.graph import saved_tensors_hooks

from shortcutbench.models.by_group.rules import RULES
from shortcutbench.models.by_group.taps import Call, Listener

_KEPT = saved_tensors_hooks(Tensor.detach, lambda kept: kept)


class Shared(Tensor):
    """A trainable parameter, or a tensor that is computed from such parameters alone.

    Where one meets the examples in an operation that has a rule, the result gets a tap. Any other
    use runs as ever, and so passes a gradient to the parameter, which is how it is found out.
    """

    listener: Listener

    @classmethod
    def __torch_function__(
        cls, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        is_recorded = torch.is_grad_enabled() and not torch.compiler.is_compiling()
        # The base class calls it with subclasses switched off.
        run = partial(_record, func) if is_recorded else func
        return Tensor.__torch_function__(run, (), args, kwargs)


class SharedParameter(Shared, nn.Parameter):
    pass


@contextmanager
def sharing(parameters: Sequence[Tensor], listener: Listener) -> Iterator[None]:
    """The parameters stay the same objects, so modules, optimisers and ties are not disturbed."""
    plain: list[Any] = [parameter for parameter in parameters if type(parameter) is nn.Parameter]
    for parameter in plain:
        parameter.__class__, parameter.listener = SharedParameter, listener
    try:
        yield
    finally:
        for parameter in plain:
            parameter.__class__ = nn.Parameter
            del parameter.listener


def _is_one_row_of_ids(tensor: Tensor) -> bool:
    return not tensor.is_floating_point() and (tensor.ndim < 2 or len(tensor) == 1)


def _record(func: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    tensors = [value for value in (*args, *kwargs.values()) if isinstance(value, Tensor)]
    listener = next((tensor.listener for tensor in tensors if isinstance(tensor, Shared)), None)
    if listener is None:  # They are in a list, as for `cat`.
        return func(*args, **kwargs)
    if rule := RULES.get(func):
        result = rule(Call(func, listener), *args, **kwargs)
        if result is not None:
            return result
    if not all(isinstance(tensor, Shared) or _is_one_row_of_ids(tensor) for tensor in tensors):
        return func(*args, **kwargs)
    # Kept even in a block that recomputes itself, since they are differentiated after the pass.
    with _KEPT:
        result = func(*args, **kwargs)
    for part in result if isinstance(result, tuple) else [result]:
        if type(part) is Tensor and part.requires_grad:
            part.__class__, part.listener = Shared, listener  # type: ignore[attr-defined]
    return result
