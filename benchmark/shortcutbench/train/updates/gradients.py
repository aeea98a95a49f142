"""Forward passes in micro-batches, and one gradient per group."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple, Self, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.utils.checkpoint import checkpoint

from shortcutbench.fast_paths import fast_paths_on
from shortcutbench.inputs.transfer import to_device
from shortcutbench.models.by_group.one_pass import OnePass
from shortcutbench.models.by_group.rows import Rows
from shortcutbench.models.classifier import Classifier, Output
from shortcutbench.models.heads import ManyGradients
from shortcutbench.train.batches.batch import Batch
from shortcutbench.train.sampler import Indices

GRAM_COLUMNS = 2**20
MAX_LIGHT_PARAMETERS = 2**18
DENSE_LAYERS = (nn.Linear, nn.ReLU, nn.Flatten, nn.Identity, nn.ModuleDict)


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
    host_slots: Indices

    @classmethod
    def of(cls, groups: Indices, device: torch.device) -> Self:
        counts = np.bincount(groups)
        (present,) = counts.nonzero()
        shares = (groups == present[:, None]) / counts[groups]
        slots = present.searchsorted(groups)
        arrays = (present, slots, shares.astype(np.float32))
        on_device = [to_device(array, device) for array in arrays]
        return cls(on_device[0], on_device[1], on_device[2], slots)

    def rows(self, part: slice = slice(None)) -> Rows:
        sizes = np.bincount(self.host_slots[part], minlength=len(self.groups))
        return Rows(self.slots[part], sizes.tolist())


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


class GroupGradientStrategies:
    """Each of the `*_gradients` methods is a `Strategy`, and all give the same result."""

    def __init__(self, model: Classifier, micro_batch_size: int | None) -> None:
        self.model, self.micro_batch_size = model, micro_batch_size
        self._passes = OnePass(model.trainable.values())
        self._sizes_tried: set[int] = set()
        self._allows_one_pass = True

    def cheapest(self) -> Strategy:
        model, head = self.model, self.model.head
        only_head = [*map(id, model.trainable.values())] == [*map(id, head.parameters(False))]
        is_hooked = head._forward_hooks or head._forward_pre_hooks
        if model.batch_norms:
            return self.repeated_gradients
        if only_head and isinstance(head, ManyGradients) and not is_hooked and fast_paths_on():
            return self.head_gradients
        # Each group's gradient of a whole backbone is large enough to be worth a pass of its own.
        all_train = {parameter.requires_grad for parameter in model.encoder.parameters()} == {True}
        if (all_train and not _is_light(model)) or not self._allows_one_pass:
            return self.split_gradients
        # Unlike passing the groups apart, repeated passes draw the same dropout masks as one.
        return self.one_pass_gradients if fast_paths_on() else self.repeated_gradients

    def forward(self, inputs: Tensor) -> Output:
        """The whole batch's output.

        Micro-batches drop their activations and recompute them in the backward pass. That costs
        one more forward pass, but any loss still sees the whole batch, so no update changes.
        """

        def run(rows: slice) -> Output:
            return self.model(inputs[rows])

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

    def one_pass_gradients(
        self, batch: Batch, members: Membership, loss: ExampleLoss
    ) -> LossesAndGradients:
        """Each layer sums its gradient by group. If the model does not allow that, it splits."""
        size = min(self.micro_batch_size or len(batch), len(batch))
        if self._allows_one_pass and size not in self._sizes_tried:
            self._sizes_tried.add(size)
            self._allows_one_pass = self._try_one_pass(batch[:size], loss)
        if not self._allows_one_pass:
            return self.split_gradients(batch, members, loss)
        if None not in self._passes.layout:
            return self._in_one_pass(batch, members, loss, size)
        # Packed tokens then lie group by group, and no layer needs a sorted copy of them.
        order = members.slots.argsort(stable=True)
        ordered = Membership(
            members.groups,
            members.slots[order],
            members.shares[:, order],
            np.sort(members.host_slots),
        )
        logits, losses, gradients = self._in_one_pass(batch[order], ordered, loss, size)
        return logits[back := order.argsort()], losses[back], gradients

    def split_gradients(
        self, batch: Batch, members: Membership, loss: ExampleLoss
    ) -> LossesAndGradients:
        """Each group's examples pass on their own, which adds up to one pass over the batch."""
        order, parts = members.slots.argsort(stable=True), []
        for own in map(batch.__getitem__, order.split(members.rows().sizes)):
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
        with kept_buffers(self.model.batch_norms):
            return logits, losses, self._passes.one_by_one([losses], [members.shares])

    def _in_one_pass(
        self, batch: Batch, members: Membership, loss: ExampleLoss, size: int
    ) -> LossesAndGradients:
        """The loss is a sum over the examples, so no micro-batch needs to be recomputed."""
        weights = members.shares.sum(0)
        found: LossesAndGradients | None = None
        for part in (slice(at, at + size) for at in range(0, len(batch), size)):
            logits, losses = self._recorded(batch[part] if size < len(batch) else batch, loss)
            gradients = self._passes.gradients(losses, weights[part], members.rows(part))
            if gradients is None:
                self._allows_one_pass = False
                return self.split_gradients(batch, members, loss)
            logits, losses = logits.detach(), losses.detach()
            if found:
                logits, losses = torch.cat([found[0], logits]), torch.cat([found[1], losses])
                gradients += found[2]
            found = logits, losses, gradients
        assert found
        return found

    def _recorded(self, batch: Batch, loss: ExampleLoss) -> tuple[Tensor, Tensor]:
        with self._passes.recording():
            logits = self.model(batch.inputs).logits
            return logits, loss(logits, batch)

    def _try_one_pass(self, batch: Batch, loss: ExampleLoss) -> bool:
        """It leaves the random state alone, so a resumed trial, which tries again, is unchanged."""
        devices = [batch.inputs.device] if batch.inputs.is_cuda else []
        # A compiled block's backward pass cannot always be run twice.
        eager = torch.compiler.set_stance("force_eager") if devices else nullcontext()
        with torch.random.fork_rng(devices), eager:
            return self._passes.is_exact(self._recorded(batch, loss)[1])

    def _flat_gradient(self, loss: Tensor) -> Tensor:
        gradients = torch.autograd.grad(loss, self._passes.parameters, materialize_grads=True)
        return torch.cat([part.flatten() for part in gradients])


def _is_light(model: Classifier) -> bool:
    """Whether a pass is mostly overhead. Dropout would draw other masks in one pass than in K."""
    layers = [layer for layer in model.modules() if not [*layer.children()]]
    is_dense = all(
        isinstance(layer, DENSE_LAYERS) or (isinstance(layer, nn.Dropout) and not layer.p)
        for layer in layers
    )
    return is_dense and model.trainable_parameters <= MAX_LIGHT_PARAMETERS and fast_paths_on()


@contextmanager
def kept_buffers(batch_norms: list[nn.Module]) -> Iterator[None]:
    """Undo what recomputed activations add to batch-norm statistics during a backward pass."""
    buffers = [buffer for layer in batch_norms for buffer in layer.buffers()]
    saved = [buffer.clone() for buffer in buffers]
    yield
    for buffer, value in zip(buffers, saved, strict=True):
        buffer.copy_(value)
