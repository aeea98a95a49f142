"""A model with its optimiser."""

import weakref
from collections.abc import Iterable
from functools import cached_property
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from shortcutbench.models.classifier import Classifier, Output
from shortcutbench.models.hooks import TrainingHooks
from shortcutbench.train.recipe import Recipe
from shortcutbench.train.updates.gradients import GroupGradientStrategies, kept_buffers


class Clock(Protocol):
    step: int
    total_steps: int
    lr_scale: float
    decay_scale: float


class Learner:
    def __init__(self, model: Classifier, recipe: Recipe, clock: Clock) -> None:
        self.model = model
        self.strategies = GroupGradientStrategies(model, recipe.micro_batch_size)
        self._recipe = recipe
        # The trainer holds its learners. A cycle would keep them on the device after the trial.
        self._clock = weakref.proxy(clock)
        self._hooks = [part for part in model.modules() if isinstance(part, TrainingHooks)]
        self._parameters = list(model.trainable.values())
        self._outside_head = [p for n, p in model.trainable.items() if not n.startswith("head.")]

    @cached_property
    def _optimizer(self) -> torch.optim.Optimizer:
        """A packed trial never needs its own."""
        parameters, recipe = self._parameters, self._recipe
        groups = [
            {"params": [p for p in parameters if p.ndim > 1], "full_decay": decay_of(recipe, 2)},
            {"params": [p for p in parameters if p.ndim <= 1], "full_decay": decay_of(recipe, 1)},
        ]
        return make_optimizer(groups, recipe)

    def forward(self, inputs: Tensor) -> Output:
        return self.strategies.forward(inputs)

    @torch.no_grad()
    def infer(self, batches: Iterable[Tensor]) -> Output:
        """The joined outputs in evaluation mode."""
        self.model.eval()
        parts = [self.model(inputs) for inputs in batches]
        self.model.train()
        return Output(*(torch.cat(pieces) for pieces in zip(*parts, strict=True)))

    def minimize(self, loss: Tensor) -> None:
        """Update the model along the gradient of `loss`."""
        with kept_buffers(self.model.batch_norms):
            loss.backward()
        self._update()

    def descend(self, gradient: Tensor) -> None:
        parts = gradient.split([parameter.numel() for parameter in self._parameters])
        for parameter, part in zip(self._parameters, parts, strict=True):
            parameter.grad = part.view_as(parameter)
        self._update()

    def reset_optimizer(self) -> None:
        self._optimizer.state.clear()

    def state(self) -> dict[str, Any]:
        return {
            "model": self.model.live_state(),
            "optimizer": self._optimizer.state_dict()["state"],
            "regulated": [part.training_state() for part in self._hooks],
        }

    def load_state(self, state: dict[str, Any]) -> None:
        self.model.load_trained_state(state["model"])
        self._optimizer.load_state_dict(
            self._optimizer.state_dict() | {"state": state["optimizer"]}
        )
        for part, saved in zip(self._hooks, state["regulated"], strict=True):
            part.load_training_state(saved)

    def _update(self) -> None:
        step, total_steps = self._clock.step, self._clock.total_steps
        for part in self._hooks:
            part.penalty().backward()
        resting = self._outside_head if self._recipe.is_probing(step, total_steps) else []
        gradients = [parameter.grad for parameter in resting]
        for parameter in resting:
            parameter.grad = None  # The optimiser then skips it, and does not decay it.
        if self._recipe.clip_norm:
            nn.utils.clip_grad_norm_(self._parameters, self._recipe.clip_norm)
        for group in self._optimizer.param_groups:
            group["lr"] = self._clock.lr_scale * self._recipe.learning_rate(step, total_steps)
            group["weight_decay"] = self._clock.decay_scale * group["full_decay"]
        self._optimizer.step()
        for parameter, gradient in zip(resting, gradients, strict=True):
            parameter.grad = gradient  # AdaLoRA reads it.
        for part in self._hooks:
            part.after_update(step + 1, total_steps)
        self._optimizer.zero_grad()


def decay_of(recipe: Recipe, dimensions: int) -> float:
    """As is usual with AdamW, biases and normalisation scales do not decay there."""
    return 0.0 if recipe.optimizer == "adamw" and dimensions <= 1 else recipe.weight_decay


def make_optimizer(groups: list[dict[str, Any]], recipe: Recipe) -> torch.optim.Optimizer:
    """It decays no weight until its groups say so."""
    if recipe.optimizer == "sgd":
        return torch.optim.SGD(groups, recipe.lr, momentum=recipe.momentum)
    kind = torch.optim.Adam if recipe.optimizer == "adam" else torch.optim.AdamW
    return kind(groups, recipe.lr, weight_decay=0, fused=True)
