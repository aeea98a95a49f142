"""The backward pass that listens to the taps, and the test of whether a model allows it."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import reduce

import numpy as np
import torch
from torch import Tensor
from torch.autograd.graph import get_gradient_edge

from shortcutbench.models.by_group.rows import Rows
from shortcutbench.models.by_group.shared import sharing
from shortcutbench.models.by_group.taps import Listener, Site, Use

Visit = Callable[[list[Use], Rows, Tensor, Tensor | None], None]


class OnePass:
    """Differentiates per-example losses that were computed under `recording`."""

    def __init__(self, parameters: Iterable[Tensor]) -> None:
        self.parameters = [*parameters]
        self.layout: tuple[int | None, ...] = ()
        """The number of rows at each tap of the last pass, or None where they were declared."""
        self._listener = Listener()

    def recording(self) -> AbstractContextManager[None]:
        return sharing(self.parameters, self._listener)

    def is_exact(self, losses: Tensor) -> bool:
        """Whether every gradient passes a tap, and each example's stays in that example's rows.

        Half of the losses send NaN backwards, and then the other half. Unlike a number, NaN also
        crosses weights that are still zero, and needs no tolerance.
        """
        if len(losses) == 1:
            return True
        strays = [losses.new_zeros((), dtype=torch.bool)]

        def visit(uses: list[Use], rows: Rows, slopes: Tensor, saved: Tensor | None) -> None:
            is_reached = slopes.isnan().reshape(len(slopes), -1).any(1)
            strays.append((is_reached & (rows.slots == 0)).any().to(losses.device))

        halves = np.random.default_rng(0).permutation(len(losses)) % 2
        for marks in (halves, 1 - halves):
            sizes = np.bincount(marks, minlength=2).tolist()
            examples = Rows(torch.from_numpy(marks).to(losses.device), sizes)
            slopes = torch.ones_like(losses).masked_fill(examples.slots == 1, torch.nan)
            with torch.autograd.set_detect_anomaly(False):
                if not self._listen(losses, slopes, examples, visit, retain_graph=True):
                    return False
        return not torch.stack(strays).any()

    def gradients(
        self, losses: Tensor, weights: Tensor, examples: Rows, retain_graph: bool = False
    ) -> Tensor | None:
        """The flat gradient of each group's weighted sum of losses, for a model that `is_exact`.

        None if a gradient went round the taps, or a layer's rows could not be the examples'.
        """
        if len(losses) == 1:  # Its row cannot be told from a shared one, and need not be.
            return examples.sums(self.one_by_one([losses], [weights[None]], is_recorded=True))
        count, tensors = len(examples.sizes), {}
        stacks: dict[int, Tensor] = {}

        def visit(uses: list[Use], rows: Rows, slopes: Tensor, saved: Tensor | None) -> None:
            for tensor, formula in uses:
                stack = formula(rows, slopes, saved)
                if (earlier := stacks.get(id(tensor))) is not None:
                    stack = earlier + stack.reshape_as(earlier)
                tensors[id(tensor)], stacks[id(tensor)] = tensor, stack

        retain_graph |= self._listener.hears_derived
        if not self._listen(losses, weights, examples, visit, retain_graph):
            return None
        flat = self._joined([stacks.pop(id(own), None) for own in self.parameters], count)
        if derived := [tensors[key] for key in stacks]:
            flat = flat + self._pulled_back(derived, [*stacks.values()])
        return flat.to(reduce(torch.promote_types, {own.dtype for own in self.parameters}))

    def _pulled_back(self, derived: list[Tensor], stacks: list[Tensor]) -> Tensor:
        pairs = zip(derived, stacks, strict=True)
        shaped = [stack.reshape(-1, *tensor.shape) for tensor, stack in pairs]
        try:
            with _own_precision(stacks[0]):
                parts = torch.autograd.grad(
                    derived,
                    self.parameters,
                    shaped,
                    retain_graph=True,
                    allow_unused=True,
                    is_grads_batched=True,
                )
        except RuntimeError:  # Not every operation's backward pass can be batched.
            return self.one_by_one(derived, shaped)
        return self._joined(parts, len(stacks[0]))

    def _joined(self, parts: Sequence[Tensor | None], count: int) -> Tensor:
        """From each parameter's gradients, if it has any, to shape (count, all their entries)."""
        pairs = zip(self.parameters, parts, strict=True)
        dense = (p.new_zeros(count, p.numel()) if g is None else g.to_dense() for p, g in pairs)
        return torch.cat([part.reshape(count, -1) for part in dense], dim=1)

    def one_by_one(
        self, outputs: list[Tensor], slopes: list[Tensor], is_recorded: bool = False
    ) -> Tensor:
        """A backward pass for each of the K slopes of the outputs. It is exact for any model."""
        passes = (
            self._backward(outputs, [*own], is_recorded, retain_graph=True)
            for own in zip(*slopes, strict=True)
        )
        return torch.cat([self._joined(parts, 1) for parts in passes])

    def _listen(
        self, losses: Tensor, slopes: Tensor, examples: Rows, visit: Visit, retain_graph: bool
    ) -> bool:
        """Whether the visits were given all the gradients."""
        layout: list[int | None] = []
        known: dict[tuple[int, int], Rows | None] = {}

        def at_tap(site: Site, slopes: Tensor, saved: Tensor | None) -> None:
            count = slopes.shape[0]
            layout.append(count if site.owners is None else None)
            if (key := (count, id(site.owners))) not in known:
                known[key] = examples.of_layer(count, site.owners)
            if rows := known[key]:
                is_here = rows.slots.device == slopes.device
                rows = rows if is_here else Rows(rows.slots.to(slopes.device), rows.sizes)
                visit(site.uses, rows, slopes, saved)

        self._listener.visit = at_tap
        try:
            missed = self._backward([losses], [slopes], True, retain_graph)
        finally:
            self._listener.visit = None
        self.layout = (*layout,)
        return all(known.values()) and all(part is None for part in missed)

    def _backward(
        self, outputs: list[Tensor], slopes: list[Tensor], is_recorded: bool, retain_graph: bool
    ) -> tuple[Tensor | None, ...]:
        # A block that recomputes itself must find its taps again. Shared tensors among the
        # arguments would switch those off for the whole pass, so edges stand for the parameters.
        edges = [*map(get_gradient_edge, self.parameters)]
        with self.recording() if is_recorded else nullcontext(), _own_precision(slopes[0]):
            return torch.autograd.grad(outputs, edges, slopes, retain_graph, allow_unused=True)


def _own_precision(tensor: Tensor) -> AbstractContextManager[object]:
    """A backward pass takes its types from the forward pass, not from its caller's autocast."""
    device = tensor.device.type
    is_cast = torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)
    return torch.autocast(device, enabled=False) if is_cast else nullcontext()
