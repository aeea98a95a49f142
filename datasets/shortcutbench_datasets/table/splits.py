"""The splits that a table gives, and its rows whose labels cannot be scored."""

import re
from collections.abc import Sequence

import numpy as np

from shortcutbench import ColumnRules, DataTable, InputError, warn
from shortcutbench_datasets._shared.examples import SPLIT_NAMES
from shortcutbench_datasets.table.groups import NUMBER

HELD_OUT = r"(test|val|valid|validation|dev)"
FURTHER_SPLIT = re.compile(rf"{HELD_OUT}[_-][\w-]+|[\w-]+[_-]{HELD_OUT}")
HIDDEN = "-1"
"""What Hugging Face writes for a label that it does not publish."""


def splits_of(table: DataTable, column: str, any_name: bool) -> list[str]:
    """Where people type the names, an unknown one is more likely a slip than a further split."""
    table[column].filled()
    written = ColumnRules(missing=()).names(table[column]).by_row()
    places = {name: SPLIT_NAMES.get(name.lower(), name.lower()) for name in dict.fromkeys(written)}
    spellings: dict[str, str] = {}
    for name, place in places.items():
        if not (name.lower() in SPLIT_NAMES or any_name or FURTHER_SPLIT.fullmatch(place)):
            raise table[column].error(
                written.index(name),
                "Use train, val or test (or 0, 1 or 2), "
                "or a name like test_night or id_val for a further split to score.",
            )
        if (first := spellings.setdefault(place, name)) != name:
            message = "%s: the splits %r and %r are merged, as %s."
            warn(message, table.places.path(written.index(name)), first, name, place)
        if place != "train" and "train" in place:
            message = "%s: the split %r is only scored. To train on it, make it part of train."
            warn(message, table.places.path(written.index(name)), name)
    return [places[name] for name in written]


def names_splits(table: DataTable, column: str) -> bool:
    """Whether a column that nobody named holds splits. Drawing others would train on its tests."""
    names = {cell.lower() for cell in table[column].distinct[0]}
    if names & {"train", "training"}:
        return True
    if len(names - {""}) > 1:
        raise InputError(
            f"{table.path}: its column {column} may hold splits. Add `split: {column}` if it says "
            "train, val and test, or 0, 1 and 2. Add `split: none` to split at random."
        )
    return False


def splits_of_folders(table: DataTable, column: str) -> list[str]:
    """For images in folders such as train and test. Empty if there are no two such folders."""
    found = []
    for cell in table[column].texts():
        folders = filter(str.isalpha, re.split(r"[/\\]", cell.lower())[-2::-1])
        found.append(next((SPLIT_NAMES[name] for name in folders if name in SPLIT_NAMES), ""))
    if len({*found} - {""}) < 2:
        return []
    if "" in found:
        raise table[column].error(
            found.index(""),
            "The other images lie in folders such as train and test. Move this one into one, give "
            "a split column, or add `split: none` to split at random.",
        )
    return found


def without_hidden_names(table: DataTable, label: str) -> DataTable:
    """Among the named classes of a typed table, -1 is no class in any split."""
    cells, codes = table[label].distinct
    names = {*cells} - {HIDDEN, ""}
    if table.places.sources[0].unit == "row" and names and not any(map(NUMBER.fullmatch, names)):
        return table.without(np.array([cell == HIDDEN for cell in cells])[codes], "without a label")
    return table


def scorable(
    table: DataTable, label: str, labels: Sequence[str], places: Sequence[str]
) -> DataTable:
    """Without a -1 that training lacks, and without the classes that only a test split has."""
    labelled = {*zip(labels, places, strict=True)}
    classes = {name for name, place in labelled if place in ("train", "val")}
    if (HIDDEN, "train") not in labelled:
        reason = f"without a label (their {label} is {HIDDEN}, which no training row has)"
        table = table.without(np.array([name == HIDDEN for name in labels]), reason)
        labels = [name for name in labels if name != HIDDEN]
    # An output for such a class would change training.
    unknown = ", ".join(map(repr, sorted({*labels} - classes)))
    reason = f"of a class that is in neither train nor val ({unknown:.200})"
    return table.without(np.array([name not in classes for name in labels]), reason)
