"""What a tuning supplies where a `train` block is silent."""

import math
from dataclasses import dataclass
from typing import Any, Literal

TINY_BYTES, BASE_BYTES, LARGE_BYTES = 18e6, 440e6, 1340e6
"""Of the checkpoints of BERT-Tiny, BERT-Base and BERT-Large."""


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


def rate_by_size(checkpoint_bytes: int, tiny: float, base: float) -> float:
    """The power law through two sizes' rates, to one digit: a larger network needs a lower one.

    Here `tiny` is measured, by speed/default_recipes.py, and `base` is the field's usual rate.
    """
    size = min(max(checkpoint_bytes, TINY_BYTES), LARGE_BYTES)
    position = math.log(size / TINY_BYTES, BASE_BYTES / TINY_BYTES)
    return float(f"{tiny * (base / tiny) ** position:.0e}")


def rate_by_length(length: float | None, usual: float) -> float:
    """A step of Adam moves a head's logits further on longer inputs, so they need a lower rate.

    It falls as the root of the length, along 1e-2, 3e-3, 1e-3, so that samples seldom differ in it.
    """
    half_decades = round(math.log10(max(length or 1, 1)))
    return float(f"{usual / 10 ** (half_decades / 2):.0e}")
