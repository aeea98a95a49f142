"""A trial: dataset, model, method, recipe and seed, and the key that they add up to."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from torch import Tensor

from shortcutbench.data.dataset import DataCard, Dataset
from shortcutbench.data.inputs import InputStage
from shortcutbench.errors import SettingError, under
from shortcutbench.evaluate.selection import LastStep, SelectionRule
from shortcutbench.hashing import digest
from shortcutbench.models.backbone import Backbone
from shortcutbench.models.classifier import Classifier
from shortcutbench.models.features import FeatureStage
from shortcutbench.models.model import Model
from shortcutbench.train.compatibility import caches_features, check_batch_size, check_model
from shortcutbench.train.method import EarlierRun, Method
from shortcutbench.train.recipe import INFERENCE_KEYS, Recipe

NUMERICS_VERSION = 1
"""Raise it whenever the engine would give other numbers for the same trial."""


@contextmanager
def under_stage(name: str) -> Iterator[None]:
    """Blame the method's setting of that name, which holds a stage's model keys and its `train`."""
    try:
        yield
    except SettingError as error:
        path = error.path.removeprefix("model.")
        raise SettingError(f"method.{name}.{path}", error.problem) from error


@dataclass(frozen=True)
class Trial:
    dataset: Dataset
    card: DataCard
    model: Model
    method: Method
    recipe: Recipe
    select: tuple[SelectionRule, ...]
    seed: int
    cache: Path
    stage_models: Mapping[str, Model] = field(default_factory=dict)
    """The models of the earlier runs that have their own, by the digest of `EarlierRun.model`."""

    def __post_init__(self) -> None:
        check_model(self.method, self.model, self.card)
        check_batch_size(self.method, self.recipe, self.card)

    def values(self) -> dict[str, Any]:
        """The resolved settings, in the shape of a sweep file."""
        return {
            "dataset": self.dataset.values(),
            "model": self.model.values(),
            "method": self.method.values(),
            "train": self._in_effect(self.recipe.values()),
            "select": [rule.name for rule in self.select],
            "seed": self.seed,
        }

    def identity(self) -> dict[str, Any]:
        """Everything that decides the trial's numbers, and nothing else."""
        return {
            "numerics": NUMERICS_VERSION,
            "dataset": self.dataset.identity(),
            "data": self.card.fingerprint,
            "model": self.model.identity(),
            "method": self.method.identity(),
            "train": self._in_effect(self.recipe.identity()),
            "select": {rule.name: rule.version for rule in self.select if rule != LastStep()},
            "seed": self.seed,
            "inputs": self.inputs.key,
            "stages": {name: trial.key for name, trial in self.earlier_runs.items()},
        }

    @cached_property
    def key(self) -> str:
        return digest(self.identity())

    @cached_property
    def inputs(self) -> InputStage:
        data = (self.cache, self.dataset, self.card)
        if caches_features(self.model.tuning, self.recipe):
            return FeatureStage(*data, self.model, self.recipe.precision)
        return self.model.input_stage(*data)

    @cached_property
    def earlier_runs(self) -> dict[str, "Trial"]:
        """The method's stages, as trials that select nothing and keep their last step."""
        return {name: self._earlier_run(name, run) for name, run in self.method.stages().items()}

    @property
    def trains_on_groups(self) -> bool:
        return (
            self.method.needs_groups
            or self.recipe.sampler.needs_groups
            or any(trial.trains_on_groups for trial in self.earlier_runs.values())
        )

    @property
    def trains_on_validation(self) -> bool:
        return self.method.trains_on_validation or any(
            trial.trains_on_validation for trial in self.earlier_runs.values()
        )

    def build_model(
        self,
        method: Method | None = None,
        cached: bool = False,
        start: dict[str, Tensor] | None = None,
    ) -> Classifier:
        """The whole model; with `cached`, only what follows the output of the input stage.

        `method` is the copy that will train it, and `start` holds an earlier run's weights.
        """
        recipe = self.recipe
        if cached and isinstance(self.inputs, FeatureStage):
            model = self.inputs.build_head(self.seed)
        else:
            with under("model"):
                classes = len(self.card.classes)
                checkpointing = recipe.activation_checkpointing
                model = self.model.build(classes, self.seed, recipe.precision, checkpointing)
        with under("model"):
            self.model.complete(model, self.card)
        # A tuning vouches only for its own tensors, not for those that a method adds.
        encoder_routes = isinstance(model.encoder, Backbone) and model.encoder.routes_examples
        routes = self.model.tuning.routes_examples or encoder_routes
        routable = set(model.trainable.values()) if routes else set()
        if start is not None:
            model.load_trained_state(start)
        with under("method"):
            (method or self.method.model_copy(deep=True)).adapt(model, self.card)
        model.seal()
        model.routes_examples = routable.issuperset(model.trainable.values())
        if model.batch_norms and recipe.uses_micro_batches:
            owner, remedy = "the model", ""
            if set(model.batch_norms).issubset(model.encoder.modules()):
                owner = self.model.backbone.name
                remedy = ", or set model.tuning.freeze_batch_norm to true"
            raise SettingError(
                "train.micro_batch_size",
                f"found {recipe.micro_batch_size}, but {owner} has batch norm, so splitting a "
                f"batch would change the update. Remove it{remedy}.",
            )
        return model

    def _in_effect(self, train: dict[str, Any]) -> dict[str, Any]:
        if not (self.method.takes_steps or self.earlier_runs):
            return {key: value for key, value in train.items() if key in INFERENCE_KEYS}
        return {k: v for k, v in train.items() if k != "sampler" or self.method.uses_sampler}

    def _earlier_run(self, name: str, run: EarlierRun) -> "Trial":
        method = run.method.resolve(self.card)
        if run.model is None:
            return replace(self, method=method, recipe=self._earlier_recipe(run), select=())
        with under_stage(name):
            with under("train"):
                recipe = Recipe.parse({"sampler": method.sampler, **run.train})
            model = self.stage_models[digest(run.model)]
            recipe = recipe.shortened(run.budget)
            return replace(self, model=model, method=method, recipe=recipe, select=())

    def _earlier_recipe(self, run: EarlierRun) -> Recipe:
        inherited = dict(
            self.recipe.shortened(run.budget),
            sampler=run.method.sampler,
            eval_every=None,
            test_curves=False,
        )
        if run.train.keys() & {"steps", "epochs"}:
            inherited |= {"steps": None, "epochs": None}
        with under("method"):
            return Recipe.parse(inherited | dict(run.train))
