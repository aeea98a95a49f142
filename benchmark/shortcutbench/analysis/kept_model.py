"""A model whose answers the records hold."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from shortcutbench.records.record import Record

if TYPE_CHECKING:
    from shortcutbench.evaluate.predictions import Mask, Predictions


@dataclass(frozen=True)
class KeptModel:
    name: str
    step: int
    record: Record = field(hash=False)
    answers: Mapping[str, Any] | None = field(default=None, compare=False)
    """By split, logits or classes that take the place of the trial's."""
    is_outside: bool = False
    """Whether no trial holds it, so that `record` only describes the examples."""

    @property
    def key(self) -> str | None:
        return None if self.is_outside else self.record.info.key

    def has(self, split: str) -> bool:
        return split in (self.answers or self.record.info.splits)

    def on(self, split: str) -> tuple["Predictions", "Mask"]:
        """In the data's own groups; and which examples it was not trained on."""
        from shortcutbench.records.predictions import read_predictions  # PyArrow is slow to load.

        stored = read_predictions(self.record, self.step, split)
        if self.answers:
            own = np.asarray(self.answers[split])
            logits, classes = (own, own.argmax(axis=1)) if own.ndim == 2 else (None, own)
            stored = replace(stored, logits=logits, predictions=classes)
        return stored.in_known_groups(self.record.info, split), stored.scored
