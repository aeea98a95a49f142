"""All that a method is given: the training labels, and ways to run and update the model."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from shortcutbench.errors import DivergedError
from shortcutbench.models.classifier import Classifier, Output
from shortcutbench.train.batch import Batch, granted, group_means
from shortcutbench.train.feed import Feed
from shortcutbench.train.monitor import Monitor
from shortcutbench.train.optimizer import build_optimizer
from shortcutbench.train.passes import GroupGradients, Passes, kept_buffers
from shortcutbench.train.recipe import Recipe
from shortcutbench.train.sampler import Indices


class Trainer:
    """Made by the engine. It holds no validation or test data."""

    def __init__(
        self,
        model: Classifier,
        recipe: Recipe,
        feed: Feed,
        monitor: Monitor,
        routes_examples: bool,
        stage_logits: Mapping[str, Tensor],
    ) -> None:
        self.device = feed.labels.device
        self.labels = feed.labels
        """The label of every training example."""
        self.stage_logits = stage_logits
        """For each of the method's stages, its last logits on the training examples."""
        self.step = 0
        """The number of finished steps."""
        self.total_steps = 0
        """Known from the first step on."""
        self.events: Counter[str] = Counter()
        """Counts that go into the trial's result, such as solver fallbacks."""

        self._recipe = recipe
        self._feed = feed
        self._monitor = monitor
        self._model = model
        self._parameters = list(model.trainable.values())
        self._optimizer = build_optimizer(self._parameters, recipe)
        self._passes = Passes(model, recipe.micro_batch_size)
        if model.batch_norms:
            self._gradients_by_group = self._passes.repeated_gradients
        elif routes_examples:
            self._gradients_by_group = self._passes.routed_gradients
        else:
            self._gradients_by_group = self._passes.split_gradients

    @property
    def groups(self) -> Tensor:
        """The group of every training example."""
        return granted(self._feed.granted_groups)

    @property
    def group_sizes(self) -> Tensor:
        return self.groups.bincount()

    def rng(self, purpose: str, index: int = 0) -> np.random.Generator:
        """A generator that depends only on the trial's seed and these arguments."""
        return self._feed.rng(purpose, index)

    def sample(self, epoch: int) -> Indices:
        """The examples that the trial's sampler draws for an epoch."""
        return self._feed.sample(epoch)

    def forward(self, batch: Batch) -> Output:
        """The batch's `logits`, and the `features` that the head read."""
        output = self._passes.forward(batch.inputs)
        losses = cross_entropy(output.logits.detach(), batch.labels, reduction="none")
        self._monitor.add_losses(batch.indices, losses)
        return output

    def group_gradients(self, batch: Batch) -> GroupGradients:
        """Each present group's mean cross-entropy and its gradient."""
        present, slots = batch.groups.unique(return_inverse=True)
        losses, gradients = self._gradients_by_group(
            batch.inputs, batch.labels, slots, len(present)
        )
        self._monitor.add_losses(batch.indices, losses)
        result = GroupGradients(present, group_means(losses, slots, len(present)), gradients)
        # Solvers raise obscure errors on such input.
        if not (result.gram.sum() + result.losses.sum()).isfinite():
            raise DivergedError(f"a group's loss or gradient is not finite at step {self.step + 1}")
        return result

    def minimize(self, loss: Tensor) -> None:
        """Update the model along the gradient of `loss`."""
        with kept_buffers(self._model):
            loss.backward()
        self._update()

    def descend(self, gradient: Tensor) -> None:
        """Update the model as if this flat vector were the gradient of its loss."""
        parts = gradient.split([parameter.numel() for parameter in self._parameters])
        for parameter, part in zip(self._parameters, parts, strict=True):
            parameter.grad = part.view_as(parameter)
        self._update()

    def log_weights(self, weights: Tensor, groups: Tensor | None = None) -> None:
        """Record this step's weight on each of `groups` (by default, on every group)."""
        self._monitor.add_weights(weights, groups)

    def _update(self) -> None:
        if self._recipe.clip_norm:
            torch.nn.utils.clip_grad_norm_(self._parameters, self._recipe.clip_norm)
        for group in self._optimizer.param_groups:
            group["lr"] = self._recipe.learning_rate(self.step, self.total_steps)
        self._optimizer.step()
        self._optimizer.zero_grad()
