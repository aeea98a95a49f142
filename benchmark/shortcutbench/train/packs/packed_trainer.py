"""The trainer that a method's `step` gets under `torch.vmap`. It updates every trial at once."""

from collections.abc import Sequence
from typing import NoReturn

import numpy as np
import torch
from torch import Tensor

from shortcutbench.models.classifier import Classifier
from shortcutbench.train.batches.batch import Batch
from shortcutbench.train.packs.stacking import CannotPackError, with_stack
from shortcutbench.train.sampler import Indices
from shortcutbench.train.trainer import Trainer
from shortcutbench.train.updates.gradients import (
    ExampleLoss,
    LossesAndGradients,
    Membership,
    example_cross_entropy,
)
from shortcutbench.train.updates.learner import decay_of, make_optimizer
from shortcutbench.train.updates.monitor import Monitor


class PackedTrainer(Trainer):
    def __init__(
        self, trainers: Sequence[Trainer], model: Classifier, stacks: list[Tensor], monitor: Monitor
    ) -> None:
        """`stacks` hold the trials' trainable tensors, in the order of the model's."""
        first = trainers[0]
        super().__init__(model, first._recipe, first._seed, first.train, None, monitor, {})
        self.total_steps, self._epochs = first.total_steps, first.epochs
        self.drawn: tuple[Batch, Indices] | None = None
        """If the trials have different seeds: this step's batch, and each one's indices."""
        self._stacks = stacks
        self._strategies = self._learners[0].strategies
        self._has_only_a_head = self._gradients_by_group == self._strategies.head_gradients
        self._gradients_by_group = self._group_gradients_of_all
        recipes = [trainer._recipe for trainer in trainers]
        rates = stacks[0].new_tensor([recipe.lr / self._recipe.lr for recipe in recipes])
        self._rates = [_along(rates, stack) for stack in stacks]
        decays = [[decay_of(recipe, stack.ndim - 1) for recipe in recipes] for stack in stacks]
        self._decays = [
            _along(stack.new_tensor(own), stack) if any(own) else None
            for own, stack in zip(decays, stacks, strict=True)
        ]
        # torch's optimisers take one rate for a tensor. Their updates are linear in it, so they
        # take a step of rate 1 from zero, and each trial then goes its own share of the way.
        self._moves = [torch.zeros_like(stack) for stack in stacks]
        self.optimizer = make_optimizer([{"params": self._moves, "lr": 1.0}], self._recipe)

    def rng(self, purpose: str, index: int = 0) -> np.random.Generator:
        if self.drawn:
            raise CannotPackError("it draws random numbers, and its trials have different seeds")
        return super().rng(purpose, index)

    def companion(self) -> NoReturn:
        raise CannotPackError("it has a second model")

    def minimize(self, loss: Tensor) -> None:
        def update(losses: Tensor) -> Tensor:
            self._update(torch.autograd.grad(losses.sum(), self._stacks))
            return losses.detach()

        with_stack(update, loss.reshape(()))

    def descend(self, gradient: Tensor) -> None:
        def update(rows: Tensor) -> Tensor:
            parts = rows.split([stack[0].numel() for stack in self._stacks], dim=1)
            self._update([part.view_as(own) for part, own in zip(parts, self._stacks, strict=True)])
            return rows

        with_stack(update, gradient.detach())

    def reset_optimizer(self) -> None:
        self.optimizer.state.clear()

    def _membership(self, batch: Batch) -> Membership:
        if not self.drawn:
            return super()._membership(batch)
        whole, indices = self.drawn
        groups = self.train._host_groups
        present = np.eye(groups.max() + 1, dtype=bool)[groups[indices]].any(1)
        if batch is not whole or not present.all():
            raise CannotPackError("its trials' batches hold different groups")
        codes = torch.arange(present.shape[1], device=self.device)
        members = (batch.groups == codes[:, None]).float()
        shares = members / members.sum(1, keepdim=True)
        return Membership(codes, batch.groups, shares, np.empty(0, np.int64))

    def _group_gradients_of_all(
        self, batch: Batch, members: Membership, loss: ExampleLoss
    ) -> LossesAndGradients:
        if self._has_only_a_head and loss is example_cross_entropy:
            return self._strategies.head_gradients(batch, members, loss)

        def gradients(means: Tensor) -> Tensor:
            found = (
                torch.autograd.grad(mean, self._stacks, retain_graph=True, materialize_grads=True)
                for mean in means.sum(0)
            )
            return torch.stack([torch.cat([p.flatten(1) for p in own], 1) for own in found], 1)

        losses = loss(logits := self.model(batch.inputs).logits, batch)
        return logits, losses, with_stack(gradients, members.shares @ losses)

    @torch.no_grad()
    def _update(self, gradients: Sequence[Tensor]) -> None:
        recipe = self._recipe
        rate = self.lr_scale * recipe.learning_rate(self.step, self.total_steps)
        if recipe.clip_norm:
            norms = torch.stack([own.flatten(1).norm(dim=1) for own in gradients]).norm(dim=0)
            scales = (recipe.clip_norm / (norms + 1e-6)).clamp(max=1)
            gradients = [own * _along(scales, own) for own in gradients]
        parts = zip(self._stacks, self._moves, gradients, self._decays, strict=True)
        for stack, move, gradient, decays in parts:
            move.zero_()
            if decays is not None and recipe.optimizer == "adamw":
                move.addcmul_(decays, stack, value=-self.decay_scale)
            elif decays is not None:
                gradient = gradient.addcmul(decays, stack, value=self.decay_scale)
            move.grad = gradient.contiguous()
        self.optimizer.step()
        for stack, move, rates in zip(self._stacks, self._moves, self._rates, strict=True):
            stack.addcmul_(rates, move, value=rate)


def _along(values: Tensor, stack: Tensor) -> Tensor:
    """One for each trial, in a shape that multiplies with the stack."""
    return values.view(-1, *[1] * (stack.ndim - 1))
