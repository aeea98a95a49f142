"""The `train` block of a sweep file: everything about training that is not the method's own."""

import math
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from shortcutbench.errors import SettingError
from shortcutbench.models.tunings.default_recipe import DefaultRecipe
from shortcutbench.settings import Settings
from shortcutbench.train.sampler import Sampler

INFERENCE_KEYS = {"batch_size", "micro_batch_size", "precision", "augment"}
"""The keys that matter even to a method that takes no steps."""
OFF_AT_ZERO = {"group_margin", "weight_averaging", "linear_probing"}
LENGTH_KEYS = {"steps", "epochs"}
OPTIMIZER_NAMING_KEYS = {"optimizer", "lr", "momentum"}
"""Only SGD has `momentum`, so that key names an optimiser too."""


class Recipe(Settings):
    """Without a length, or without an optimiser and a rate, the tuning supplies them."""

    steps: PositiveInt | None = None
    epochs: PositiveInt | None = None
    batch_size: PositiveInt = 32
    optimizer: Literal["sgd", "adam", "adamw"] = "sgd"
    lr: PositiveFloat = 1e-3
    momentum: float = Field(default=0.9, ge=0, lt=1)
    weight_decay: NonNegativeFloat = 0.0
    schedule: Literal["constant", "linear", "cosine"] = "constant"
    warmup: float = Field(default=0.0, ge=0, lt=1)
    clip_norm: PositiveFloat | None = None
    sampler: Sampler = Sampler(name="natural")
    group_margin: NonNegativeFloat = 0.0
    """In training, the logits gain this multiple of log P(class | attribute). It reads groups."""
    weight_averaging: float = Field(default=0.0, ge=0, le=1)
    """In this last share of the steps, the mean of their weights so far is what is evaluated."""
    linear_probing: float = Field(default=0.0, ge=0, lt=1)
    """In this first share of the steps, only the head trains, as in LP-FT."""
    linear_probing_lr: PositiveFloat | None = None
    """The rate of those steps, if it is not `lr`."""
    augment: bool = False
    precision: Literal["fp32", "tf32", "bf16"] = "fp32"
    micro_batch_size: PositiveInt | None = None
    activation_checkpointing: bool = False
    eval_every: PositiveInt | None = None
    test_curves: bool = False
    """Also score the test splits at every evaluation, for figures. They still select nothing."""

    @model_validator(mode="after")
    def _has_one_budget(self) -> Self:
        if self.steps and self.epochs:
            raise SettingError("epochs", f"found {self.epochs} beside steps. Keep one of the two.")
        return self

    def unused(self) -> set[str]:
        unused = {"momentum": self.optimizer != "sgd", "linear_probing_lr": not self.linear_probing}
        return {key for key, is_unused in unused.items() if is_unused}

    @property
    def needs_groups(self) -> bool:
        return self.sampler.needs_groups or self.group_margin > 0

    def is_probing(self, step: int, total_steps: int) -> bool:
        """Whether the update that follows `step` earlier ones changes the head alone."""
        return step < int(self.linear_probing * total_steps)

    def averaged_steps(self, step: int, total_steps: int) -> int:
        """How many of the first `step` steps count in the mean of the weights."""
        return max(0, step - total_steps + math.ceil(self.weight_averaging * total_steps))

    def values(self) -> dict[str, Any]:
        # Left out while they are off, so that a row still pools with one recorded without them.
        return {k: v for k, v in super().values().items() if v or k not in OFF_AT_ZERO}

    def identity(self) -> dict[str, object]:
        # Recomputed activations are the same activations, so this setting decides no number.
        return {k: v for k, v in super().identity().items() if k != "activation_checkpointing"}

    @property
    def uses_micro_batches(self) -> bool:
        return (self.micro_batch_size or self.batch_size) < self.batch_size

    @property
    def has_length(self) -> bool:
        return bool(self.steps or self.epochs)

    @property
    def names_optimizer(self) -> bool:
        return not OPTIMIZER_NAMING_KEYS.isdisjoint(self.model_fields_set)

    def written(self) -> dict[str, Any]:
        """The keys that were given, and the length. A tuning's optimiser is not among them."""
        return {key: getattr(self, key) for key in self.model_fields_set | LENGTH_KEYS}

    def completed(self, default: DefaultRecipe, examples: int) -> Self:
        """With what the tuning supplies for so many training examples.

        A trial's key holds those values as if they had been written, so that it stands for one
        recipe whatever becomes of the defaults.
        """
        supplied = {} if self.names_optimizer else default.optimization()
        values = supplied | self.written()
        if not self.has_length:
            values["steps"] = default.steps(examples, self.batch_size)
        return self.model_construct(self.model_fields_set.copy(), **dict(self.parse(values)))

    def shortened(self, share: float) -> Self:
        """The same recipe with a share of the budget."""
        unit = "steps" if self.steps else "epochs"
        return self.model_copy(update={unit: max(1, round(getattr(self, unit) * share))})

    def learning_rate(self, step: int, total_steps: int) -> float:
        """The rate of the update that follows `step` earlier ones. No update has rate 0."""
        warmup_steps = int(self.warmup * total_steps)
        lr = (self.is_probing(step, total_steps) and self.linear_probing_lr) or self.lr
        if step < warmup_steps:
            return lr * (step + 1) / warmup_steps
        progress = (step - warmup_steps) / (total_steps - warmup_steps)
        if self.schedule == "linear":
            return lr * (1 - progress)
        if self.schedule == "cosine":
            return lr * (1 + math.cos(math.pi * progress)) / 2
        return lr
