"""Group gradients for a model and a loop that are not the engine's."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch
from torch import Tensor, nn

from shortcutbench.fast_paths import fast_paths_on
from shortcutbench.models.backbones.base import batch_norms
from shortcutbench.models.by_group.one_pass import OnePass
from shortcutbench.train.updates.gradients import GroupGradients, Membership, kept_buffers

logger = logging.getLogger(__name__)

EXAMPLES_TO_TRY = 16
"""A smaller batch could keep its order by chance in a model that reorders its examples."""


class GradientRecorder:
    """Gives the exact gradient of each group's mean loss, for any torch module.

    That takes one backward pass if the forward pass ran under `recording`, and if a test on the
    first batches shows that the model allows it. Otherwise it takes one for each group.
    """

    def __init__(self, model: nn.Module) -> None:
        self.allows_one_pass = fast_paths_on()
        """False from the first batch on which the model did not."""
        self._model = model
        self._passes = OnePass(self._trainable())
        self._norms = batch_norms(model)
        self._is_recorded = False
        self._is_first = True
        self._tried: Counter[object] = Counter()

    @property
    def parameters(self) -> list[Tensor]:
        """Those that were trainable in the last pass, in the order of the flat gradients."""
        return self._passes.parameters

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Put the forward pass under this."""
        records = self.allows_one_pass and torch.is_grad_enabled()
        if records:
            self._passes.parameters, self._is_recorded = self._trainable(), True
        with self._passes.recording() if records else nullcontext(), _uncompiled():
            yield

    def group_gradients(self, losses: Tensor, groups: Tensor) -> GroupGradients:
        """From each example's loss and the number of its group."""
        if losses.ndim != 1 or losses.shape != groups.shape or not len(losses):
            shapes = f"{(*losses.shape,)} and {(*groups.shape,)}"
            raise ValueError(f"losses and groups need one entry for each example, not {shapes}")
        if not losses.requires_grad:
            raise ValueError("the losses have no gradient. Is any parameter trainable?")
        if self._is_first and _has_reentrant_block(losses):
            raise ValueError(
                "reentrant activation checkpointing hides a block's parameters from group "
                "gradients. Checkpoint with use_reentrant=False"
            )
        self._is_first = False
        members = Membership.of(groups.cpu().numpy(), losses.device)
        shares = members.shares.to(losses.dtype)
        is_recorded, self._is_recorded = self._is_recorded, False
        if not is_recorded:
            self._passes.parameters = self._trainable()
        with kept_buffers(self._norms), _uncompiled():
            gradients = self._in_one_pass(losses, members) if is_recorded else None
            if gradients is None:
                gradients = self._passes.one_by_one([losses], [shares], is_recorded)
        return GroupGradients(members.groups, (shares * losses.detach()).sum(1), gradients)

    def _trainable(self) -> list[Tensor]:
        return [parameter for parameter in self._model.parameters() if parameter.requires_grad]

    def _in_one_pass(self, losses: Tensor, members: Membership) -> Tensor | None:
        weights = members.shares.sum(0).to(losses.dtype)
        gradients = self._passes.gradients(losses, weights, members.rows(), retain_graph=True)
        layout = len(losses), self._passes.layout
        if gradients is not None and self._tried[layout] < EXAMPLES_TO_TRY:
            self._tried[layout] += len(losses)
            gradients = gradients if self._passes.is_exact(losses) else None
        if gradients is None:
            self.allows_one_pass = False
            logger.warning(
                "this model mixes a batch's examples, or trains a layer that cannot sum its "
                "gradient by group. Each group gets its own backward pass, which is slower."
            )
        return gradients


def _uncompiled() -> AbstractContextManager[object]:
    """A compiled model hides its layers, and its backward pass cannot always be run twice."""
    return torch.compiler.set_stance("force_eager") if torch.is_grad_enabled() else nullcontext()


def _has_reentrant_block(losses: Tensor) -> bool:
    waiting, seen = [losses.grad_fn], set()
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
    return any(node.name() == "CheckpointFunctionBackward" for node in seen)
