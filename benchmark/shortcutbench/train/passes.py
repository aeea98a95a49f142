"""Forward passes in micro-batches, and one gradient per group."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.func import functional_call
from torch.nn.functional import cross_entropy
from torch.utils.checkpoint import checkpoint

from shortcutbench.models.classifier import Classifier, Output
from shortcutbench.train.batch import group_means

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
        return torch.stack([part @ part.T for part in slices]).sum(0)

    def combine(self, weights: Tensor) -> Tensor:
        return weights.to(self.gradients) @ self.gradients


@dataclass(frozen=True)
class Passes:
    """The three `*_gradients` methods give the same result.

    Each takes `slots`, the examples' groups numbered from 0 to `count` - 1 without gaps, and
    returns the per-example losses and the gradient of each group's mean loss.
    """

    model: Classifier
    micro_batch_size: int | None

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

    def routed_gradients(
        self, inputs: Tensor, labels: Tensor, slots: Tensor, count: int
    ) -> tuple[Tensor, Tensor]:
        """One pass, in which each example goes through its group's view of the parameters."""
        views = {name: p.expand(count, *p.shape) for name, p in self.model.trainable.items()}
        routed = {name: view.index_select(0, slots) for name, view in views.items()}
        losses = cross_entropy(self.forward(inputs, routed).logits, labels, reduction="none")
        gradients = torch.autograd.grad(group_means(losses, slots, count).sum(), [*views.values()])
        return losses.detach(), torch.cat([part.flatten(1) for part in gradients], dim=1)

    def split_gradients(
        self, inputs: Tensor, labels: Tensor, slots: Tensor, count: int
    ) -> tuple[Tensor, Tensor]:
        """Each group's examples pass on their own, which adds up to one pass over the batch."""
        losses = torch.empty(len(labels), device=labels.device)
        gradients = []
        for slot in range(count):
            members = slots == slot
            logits = self.forward(inputs[members]).logits
            member_losses = cross_entropy(logits, labels[members], reduction="none")
            losses[members] = member_losses.detach()
            gradients.append(self._flat_gradient(member_losses.mean()))
        return losses, torch.stack(gradients)

    def repeated_gradients(
        self, inputs: Tensor, labels: Tensor, slots: Tensor, count: int
    ) -> tuple[Tensor, Tensor]:
        """One backward pass per group: the only way when layers mix a batch's examples."""
        losses = cross_entropy(self.forward(inputs).logits, labels, reduction="none")
        means = group_means(losses, slots, count)
        with kept_buffers(self.model):
            gradients = [self._flat_gradient(mean, retain_graph=True) for mean in means]
        return losses.detach(), torch.stack(gradients)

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
