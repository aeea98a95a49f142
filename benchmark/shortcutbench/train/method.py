"""The base of every training method. On its own it is ERM."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Self

from torch import Tensor
from torch.nn.functional import cross_entropy

from shortcutbench.data.splits import DataCard
from shortcutbench.models.classifier import Classifier
from shortcutbench.models.tunings.base import Tuning
from shortcutbench.models.tunings.default_recipe import DefaultRecipe
from shortcutbench.plugins.base import Plugin
from shortcutbench.train.batches.batch import Batch
from shortcutbench.train.recipe import LENGTH_KEYS, Recipe
from shortcutbench.train.sampler import Indices, Sampler
from shortcutbench.train.trainer import Trainer


class Method(Plugin):
    """Fields are the method's settings; attributes that start with `_` are a trial's state.

    `resolve`, `smallest_batch` and `stages` are called while the sweep is planned. In a trial,
    `adapt` and `setup` are called once, `plan` for each epoch and `step` for each batch.

    A resumed trial calls `adapt` and `setup` again, and then restores the state that consists of
    tensors, arrays, numbers, text, objects with a `state_dict` such as modules and optimisers, and
    lists and dictionaries of them. Other state must not change.
    """

    needs_groups: ClassVar[bool] = False
    """Whether the method is given the training examples' groups and attributes."""
    trains_on_validation: ClassVar[bool] = False
    """Whether it is lent half of the validation split. The other half then selects."""
    predicts_attributes: ClassVar[bool] = False
    """Whether it has an output for each of `data.training_attributes`."""
    needs_pixels: ClassVar[bool] = False
    """Whether its batches must be images, not tokens or cached features."""
    needs_trained_features: ClassVar[bool] = False
    """Whether it is pointless with only a head to train."""
    needs_frozen_encoder: ClassVar[bool] = False
    """Whether the neck's input must be the pretrained backbone's final features."""
    needs_text_tower: ClassVar[bool] = False
    """Whether it needs CLIP. It may then call `model.text_head`."""
    needs_head: ClassVar[Literal["linear", "text", "pretrained"] | None] = None
    """The head that it must have: linear to refit or replace, text embeddings, or the checkpoint's
    own, in a model that no tuning has changed."""
    takes_steps: ClassVar[bool] = True
    """If not, the model is evaluated as `setup` leaves it."""
    max_groups_per_step: ClassVar[int | None] = None
    """A limit on the groups in one batch, for a method whose step would otherwise take minutes."""
    sampler: ClassVar[Sampler] = Sampler(name="natural")
    """Used unless the sweep sets `train.sampler`."""
    uses_sampler: ClassVar[bool] = True
    """False if `plan` never calls `trainer.sample`. The method then ignores `train.sampler`."""
    search_space: ClassVar[Mapping[str, Mapping[str, list[Any]]]] = {}
    """Searched axes, written as in a sweep file, which `search.method_spaces` turns on."""

    def resolve(self, data: DataCard) -> Self:
        """Check the settings against the data, and fill in those that depend on it."""
        return self

    def unused_with(self, train: Mapping[str, Any], tuning: Tuning) -> set[str]:
        """The settings that have no effect beside this `train` block and tuning.

        They are dotted paths, such as `method.rounds`. A sweep that varies only those is refused.
        """
        return set()

    def smallest_batch(self) -> int:
        """The fewest examples that a batch must have room for."""
        return 1

    def stages(self) -> Mapping[str, "EarlierRun"]:
        """Runs that must come first. Their outputs arrive in `trainer.stage_logits`."""
        return {}

    def adapt(self, model: Classifier, data: DataCard) -> None:
        """Replace or add parts of the model, before it gets its device and optimiser."""

    def setup(self, trainer: Trainer) -> None:
        """Create the method's state."""

    def count_epochs(self, trainer: Trainer, budget: int) -> int:
        """How many epochs to train when `train.epochs` is `budget`. Called after `setup`."""
        return budget

    def plan(self, trainer: Trainer, epoch: int) -> Indices:
        """The epoch's examples, in order. Asked again, it must give as many; it may give none."""
        return trainer.sample(epoch)

    def loss(self, trainer: Trainer, batch: Batch) -> Tensor:
        return cross_entropy(trainer.forward(batch).logits, batch.labels)

    def step(self, trainer: Trainer, batch: Batch) -> None:
        trainer.minimize(self.loss(trainer, batch))

    def evaluated_weights(self, trainer: Trainer) -> Mapping[str, Tensor]:
        """By name in `model.state_dict()`, those to evaluate and keep in the place of the model's.

        Training goes on from the model's own.
        """
        return {}

    def finish(self, trainer: Trainer) -> None:
        """After the last step: a place to add warnings and measures."""

    def variants(self) -> "Variants | None":
        """If one run yields several models. Called while the sweep is planned."""
        return None

    def use_variant(self, model: Classifier, value: Any) -> None:
        """Make the model the variant with this value, from whichever variant it is now.

        It may rely only on the settings and the model, since an exported model calls it too.
        """

    def outputs(self, trainer: Trainer) -> Mapping[str, Tensor]:
        """As an earlier run: what the later one finds in `stage_outputs`, beside the `logits`."""
        return {}


@dataclass(frozen=True)
class Variants:
    """Each value is a trial of its own in records and tables, with that value for the setting."""

    setting: str
    values: Sequence[Any]
    head_only: bool = False
    """Whether the variants differ in the head alone, so that one pass scores all of them."""


@dataclass(frozen=True)
class EarlierRun:
    """A run with the trial's data, model, recipe and seed, but another method and its sampler."""

    method: Method
    budget: float = 1.0
    """Its share of the trial's steps or epochs."""
    train: Mapping[str, Any] = field(default_factory=dict)
    """Keys of the `train` block that differ from the trial's."""
    continued: bool = False
    """Whether the trial starts from this run's last weights."""
    model: Mapping[str, Any] | None = None
    """Keys of the `model` block that differ from the trial's. A run on another model has no use
    for the trial's recipe, so `train` is then all of its own, and `budget` a share of that."""

    def recipe(self, of_trial: Recipe, default: DefaultRecipe, examples: int) -> Recipe:
        """`default` is that of this run's own tuning."""
        own: dict[str, Any] = {"sampler": self.method.sampler, **self.train}
        if self.model is not None:
            if of_trial.names_optimizer and own.keys() & LENGTH_KEYS:
                # A sweep that spells its recipes out gets no part of one from a tuning.
                own = {"optimizer": "sgd"} | own
            return Recipe.parse(own).completed(default, examples).shortened(self.budget)
        inherited = of_trial.shortened(self.budget).written()
        inherited |= {"eval_every": None, "test_curves": False, "group_margin": 0.0}
        if own.keys() & LENGTH_KEYS:
            inherited |= dict.fromkeys(LENGTH_KEYS)
        return Recipe.parse(inherited | own).completed(default, examples)
