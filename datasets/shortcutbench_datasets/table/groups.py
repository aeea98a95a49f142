"""Classes and groups, from the words or numbers in a table's columns."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from shortcutbench import ColumnRules, Data, DataTable, InputError, SettingError, warn
from shortcutbench_datasets._shared.examples import by_class

NUMBER = re.compile(r"-?\d+(\.\d+)?")

Values = tuple[list[str], NDArray[np.int64]]
"""A column's distinct values, and each row's index into them, or -1 if it has none."""
Mask = NDArray[np.bool_]
Cell = tuple[int, ...]
"""The codes of a class and of a value of each attribute."""


@dataclass(frozen=True)
class Grouping:
    classes: list[str]
    groups: dict[str, str]
    named_attributes: dict[str, list[str]]
    labels: NDArray[np.int64]
    codes: NDArray[np.int64]
    """Each row's group, or -1 if one of its attributes is unknown."""


def group_rows(
    table: DataTable, label: str, of_label: Values, attributes: Mapping[str, Values], in_test: Mask
) -> Grouping:
    """Cross the classes with each combination of attribute values that occurs in any split."""
    classes, labels = of_label
    if len(classes) < 2:
        raise InputError(f"{table.path}: {label} is always {classes[0]!r}. Add another class.")
    if not attributes:
        _check_count(table, len(classes), [label])
        return Grouping(classes, by_class(classes), {}, labels, labels)
    names, codes = zip(*attributes.values(), strict=True)
    stacked = np.stack([labels, *codes], axis=1)
    known = stacked.min(axis=1) >= 0
    if not known.any():
        columns = " and ".join(attributes)
        raise InputError(
            f"{table.path}: no row has {columns}. Fill some in, or remove `attribute`."
        )
    own, kinds = _distinct_rows(stacked)
    present, seen = (np.flatnonzero(np.bincount(kinds[m])) for m in (known, known & ~in_test))
    cells = _cells({own[k] for k in present}, {own[k] for k in seen}, len(classes))
    _check_count(table, len(cells), [label, *attributes])
    values = [[listed[code] for listed, code in zip(names, c[1:], strict=True)] for c in cells]
    named = {column: [row[at] for row in values] for at, column in enumerate(attributes)}
    parts = [
        [_told(label, classes[cell[0]]), *map(_told, attributes, row)]
        for cell, row in zip(cells, values, strict=True)
    ]
    # An underscore reads best, but a_b with c and a with b_c would share a name.
    for joint in ("_", " / "):
        groups = {joint.join(words): joint.join(words[1:]) for words in parts}
        if len(groups) == len(cells):
            group_of = {cell: code for code, cell in enumerate(cells)}
            of_kinds = np.array([group_of.get(cell, -1) for cell in own])
            return Grouping(classes, groups, named, labels, of_kinds[kinds])
    raise InputError(f"{table.path}: two groups share a name. Take ' / ' out of the values.")


def _distinct_rows(codes: NDArray[np.int64]) -> tuple[list[Cell], NDArray[np.int64]]:
    """With each row's index into them."""
    import pandas as pd

    kinds = pd.DataFrame(codes).groupby([*range(codes.shape[1])]).ngroup().to_numpy()
    examples = np.zeros(kinds.max() + 1, np.int64)
    examples[kinds] = np.arange(len(kinds))
    return [*map(tuple, codes[examples].tolist())], kinds


def _cells(own: set[Cell], seen: set[Cell], classes: int) -> list[Cell]:
    """The groups in their order. Empty ones are listed too, unless that would exceed the limit."""
    combinations = sorted({cell[1:] for cell in own})
    if classes * len(combinations) <= Data.max_groups:
        return [(label, *values) for label, values in product(range(classes), combinations)]
    # Attributes are numbered by their first group, which no test row may decide.
    return sorted(seen) + sorted(own - seen)


def environments_of(table: DataTable, column: str, rules: ColumnRules, in_test: Mask) -> Values:
    """Only training reads them, so a test row has none, and gets the code -1."""
    names, own = rules.names(table[column]).take(~in_test)
    for row in np.flatnonzero(~in_test)[own < 0]:
        raise table[column].error(row, "Fill it in, or remove the row.")
    codes = np.full(len(table), -1)
    codes[~in_test] = own
    return in_order(table, column, (names, codes), in_test)


def overlapping_groups(
    grouping: Grouping, label: str, attributes: Mapping[str, Values]
) -> dict[str, NDArray[np.bool_]]:
    """Each class with each value of each attribute, one attribute at a time."""
    masks = {}
    for (code, name), (column, (values, codes)) in product(
        enumerate(grouping.classes), attributes.items()
    ):
        for at, value in enumerate(values):
            told = value if value.startswith(f"{column}_") else f"{column}_{value}"
            masks[f"{_told(label, name)} / {told}"] = (grouping.labels == code) & (codes == at)
    return masks


def in_order(table: DataTable, column: str, values: Values, in_test: Mask) -> Values:
    """Sorted as numbers, or else as words. A word in a test split does not reorder the others."""
    found, codes = values
    code_of = {name: code for code, name in enumerate(found)}
    names = sorted(found, key=lambda name: (name.casefold(), name))
    words = [name for name in names if not NUMBER.fullmatch(name)]
    if not np.isin([code_of[word] for word in words], codes[~in_test]).any():
        names = sorted(filter(NUMBER.fullmatch, names), key=float) + words
    if 0 < len(words) < len(names) / 2:
        first = table.places.line(int(np.argmax(codes == code_of[words[0]])))
        message = "%s: kept %r as a value of its own among %s's numbers, first on %s."
        warn(message, table.path, words[0], column, first)
    ranks = np.argsort([code_of[name] for name in names])
    return names, np.append(ranks, -1)[codes].astype(np.int64)


def with_last(positive: str, classes: Values) -> Values:
    names, codes = classes
    found = [code for code, name in enumerate(names) if name.casefold() == positive.casefold()]
    if len(names) != 2 or not found:
        listed = f"{', '.join(names):.200}"
        raise SettingError("positive", f"it names one of two classes, and these are {listed}.")
    is_first = names[0] == positive or found == [0]
    return (names[::-1], 1 - codes) if is_first else classes


def _told(column: str, value: str) -> str:
    """A bare 1 or true says nothing in a group's name."""
    if value in ("true", "false"):
        return f"{column}_{value}"
    return column + value if NUMBER.fullmatch(value) else value


def _check_count(table: DataTable, count: int, columns: Sequence[str]) -> None:
    if count > Data.max_groups:
        raise InputError(
            f"{table.path}: the values of {' and '.join(columns)} make {count:,} groups, and the "
            f"limit is {Data.max_groups:,}. Choose columns with fewer values, or merge rare ones."
        )
