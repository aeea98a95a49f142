"""All that a method is given: examples to train on, and ways to run and update the model."""

from collections import Counter
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np
from torch import Tensor
from torch.nn.functional import cross_entropy

from shortcutbench.errors import SettingError
from shortcutbench.models.classifier import Classifier, Output
from shortcutbench.train.batches.batch import Batch
from shortcutbench.train.batches.examples import Examples, seeded_rng
from shortcutbench.train.recipe import Recipe
from shortcutbench.train.sampler import Indices
from shortcutbench.train.updates.gradients import (
    ExampleLoss,
    GroupGradients,
    Membership,
    example_cross_entropy,
)
from shortcutbench.train.updates.learner import Learner
from shortcutbench.train.updates.margins import group_margins
from shortcutbench.train.updates.monitor import Monitor

SAVED = ("step", "lr_scale", "decay_scale", "events", "measures", "warnings")


class Trainer:
    """Made by the engine. It holds no test data, and no validation example that selects."""

    def __init__(
        self,
        model: Classifier,
        recipe: Recipe,
        seed: int,
        train: Examples,
        validation: Examples | None,
        monitor: Monitor,
        stage_outputs: Mapping[str, Mapping[str, Tensor]],
    ) -> None:
        self.model = model
        self.device = train._device
        self.batch_size = recipe.batch_size
        self.train = train
        self.stage_outputs = stage_outputs
        """For each of the method's stages, what its own method's `outputs` returned."""
        self.stage_logits = {name: outputs["logits"] for name, outputs in stage_outputs.items()}
        """For each of the method's stages, its last logits on the training examples."""
        self.step = 0
        """The number of finished steps."""
        self.total_steps = recipe.steps or 0
        """Under a budget of epochs, known only from the first step on."""
        self.lr_scale = 1.0
        """Multiplies the recipe's learning rate."""
        self.decay_scale = 1.0
        """Multiplies the recipe's weight decay."""
        self.events: dict[str, Any] = Counter()
        """Counts for the trial's result and its line in the log. They may be tensors."""
        self.measures: dict[str, float] = {}
        """Other numbers for the trial's result."""
        self.warnings: list[str] = []
        """Sentences for the result, the log and the tables: reasons to doubt the trial."""

        self._recipe = recipe
        self._epochs = recipe.epochs
        self._seed = seed
        self._monitor = monitor
        self._learners = [Learner(model, recipe, self)]
        self._validation = validation
        self._margins: Tensor | None = None
        if recipe.group_margin:
            self._margins = group_margins(train, train._classes, recipe.group_margin)
        self._gradients_by_group = self._learners[0].strategies.cheapest()
        self._solver_input: tuple[Tensor, ...] = ()
        """The last group losses and Gram matrix, for when a step fails."""

    @property
    def epochs(self) -> int | None:
        """None under a budget of steps. From the first `plan` on, what `count_epochs` gave."""
        return self._epochs

    @property
    def validation(self) -> Examples:
        """The half of the validation split that is lent for training, with its groups."""
        if self._validation is None:
            raise PermissionError("only a method that sets `trains_on_validation` sees any of it")
        return self._validation

    def spent(self, epoch: int | None = None) -> float:
        """The share of the budget that is spent now; in `plan`, when `epoch` begins."""
        if epoch is not None and self.epochs:
            return epoch / self.epochs
        return self.step / self.total_steps

    def rng(self, purpose: str, index: int = 0) -> np.random.Generator:
        """A generator that depends only on the trial's seed and these arguments."""
        return seeded_rng(self._seed, purpose, index)

    def sample(self, epoch: int) -> Indices:
        """The examples that the trial's sampler draws for an epoch."""
        sampler = self._recipe.sampler
        strata = self.train._strata(sampler.strata)
        return sampler.draw(strata, self.batch_size, self.rng("sampler", epoch))

    def draw(self, examples: Examples, indices: Indices, purpose: str = "augment") -> Batch:
        """A batch for this step, augmented if the recipe says so."""
        return examples.batch(
            indices, self.rng(purpose, self.step) if self._recipe.augment else None
        )

    def forward(self, batch: Batch | Tensor) -> Output:
        """The `logits`, and the `features` that the head read.

        A batch must come from `train`: its cross-entropy is logged by group, and its logits gain
        the recipe's `group_margin`. Neither holds for bare inputs.
        """
        if not isinstance(batch, Batch):
            return self._learners[0].forward(batch)
        output = self._learners[0].forward(batch.inputs)
        losses = cross_entropy(output.logits.detach(), batch.labels, reduction="none")
        self._monitor.add_losses(batch.indices, losses)
        return output._replace(logits=self._with_margins(output.logits, batch))

    def _with_margins(self, logits: Tensor, batch: Batch) -> Tensor:
        if self._margins is None:
            return logits
        if logits.shape[1] != self._margins.shape[1]:
            raise SettingError("train.group_margin", "it needs a logit for each class. Remove it.")
        return logits + self._margins[batch.indices]

    def infer(self, examples: Examples | Tensor, by: Learner | None = None) -> Output:
        """The outputs for all the examples or inputs: unaugmented, in evaluation mode.

        They are the model's, or else those of a `companion`.
        """
        learner = by or self._learners[0]
        # A pass without gradients fits a larger batch than training does.
        size = 4 * min(self._recipe.micro_batch_size or self.batch_size, self.batch_size)
        if isinstance(examples, Tensor):
            return learner.infer(examples.split(size))
        order = examples._cheapest_order()
        chunks = np.split(order, range(size, len(examples), size))
        output = learner.infer(batch.inputs for batch in examples._in_batches(chunks))
        return Output(*(part[order.argsort()] for part in output))

    def group_gradients(
        self, batch: Batch, loss: ExampleLoss = example_cross_entropy
    ) -> GroupGradients:
        """Each present group's mean loss and its gradient.

        `loss(logits, batch)` gives a loss for each example, and may get any part of the batch.
        """

        def with_margins(logits: Tensor, part: Batch) -> Tensor:
            return loss(self._with_margins(logits, part), part)

        members, used = self._membership(batch), loss if self._margins is None else with_margins
        logits, losses, gradients = self._gradients_by_group(batch, members, used)
        logged = losses if used is example_cross_entropy else example_cross_entropy(logits, batch)
        self._monitor.add_losses(batch.indices, logged)
        result = GroupGradients(members.groups, members.shares @ losses.detach(), gradients)
        self._solver_input = result.losses, result.gram
        return result

    def _membership(self, batch: Batch) -> Membership:
        return Membership.of(self.train._groups_on_host(batch), self.device)

    @property
    def _strategy_name(self) -> str | None:
        return self._learners[0].strategies.cheapest().__name__ if self._solver_input else None

    def minimize(self, loss: Tensor) -> None:
        """Update the model along the gradient of `loss`."""
        self._learners[0].minimize(loss)

    def descend(self, gradient: Tensor) -> None:
        """Update the model as if this flat vector were the gradient of its loss."""
        self._learners[0].descend(gradient)

    def reset_optimizer(self) -> None:
        """Forget momentum and Adam's moments."""
        self._learners[0].reset_optimizer()

    def companion(self) -> Learner:
        """In `setup`: a copy of the model with its own optimiser, to `forward` and `minimize`."""
        frozen = {id(p): p for p in self.model.parameters() if not p.requires_grad}
        self._learners.append(Learner(deepcopy(self.model, frozen), self._recipe, self))
        return self._learners[-1]

    def log_weights(self, weights: Tensor, groups: Tensor | None = None) -> None:
        """Record this step's weight on each of `groups` (by default, on every training group)."""
        self._monitor.add_weights(weights, groups)

    def _state(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in SAVED}
        return own | {"learners": [learner.state() for learner in self._learners]}

    def _load_state(self, state: dict[str, Any]) -> None:
        for name in SAVED:
            setattr(self, name, state[name])
        self.events = Counter(self.events)
        for learner, saved in zip(self._learners, state["learners"], strict=True):
            learner.load_state(saved)
