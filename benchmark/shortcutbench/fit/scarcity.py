"""Data that a sweep would only warn of, but from which no model should be shipped unseen."""

from collections.abc import Mapping

import numpy as np

from shortcutbench.data.splits import Data, DataCard
from shortcutbench.errors import InputError

MIN_TRAINING_ROWS = 30
MIN_ROWS_OF_A_CLASS = 5
"""One for each fold of the methods' cross-validation."""
MAX_LISTED = 5


def check_enough(data: Data) -> None:
    train, val = (_class_sizes(data, split) for split in ("train", "val"))
    if len(trained := [name for name, size in train.items() if size]) < 2:
        raise InputError(
            f"every training row has the class {trained[0]!r}. Add rows of another class."
        )
    if (rows := sum(train.values())) < MIN_TRAINING_ROWS:
        raise InputError(
            f"too few rows: {rows} are left to train on, and it takes at least "
            f"{MIN_TRAINING_ROWS}. Label more rows."
        )
    if rare := {name: size for name, size in train.items() if size < MIN_ROWS_OF_A_CLASS}:
        raise InputError(
            f"too few rows: each class needs {MIN_ROWS_OF_A_CLASS} to train on, but "
            f"{_listed(rare)}. Label more rows, or merge or remove such classes."
        )
    if unseen := {name: size for name, size in val.items() if not size}:
        raise InputError(
            f"too few rows: each class needs a validation row, to choose the model by, but "
            f"{_listed(unseen)}. Label more rows, or move some to val in a split column."
        )
    if empty := _untrained_groups(data.card):
        raise InputError(
            f"each group needs a training example, or no weight can help it, but {_listed(empty)}. "
            "Add such rows, merge the attribute's rare values, or give fewer attributes."
        )


def _untrained_groups(card: DataCard) -> dict[str, int]:
    """Where training rows lack the attribute, those of validation can teach it."""
    splits = ("train", "val") if "train" in card.unknown else ("train",)
    sizes = [card.group_sizes[split] for split in splits]
    known = {name: sum(own[name] for own in sizes) for name in sizes[0]}
    return {name: 0 for name in known if not known[name]} if any(known.values()) else {}


def _class_sizes(data: Data, split: str) -> dict[str, int]:
    sizes = np.bincount(data.splits[split].labels, minlength=len(data.classes))
    return dict(zip(data.classes, sizes.tolist(), strict=True))


def _listed(sizes: Mapping[str, int]) -> str:
    parts = [f"{name!r} has {size or 'none'}" for name, size in sizes.items()]
    more = f" (and {len(parts) - MAX_LISTED:,} more)" if len(parts) > MAX_LISTED else ""
    return ", ".join(parts[:MAX_LISTED]) + more
