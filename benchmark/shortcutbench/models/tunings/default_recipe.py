"""What a tuning supplies where a `train` block is silent."""

from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True, kw_only=True)
class DefaultRecipe:
    lr: float
    optimizer: Literal["sgd", "adam", "adamw"] = "adamw"
    weight_decay: float = 0.0
    schedule: Literal["constant", "linear", "cosine"] = "linear"
    warmup: float = 0.1
    clip_norm: float | None = None

    epochs: float = 5
    """The budget is as many steps as these take, within the two limits."""
    min_steps: int = 300
    max_steps: int = 20_000

    def optimization(self) -> dict[str, Any]:
        """The keys of a `train` block, but for its length."""
        keys = ("optimizer", "lr", "weight_decay", "schedule", "warmup", "clip_norm")
        return {key: getattr(self, key) for key in keys}

    def steps(self, examples: int, batch_size: int) -> int:
        """Steps rather than epochs, so that methods whose epochs differ get the same budget."""
        return min(max(round(self.epochs * examples / batch_size), self.min_steps), self.max_steps)
