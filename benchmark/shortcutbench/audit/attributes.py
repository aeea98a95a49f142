"""Known attributes and their combinations, ranked by the gap in accuracy that they make."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np

from shortcutbench.audit.proportions import Floats, Outcomes, Rows, highest, least_lead
from shortcutbench.data.column_rules import ColumnRules
from shortcutbench.errors import InputError
from shortcutbench.evaluate.intervals import Interval
from shortcutbench.preprocessing.columns.column import Column

MAX_VALUES = 1000
MAX_COMBINED = 3
MIN_GROUP_SIZE = 5


@dataclass(frozen=True)
class Attribute:
    values: Sequence[str]
    codes: Rows
    """Each example's index into `values`, or -1 if it is unknown."""

    @classmethod
    def of_names(cls, names: Sequence[str]) -> Self:
        """An empty name is unknown."""
        values = sorted({*names} - {""})
        code_of = {value: code for code, value in enumerate(values)}
        return cls(values, np.array([code_of.get(name, -1) for name in names]))

    @classmethod
    def of_column(cls, column: Column, rules: ColumnRules) -> Self:
        (values, codes), path = rules.attribute(column), column.places.path()
        if not values:
            raise InputError(f"{path}: {column.name} is empty in every row. Fill some in.")
        if len(values) > MAX_VALUES:
            raise InputError(
                f"{path}: {column.name} has {len(values):,} values, and the limit is "
                f"{MAX_VALUES:,}. Leave it out if it is an id, or merge its rare values."
            )
        return cls(values, codes)

    def names(self) -> list[str]:
        return [self.values[code] if code >= 0 else "" for code in self.codes]


@dataclass(frozen=True)
class Gap:
    """Of a set of attributes: the group that is most surely behind the rest of its class."""

    values: Mapping[str, str]
    """The group's, by attribute."""
    label: int
    rows: Rows
    rest: Rows
    """The class's other examples of which these attributes are known."""
    gap: Interval

    @property
    def is_clear(self) -> bool:
        return self.gap.low > 0

    @property
    def condition(self) -> str:
        return " and ".join(f"{name} = {value}" for name, value in self.values.items())


def rank_attributes(
    attributes: Mapping[str, Attribute], outcomes: Outcomes, rows: Rows
) -> list[Gap]:
    """On these rows, by the low end of the gap's interval, so that no tiny group wins by chance.

    The intervals hold for all groups at once, which pays for having picked the worst.
    """
    sets = [own for size in range(MAX_COMBINED) for own in combinations(attributes, size + 1)]
    chosen = [{name: attributes[name] for name in own} for own in sets]
    groups = [_groups(own, outcomes, rows) for own in chosen]
    comparisons = sum(len(members) for members, _ in groups)
    gaps = [
        _widest(own, members, least_lead(counts, comparisons), outcomes, rows, comparisons)
        for own, (members, counts) in zip(chosen, groups, strict=True)
        if len(members)
    ]
    return sorted(gaps, key=lambda gap: -gap.gap.low)


def _widest(
    attributes: Mapping[str, Attribute],
    members: Rows,
    ceilings: Floats,
    outcomes: Outcomes,
    rows: Rows,
    comparisons: int,
) -> Gap:
    codes = np.stack([attribute.codes for attribute in attributes.values()], axis=1)
    known = rows[(codes[rows] >= 0).all(axis=1)]

    def gap_of(index: int) -> Gap:
        label = int(outcomes.labels[member := members[index]])
        compared = known[outcomes.labels[known] == label]
        inside = (codes[compared] == codes[member]).all(axis=1)
        values = {name: own.values[own.codes[member]] for name, own in attributes.items()}
        group, rest = compared[inside], compared[~inside]
        return Gap(values, label, group, rest, outcomes.gap(group, rest, comparisons))

    return gap_of(highest(ceilings, lambda index: gap_of(index).gap.low) or 0)


def _groups(
    attributes: Mapping[str, Attribute], outcomes: Outcomes, rows: Rows
) -> tuple[Rows, Floats]:
    """A member of each group, and the right answers and size of its class's rest and of itself."""
    columns = [outcomes.labels, *(attribute.codes for attribute in attributes.values())]
    cells = np.stack(columns, axis=1)
    known = rows[(cells[rows] >= 0).all(axis=1)]
    _, firsts, group_of = np.unique(cells[known], axis=0, return_index=True, return_inverse=True)
    right, classes = outcomes.is_right(known), outcomes.labels[known]
    sizes, counts, labels = np.bincount(group_of), np.bincount(group_of, right), classes[firsts]
    others = np.bincount(classes)[labels] - sizes
    table = np.stack([np.bincount(classes, right)[labels] - counts, others, counts, sizes])
    compared = np.minimum(sizes, others) >= MIN_GROUP_SIZE
    return known[firsts][compared], table[:, compared]
