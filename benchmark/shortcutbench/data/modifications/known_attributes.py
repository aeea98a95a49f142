"""Attributes that training and selection may not read."""

from dataclasses import replace
from typing import Annotated, ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, Field

from shortcutbench.data.modifications.base import Modification, Phase
from shortcutbench.data.splits import UNKNOWN, Data, Split

Share = Annotated[float, Field(ge=0, le=1, strict=True)]


class KnownAttributes(Modification):
    """The share of train and of val whose attribute stays known. A number gives both."""

    model_config = ConfigDict(json_schema_extra={"shorthand": "number"})
    phase: ClassVar[Phase] = "hiding"
    shorthand_keys = ("train", "val")

    train: Share = 1.0
    val: Share = 1.0

    def apply(self, data: Data) -> Data:
        hidden = {name: self._hide(name, data.splits[name]) for name in ("train", "val")}
        return replace(data, splits={**data.splits, **hidden})

    def known(self, split: str, size: int) -> NDArray[np.bool_]:
        """Blind to the groups, which a choice by group would give away. Larger shares add rows."""
        return self._rng(split).permutation(size) < round(getattr(self, split) * size)

    def _hide(self, name: str, split: Split) -> Split:
        known = self.known(name, len(split))
        masks = split.evaluation_groups
        return replace(
            split,
            groups=np.where(known, split.groups, UNKNOWN),
            evaluation_groups=masks and {group: known & masks[group] for group in masks},
        )
