"""One model that a trial kept."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from shortcutbench.records.record import Record

if TYPE_CHECKING:
    from shortcutbench.evaluate.predictions import Mask, Predictions


@dataclass(frozen=True)
class KeptModel:
    name: str
    step: int
    record: Record = field(hash=False)
    validation_logits: Any = field(default=None, compare=False)
    """If its head was changed after training, so that the recorded answers are not its own."""

    def has(self, split: str) -> bool:
        is_known = split == "val" or self.validation_logits is None
        return is_known and split in self.record.info.splits

    def on(self, split: str) -> tuple["Predictions", "Mask"]:
        """In the data's own groups; and which examples it was not trained on."""
        from shortcutbench.records.predictions import read_predictions  # PyArrow is slow to load.

        stored = read_predictions(self.record, self.step, split)
        if split == "val" and (logits := self.validation_logits) is not None:
            stored = replace(stored, logits=logits, predictions=logits.argmax(axis=1))
        return stored.in_known_groups(self.record.info, split), stored.scored
