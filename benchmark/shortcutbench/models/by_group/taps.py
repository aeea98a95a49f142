"""A tap sits on a layer's output, and takes over the gradients of the layer's trainable tensors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from shortcutbench.models.by_group.rows import Rows, declared_owners

Formula = Callable[[Rows, Tensor, Any], Tensor]
"""From a layer's rows, the gradient in its output and its input, to K gradients of one tensor."""
Use = tuple[Tensor, Formula]
"""Of a tensor that all the examples share."""


class Site(NamedTuple):
    """One call of a layer."""

    uses: list[Use]
    owners: Tensor | None


@dataclass
class Listener:
    """While `visit` is set, it gets what reaches the taps, and their tensors get no gradient."""

    visit: Callable[[Site, Tensor, Tensor | None], None] | None = None
    hears_derived: bool = False
    """Whether a tap has ever taken a tensor that was computed from parameters."""


class Call(NamedTuple):
    """An operation in which a shared tensor takes part, as its rule sees it."""

    func: Callable[..., Tensor]
    listener: Listener

    def shares(self, value: object) -> bool:
        return getattr(value, "listener", None) is self.listener

    def has_rows(self, value: object) -> bool:
        return isinstance(value, Tensor) and value.ndim > 1 and not self.shares(value)

    def fixed(self, value: Any) -> Any:
        return value.detach() if self.shares(value) else value

    def tapped(self, output: Tensor, saved: Tensor | None, *uses: tuple[Any, Formula]) -> Tensor:
        """`output` must have been computed from the `fixed` forms of the tensors in `uses`."""
        own = [use for use in uses if self.shares(use[0])]
        tensors = [tensor for tensor, _ in own]
        self.listener.hears_derived |= not all(tensor.is_leaf for tensor in tensors)
        site = Site(own, declared_owners(output.shape[0]))
        saved = None if saved is None else saved.detach()
        return _Tap.apply(self.listener, site, saved, output, *tensors)


class _Tap(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, listener: Listener, site: Site, saved: Tensor | None, output: Tensor, *_: Tensor
    ) -> Tensor:
        ctx.listener, ctx.site = listener, site
        ctx.save_for_backward(saved)
        return output.detach()  # Unlike `output` itself, the model may then change it in place.

    @staticmethod
    def backward(ctx: Any, slopes: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise RuntimeError("a pass that records group gradients cannot be differentiated twice")
        (saved,), uses = ctx.saved_tensors, ctx.site.uses
        if ctx.listener.visit:
            ctx.listener.visit(ctx.site, slopes, saved)
            return None, None, None, slopes, *[None] * len(uses)
        whole = Rows(slopes.new_zeros(len(slopes), dtype=torch.long), [len(slopes)])
        gradients = (formula(whole, slopes, saved).reshape(own.shape) for own, formula in uses)
        return None, None, None, slopes, *gradients
