"""Forward passes in micro-batches, and one gradient per group."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple, Self, cast

import numpy as np
import torch
from torch import Tensor
from torch.func import functional_call
from torch.nn.functional import cross_entropy
from torch.utils.checkpoint import checkpoint

from shortcutbench.fast_paths import fast_paths_on
from shortcutbench.inputs.transfer import to_device
from shortcutbench.models.backbones.base import Backbone
from shortcutbench.models.classifier import Classifier, Output
from shortcutbench.models.heads import ManyGradients
from shortcutbench.train.batches.batch import Batch
from shortcutbench.train.sampler import Indices

GRAM_COLUMNS = 2**20


@dataclass(frozen=True)
class GroupGradients:
    """The K groups that are present in a batch, with their mean losses and gradients."""

    groups: Tensor
    losses: Tensor
    gradients: Tensor
    """Of shape (K, trainable parameters)."""

    @cached_property
    def gram(self) -> Tensor:
        """The K by K inner products, in float64. Summed in slices, to bound the memory."""
        slices = (part.double() for part in self.gradients.split(GRAM_COLUMNS, dim=1))
        return reduce(torch.add, (part @ part.T for part in slices))

    def combine(self, weights: Tensor) -> Tensor:
        return weights.to(self.gradients) @ self.gradients


class Membership(NamedTuple):
    """Which examples of a batch belong together. Found on the host, so that it need not wait."""

    groups: Tensor
    """The K that are present."""
    slots: Tensor
    """Each example's place among those."""
    shares: Tensor
    """Of shape (K, examples). Its product with per-example values is each group's mean."""
    sizes: list[int]

    @classmethod
    def of(cls, groups: Indices, device: torch.device) -> Self:
        counts = np.bincount(groups)
        (present,) = counts.nonzero()
        shares = (groups == present[:, None]) / counts[groups]
        arrays = (present, present.searchsorted(groups), shares.astype(np.float32))
        on_device = [to_device(array, device) for array in arrays]
        return cls(on_device[0], on_device[1], on_device[2], counts[present].tolist())


ExampleLoss = Callable[[Tensor, Batch], Tensor]
"""From some examples' logits, and those examples, to a loss for each. None may mix examples."""
LossesAndGradients = tuple[Tensor, Tensor, Tensor]
"""The logits, the per-example losses, and the gradient of each group's mean loss."""
Strategy = Callable[[Batch, Membership, ExampleLoss], LossesAndGradients]


def example_cross_entropy(logits: Tensor, batch: Batch) -> Tensor:
    return cross_entropy(logits, batch.labels, reduction="none")


