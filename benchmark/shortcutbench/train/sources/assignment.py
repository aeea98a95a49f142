"""The attributes that a source gave to train and val, and how well they match the true ones."""

from collections.abc import Mapping
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import BaseModel
from torch import Tensor

from shortcutbench.data.splits import Data, Split
from shortcutbench.data.views import with_attributes
from shortcutbench.errors import InputError
from shortcutbench.train.sources.base import GroupSource
from shortcutbench.train.trainer import Trainer

FILE = "assignment.json"


class Assignment(BaseModel):
    names: list[str]
    codes: dict[str, list[int]]
    """By split, each example's index into `names`."""
    is_complete: bool
    """Whether every group has examples in both splits."""
    score: float
    measures: dict[str, float]
    warnings: list[str]

    @classmethod
    def checked(
        cls, source: GroupSource, data: Data, found: Mapping[str, Tensor], score: float, by: Trainer
    ) -> Self:
        names = [*source.attributes(data.card)]
        codes = {split: own.detach().cpu().numpy() for split, own in found.items()}
        for split, own in codes.items():
            if own.shape != (len(data.splits[split]),) or not np.isin(own, range(len(names))).all():
                raise InputError(
                    f"{source.name} must assign each {split} example an index into {names}."
                )
        codes = {split: own.astype(np.int64) for split, own in codes.items()}
        sizes = with_attributes(data, names, codes).card.group_sizes
        warnings = [
            f"{source.name} put no {split} example in {', '.join(empty):.200}."
            for split in codes
            if (empty := [group for group, size in sizes[split].items() if not size])
        ]
        # A source that says why it has used only one attribute needs no second warning.
        is_explained = by.warnings and len(np.unique(np.concatenate([*codes.values()]))) == 1
        return cls(
            names=names,
            codes={split: own.tolist() for split, own in codes.items()},
            is_complete=not warnings,
            score=score,
            measures={f"source_{name}": value for name, value in by.measures.items()},
            warnings=[*([] if is_explained else warnings), *by.warnings],
        )

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls.model_validate_json((folder / FILE).read_bytes())

    def write(self, folder: Path) -> None:
        (folder / FILE).write_text(self.model_dump_json(), encoding="utf-8")

    @property
    def rank_key(self) -> tuple[bool, float]:
        return self.is_complete, self.score

    def applied_to(self, data: Data) -> Data:
        codes = {split: np.array(own) for split, own in self.codes.items()}
        return with_attributes(data, self.names, codes)


def agreement(true: Split, inferred: Split) -> dict[str, float]:
    """The mean recall and precision of the true groups, each paired with its own inferred one.

    The pairing is the one with the best recall. Nothing is returned without true groups.
    """
    from scipy.optimize import linear_sum_assignment
    from scipy.stats.contingency import crosstab

    if not (known := true.groups >= 0).any():
        return {}
    counts = crosstab(true.groups[known], inferred.groups[known]).count
    recall, precision = counts / counts.sum(1, keepdims=True), counts / counts.sum(0)
    pairs = linear_sum_assignment(recall, maximize=True)
    return {
        "group_recall": float(recall[pairs].sum() / len(counts)),
        "group_precision": float(precision[pairs].sum() / len(counts)),
    }
