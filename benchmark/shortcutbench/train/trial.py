"""A trial: dataset, model, method, recipe and seed, and the key that they add up to."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python
from torch import Tensor

from shortcutbench.data.dataset import Dataset
from shortcutbench.data.splits import DataCard
from shortcutbench.errors import SettingError
from shortcutbench.evaluate.metrics import Metric, metric_versions
from shortcutbench.evaluate.selection import LastStep, Rule, SelectionRule
from shortcutbench.fast_paths import fast_paths_on
from shortcutbench.hashing import digest
from shortcutbench.inputs.features import FeatureStage
from shortcutbench.inputs.stage import InputStage
from shortcutbench.inputs.types import INPUT_TYPES
from shortcutbench.models.classifier import Classifier
from shortcutbench.models.model import Model
from shortcutbench.train.compatibility import (
    caches_features,
    check_batch_size,
    check_group_count,
    check_known_attributes,
    check_model,
)
from shortcutbench.train.method import Method, Variants
from shortcutbench.train.recipe import INFERENCE_KEYS, Recipe
from shortcutbench.train.sources.base import GroupSource

NUMERICS_VERSION = 1
"""Raise it whenever the engine would give other numbers for the same trial."""


@dataclass(frozen=True)
class Inference:
    """How a trial's groups are inferred."""

    source: GroupSource
    runs: tuple["Trial", ...]
    """One for each of the source's candidates, on the data as it is known."""

    def identity(self) -> dict[str, Any]:
        source = self.source
        return {"name": source.name, "version": source.version, "runs": [r.key for r in self.runs]}

    @property
    def trains(self) -> bool:
        return self.source.takes_steps or bool(self.runs[0].earlier_runs)

    def reads(self, split: str) -> bool:
        """Whether true attributes of that split shape the inferred groups."""
        run = self.runs[0]
        reads = run.trains_on_groups or (split == "val" and run.trains_on_validation)
        return reads and run.card.known_share(split) > 0