def cross_entropy_by_class(logits: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
    """The log-probabilities, of shape (classes, examples), and each example's loss.

    In a pack, a softmax along the short last axis would be several times slower.
    """
    logs = logits.T.log_softmax(0)
    return logs, -logs.gather(0, batch.labels[None])[0]


@dataclass(frozen=True)
class GroupGradientStrategies:
    """Each of the `*_gradients` methods is a `Strategy`, and all give the same result."""

    model: Classifier
    micro_batch_size: int | None

    def cheapest(self) -> Strategy:
        model, head = self.model, self.model.head
        only_head = [*map(id, model.trainable.values())] == [*map(id, head.parameters(False))]
        is_hooked = head._forward_hooks or head._forward_pre_hooks
        if model.batch_norms:
            return self.repeated_gradients
        if only_head and isinstance(head, ManyGradients) and not is_hooked and fast_paths_on():
            return self.head_gradients
        if not model.routes_examples:
            return self.split_gradients
        # A block that recomputes itself in the backward pass no longer finds the routed tensors.
        recomputes = isinstance(model.encoder, Backbone) and model.encoder.recomputes
        if fast_paths_on() and not recomputes:
            return self.routed_gradients
        # Unlike passing the groups apart, this draws the same dropout masks as routing.
        return self.repeated_gradients

    def forward(self, inputs: Tensor, per_example: Mapping[str, Tensor] | None = None) -> Output:
        """The whole batch's output. `per_example` replaces trainable tensors by stacks of them.

        Micro-batches drop their activations and recompute them in the backward pass. That costs
        one more forward pass, but any loss still sees the whole batch, so no update changes.
        """

        def run(rows: slice) -> Output:
            if per_example is None:
                return self.model(inputs[rows])
            swapped = {name: stack[rows] for name, stack in per_example.items()}
            return functional_call(self.model, swapped, inputs[rows], tie_weights=False)

        size = self.micro_batch_size or len(inputs)
        if size >= len(inputs):
            return run(slice(None))
        parts = [
            # The unused tensor tells `checkpoint` which device's random state to replay.
            checkpoint(lambda rows, _: run(rows), slice(at, at + size), inputs, use_reentrant=False)
            for at in range(0, len(inputs), size)
        ]
        return Output(*(torch.cat(pieces) for pieces in zip(*parts, strict=True)))

    def head_gradients(
        self, batch: Batch, members: Membership, loss: ExampleLoss
    ) -> LossesAndGradients:
        """When only the head trains: the features once, and the head's own backward pass."""
        size, head = self.micro_batch_size, cast(ManyGradients, self.model.head)
        encode, inputs = self.model._features, batch.inputs
        features = torch.cat([*map(encode, inputs.split(size))]) if size else encode(inputs)
        logits, pullback = head.logits_and_pullback(features)
        if loss is example_cross_entropy:  # Autograd would take longer than the rest of the step.
            logs, losses = cross_entropy_by_class(logits, batch)
            is_label = batch.labels == torch.arange(len(logs), device=logs.device)[:, None]
            slopes = (logs.exp() - is_label.float()).T
        else:
            losses = loss(logits.requires_grad_(), batch)
            (slopes,) = torch.autograd.grad(losses.sum(), logits)
        return logits, losses, pullback((members.shares.unsqueeze(1) * slopes.T).mT)

    def routed_gradients(
        self, batch: Batch, members: Membership, loss: ExampleLoss
    ) -> LossesAndGradients:
        """The trainable parameters are expanded to K copies and each example uses its group's
        copy, so one backward pass gives all K gradients."""
        count = len(members.sizes)
        views = {name: p.expand(count, *p.shape) for name, p in self.model.trainable.items()}
        routed = {name: view.index_select(0, members.slots) for name, view in views.items()}
        losses = loss(logits := self.forward(batch.inputs, routed).logits, batch)
        gradients = torch.autograd.grad((members.shares @ losses).sum(), [*views.values()])
        return logits, losses, torch.cat([part.flatten(1) for part in gradients], dim=1)

    def split_gradients(
        self, batch: Batch, members: Membership, loss: ExampleLoss
    ) -> LossesAndGradients:
        """Each group's examples pass on their own, which adds up to one pass over the batch."""
        order, parts = members.slots.argsort(stable=True), []
        for own in map(batch.__getitem__, order.split(members.sizes)):
            losses = loss(logits := self.forward(own.inputs).logits, own)
            parts.append((logits.detach(), losses.detach(), self._flat_gradient(losses.mean())))
        all_logits, all_losses, gradients = zip(*parts, strict=True)
        back = order.argsort()
        return torch.cat(all_logits)[back], torch.cat(all_losses)[back], torch.stack(gradients)

    def repeated_gradients(
        self, batch: Batch, members: Membership, loss: ExampleLoss
    ) -> LossesAndGradients:
        """One backward pass per group: the only strategy when layers mix a batch's examples."""
        losses = loss(logits := self.forward(batch.inputs).logits, batch)
        means = members.shares @ losses
        with kept_buffers(self.model):
            gradients = [self._flat_gradient(mean, retain_graph=True) for mean in means]
        return logits, losses, torch.stack(gradients)

    def _flat_gradient(self, loss: Tensor, retain_graph: bool = False) -> Tensor:
        parameters: Sequence[Tensor] = [*self.model.trainable.values()]
        gradients = torch.autograd.grad(
            loss, parameters, retain_graph=retain_graph, materialize_grads=True
        )
        return torch.cat([part.flatten() for part in gradients])


@contextmanager
def kept_buffers(model: Classifier) -> Iterator[None]:
    """Undo what recomputed activations add to batch-norm statistics during a backward pass."""
    buffers = [buffer for layer in model.batch_norms for buffer in layer.buffers()]
    saved = [buffer.clone() for buffer in buffers]
    yield
    for buffer, value in zip(buffers, saved, strict=True):
        buffer.copy_(value)
