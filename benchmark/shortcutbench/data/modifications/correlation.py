"""A stronger or weaker shortcut, by dropping training examples."""

from typing import ClassVar

import numpy as np
from pydantic import ConfigDict, Field

from shortcutbench.data.modifications.base import Modification, Phase
from shortcutbench.data.splits import Codes, Data
from shortcutbench.errors import InputError


class Correlation(Modification):
    """Keep as many examples of each class as allow a share of them to have its typical attribute.

    A class's typical attribute is the one that is most over-represented in it.
    """

    model_config = ConfigDict(json_schema_extra={"shorthand": "number"})
    phase: ClassVar[Phase] = "resampling"
    shorthand_keys = ("agreement",)

    agreement: float = Field(gt=0, le=1, strict=True)

    def apply(self, data: Data) -> Data:
        train = data.splits["train"]
        if data.card.unknown.get("train"):
            raise InputError("it needs the attribute of every training example. Remove it.")
        attributes = np.array(data.card.group_attributes)[train.groups]
        overall = np.bincount(attributes) / len(train)
        shuffled, kept = self._rng("train").permutation(len(train)), []
        for label in np.unique(train.labels):
            rows = shuffled[train.labels[shuffled] == label]
            shares = np.bincount(attributes[rows], minlength=len(overall)) / len(rows)
            is_typical = attributes[rows] == np.where(shares, shares - overall, -1).argmax()
            kept.append(self._mix(rows[is_typical], rows[~is_typical], data.classes[label]))
        return data.take("train", np.sort(np.concatenate(kept)))

    def _mix(self, typical: Codes, others: Codes, name: str) -> Codes:
        odds = (1 - self.agreement) / self.agreement
        if odds and not len(others):
            raise InputError(f"the class {name} has only one attribute in training. Remove it.")
        if odds * len(typical) > len(others):
            typical = typical[: round(len(others) / odds)]
        else:
            others = others[: round(odds * len(typical))]
        return np.concatenate([typical, others])