@dataclass(frozen=True)
class Trial:
    dataset: Dataset
    card: DataCard
    """Of the data as training sees it. Until a source has run, its group sizes are placeholders."""
    model: Model
    method: Method
    recipe: Recipe
    select: tuple[Rule, ...]
    seed: int
    cache: Path
    metrics: tuple[Metric, ...]
    earlier_runs: Mapping[str, "Trial"] = field(default_factory=dict)
    """The method's stages, as trials that select nothing and keep their last step."""
    inference: Inference | None = None
    unresolved: Method | None = None
    """The method as it was written, to be resolved again once the inferred groups are known."""
    variant: int = 0
    """Which of the method's variants it is, if the method has any."""

    def __post_init__(self) -> None:
        check_known_attributes(self.method, self.recipe, self.card)
        check_model(self.method, self.model, self.card)
        if self.model.backbone.has_bf16_weights and self.recipe.precision != "bf16":
            raise SettingError("model.weights", "bf16 weights need train.precision: bf16. Set it.")
        check_group_count(self.method, self.recipe, self.card)
        check_batch_size(self.method, self.recipe, self.card)

    def values(self) -> dict[str, Any]:
        """The resolved settings, in the shape of a sweep file."""
        return {
            "dataset": self.dataset.values(),
            "model": self.model.values(),
            "method": self.method.values() | self._variant_values(),
            **({"groups": self.inference.source.values()} if self.inference else {}),
            "train": self._in_effect(self.recipe.values()),
            "select": [rule.name for rule in self.select],
            "seed": self.seed,
        }

    def identity(self) -> dict[str, Any]:
        """Everything that decides the trial's numbers, and nothing else."""
        return {
            "numerics": f"{NUMERICS_VERSION}-plain" if self._has_other_masks else NUMERICS_VERSION,
            "dataset": self.dataset.identity(),
            "data": self.card.fingerprint,
            **self.card.scale,
            "model": self.model.identity(),
            "method": self._method_identity(),
            "train": self._in_effect(self.recipe.identity()),
            "select": self._selection_identity(),
            "seed": self.seed,
            "inputs": self.inputs.key,
            "stages": {name: trial.key for name, trial in self.earlier_runs.items()},
            **({"groups": self.inference.identity()} if self.inference else {}),
            **({"variant": self._variant_values()} if self.variants else {}),
        }

    @cached_property
    def variants(self) -> Variants | None:
        """An earlier run selects nothing, and passes on its model as training leaves it."""
        return self.method.variants() if self.select else None

    @property
    def variants_share_features(self) -> bool:
        return not self.variants or self.variants.head_only or not self.model.tuning.trains_features

    @property
    def selecting_variant(self) -> "Trial":
        """The one whose validation scores choose this trial's steps."""
        if not self.variants or self.variants_share_features:
            return self
        return replace(self, variant=len(self.variants.values) // 2)

    def with_its_variants(self) -> list["Trial"]:
        count = len(self.variants.values) if self.variants else 1
        return [self, *(replace(self, variant=variant) for variant in range(1, count))]

    def _variant_values(self) -> dict[str, Any]:
        if not (variants := self.variants):
            return {}
        value = to_jsonable_python(variants.values[self.variant])
        return {variants.setting: value, "variants": len(variants.values)}

    @cached_property
    def key(self) -> str:
        return digest(self.identity())

    @cached_property
    def inputs(self) -> InputStage:
        data, model = (self.cache, self.dataset, self.card), self.model
        raw = INPUT_TYPES[self.card.modality].stage(*data, model)
        if caches_features(model.tuning, self.recipe):
            return FeatureStage(*data, raw, model, self.recipe.precision, self.seed)
        return raw

    @property
    def needs_groups(self) -> bool:
        """Whether training reads groups, be they true or inferred."""
        return (
            self.method.needs_groups
            or self.recipe.needs_groups
            or any(trial.needs_groups for trial in self.earlier_runs.values())
        )

    @property
    def trains_on_groups(self) -> bool:
        """Whether true attributes of the training split are read."""
        return self.inference.reads("train") if self.inference else self.needs_groups

    @property
    def trains_on_validation_groups(self) -> bool:
        return self.inference.reads("val") if self.inference else self.trains_on_validation

    def selects_on_groups(self, rule: Rule) -> bool:
        return rule.needs_groups and (not self.inference or self.inference.reads("val"))

    @property
    def validation_groups(self) -> str:
        """Equal for trials whose validation scores rest on the same groups. Empty for the true."""
        if self.inference:
            return digest(self.inference.identity())
        known = self.dataset.known_attributes
        return digest([known.val, known.seed]) if known and known.val < 1 else ""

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
        recipe, inputs = self.recipe, self.inputs
        model = self.model.assemble(
            self.card,
            self.seed,
            recipe.precision,
            adapt=(method or self.method.model_copy(deep=True)).adapt,
            checkpoint_activations=recipe.activation_checkpointing,
            cached=inputs.cached() if cached and isinstance(inputs, FeatureStage) else None,
            start=start,
        )
        if self.method.needs_trained_features and not (
            model.backbone_parameters or [*model.neck.parameters()]
        ):
            raise SettingError(
                "method",
                f"{self.method.name} shapes the features, but {self.model.backbone.name} has no "
                "weights. Choose a backbone such as mlp, or the tuning feature_adapter.",
            )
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

    def check_files(self) -> None:
        """The files that its plugins' settings name must be those that its key stands for."""
        model, source = self.model, self.inference and self.inference.source
        for plugin in (self.method, model.tuning, model.backbone.architecture, source):
            if plugin:
                plugin.check_files()

    @property
    def _has_other_masks(self) -> bool:
        """The fast paths draw their own dropout masks in a backbone whose layers train."""
        tuning = self.model.tuning
        return not fast_paths_on() and tuning.changes_encoder and not tuning.routes_examples

    def _selection_identity(self) -> dict[str, int | str]:
        """A metric decides no step, unless it selects or a rule's own `score` may read it."""
        rules = [rule for rule in self.select if rule != LastStep()]
        versions = {rule.name: rule.version for rule in rules}
        if any(
            isinstance(r, SelectionRule) and type(r).score is not SelectionRule.score for r in rules
        ):
            versions = metric_versions(self.metrics) | versions
        return versions

    def _method_identity(self) -> dict[str, Any]:
        """Stored trials may have had outputs for the attributes that only a test split has."""
        identity, card = self.method.identity(), self.card
        if self.method.predicts_attributes and card.training_attributes != card.attributes:
            identity["version"] = f"{self.method.version}-without-test-attributes"
        return identity

    def _in_effect(self, train: dict[str, Any]) -> dict[str, Any]:
        if not (self.method.takes_steps or self.earlier_runs):
            return {key: value for key, value in train.items() if key in INFERENCE_KEYS}
        return {k: v for k, v in train.items() if k != "sampler" or self.method.uses_sampler}
