"""A test on an environment that training and selection never see, as in DomainBed."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
from pydantic import ConfigDict, Field

from shortcutbench.data.joining import joined_splits
from shortcutbench.data.modifications.base import Modification
from shortcutbench.data.splits import Data
from shortcutbench.data.vectors import Vectors
from shortcutbench.errors import InputError, suggest

ORIGINAL_TEST = "test_original"


class HeldOut(Modification):
    """All of one environment's examples leave their splits, and become `test`."""

    model_config = ConfigDict(json_schema_extra={"shorthand": ["string", "integer"]})
    columns: ClassVar[tuple[str, ...]] = ("test.acc", "val.acc")
    shorthand_keys = ("name",)

    name: str = Field(coerce_numbers_to_str=True)

    def unused(self) -> set[str]:
        return {"seed"}

    def apply(self, data: Data) -> Data:
        if not data.environments:
            raise InputError("the data has no environments. Remove it.")
        if self.name not in data.environments:
            raise InputError(
                f"the data has no environment {self.name}. {suggest(self.name, data.environments)}"
            )
        if data.splits["val"].environments is None:
            raise InputError("val has no environments, so this one cannot be kept out of it.")
        code, parts = [*data.environments].index(self.name), []
        kept = data
        for name, split in data.splits.items():
            if split.environments is None or split.collapse:
                continue
            is_held = np.asarray(split.environments) == code
            parts += [split.take(np.flatnonzero(is_held))] if is_held.any() else []
            if not is_held.all():
                kept = kept.take(name, np.flatnonzero(~is_held))
            elif name in ("train", "val"):
                raise InputError(f"all of {name} is of {self.name}. Hold out another environment.")
            else:
                kept = replace(kept, splits={k: v for k, v in kept.splits.items() if k != name})
        if not parts:
            raise InputError(f"{self.name} has no examples. Hold out another environment.")
        others = {ORIGINAL_TEST if k == "test" else k: v for k, v in kept.splits.items()}
        first = {name: others[name] for name in ("train", "val")}
        splits = first | {"test": joined_splits(parts)} | others
        if isinstance(train := splits["train"].inputs, Vectors):
            # The columns' scales and categories came from rows that are now test rows.
            refitted = train.refitted([split.inputs for split in splits.values()])
            splits = {
                name: replace(split, inputs=inputs)
                for (name, split), inputs in zip(splits.items(), refitted, strict=True)
            }
        return replace(kept, splits=splits)
