"""A validation split that has the training split's shortcut."""

from typing import Literal

import numpy as np
from pydantic import ConfigDict

from shortcutbench.data.modifications.base import Modification
from shortcutbench.data.splits import Data
from shortcutbench.errors import InputError


class ValidationMix(Modification):
    """Drop validation examples until each class has its groups in the proportions of train.

    A split that was balanced with the attributes tells a method about them, even if it reads none.
    """

    model_config = ConfigDict(json_schema_extra={"shorthand": "string"})
    shorthand_keys = ("name",)

    name: Literal["train"]

    def apply(self, data: Data) -> Data:
        if data.card.unknown.keys() & {"train", "val"}:
            raise InputError("it needs the attribute of every train and val example. Remove it.")
        train, val = data.splits["train"], data.splits["val"]
        shuffled, kept = self._rng("val").permutation(len(val)), []
        for label in np.unique(val.labels):
            rows = shuffled[val.labels[shuffled] == label]
            wanted, at_hand = (
                np.bincount(groups, minlength=len(data.groups))
                for groups in (train.groups[train.labels == label], val.groups[rows])
            )
            (shared,) = (wanted * at_hand).nonzero()
            scale = min(at_hand[shared] / wanted[shared], default=0)
            kept += [rows[val.groups[rows] == g][: round(scale * wanted[g])] for g in shared]
        if not kept:
            raise InputError("val has none of the groups of train. Remove it.")
        return data.take("val", np.sort(np.concatenate(kept)))
