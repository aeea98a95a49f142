"""The groups that a table's label and attribute columns form."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from shortcutbench.data.codes import crossed_codes
from shortcutbench.data.column_rules import ColumnRules
from shortcutbench.data.data_table import DataTable
from shortcutbench.data.tables.reading import read_columns
from shortcutbench.evaluate.predictions import Codes, Groups
from shortcutbench.preprocessing.columns.names import Names

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class GroupColumns:
    label: str
    attributes: Sequence[str]
    overlapping: bool
    """Whether each attribute makes groups by itself, instead of with all the others."""
    rules: ColumnRules = field(default_factory=ColumnRules)
    keep_together: str | None = None
    """The column whose rows with one value are resampled together."""
    with_margins: bool = False
    """Whether each attribute's values are groups too, or the classes if there is no attribute."""

    @property
    def columns(self) -> list[str]:
        return [self.label, *self.attributes, *filter(None, [self.keep_together])]

    def labelled(self, table: DataTable) -> tuple[DataTable, Names]:
        """The rows that have a label, and their classes."""
        labels = self.rules.classes(table[self.label])
        known = labels.codes >= 0
        return table.without(~known, "without a label"), labels.take(known)

    def members(self, names: Mapping[str, Names]) -> dict[tuple[str, ...], Codes]:
        """For each group's COLUMN=VALUE terms, its rows. A missing attribute makes no group."""
        crossed = [[a] for a in self.attributes] if self.overlapping else [self.attributes]
        margins = [[name] for name in self.attributes or [self.label] if self.with_margins]
        members = {}
        for columns in [*([self.label, *own] for own in crossed if own), *margins]:
            rows = _rows_by_names([names[column] for column in columns])
            for cell in filter(all, rows):
                members[*map("=".join, zip(columns, cell, strict=True)),] = rows[cell]
        return {terms: members[terms] for terms in sorted(members, key=_group_name)}


def _rows_by_names(columns: Sequence[Names]) -> dict[tuple[str, ...], Codes]:
    # Once they are spelt alike, two of a column's values may be one.
    merged = [np.unique(np.array([*c.values, ""], object), return_inverse=True) for c in columns]
    kinds = crossed_codes([same[c.codes] for c, (_, same) in zip(columns, merged, strict=True)])
    parts = np.split(kinds.argsort(kind="stable"), np.bincount(kinds).cumsum()[:-1])
    spelt = [([*column.values, ""], column.codes) for column in columns]
    return {tuple(values[codes[rows[0]]] for values, codes in spelt): rows for rows in parts}


def groups_in(
    table: DataTable, actual: Names, grouping: GroupColumns, train: Path | None
) -> tuple[Groups, dict[str, int]]:
    """With their sizes in training, whose rows then decide the ranges, as they do in a sweep."""
    rules, scored, trained = grouping.rules, {grouping.label: actual}, {}
    if train:
        training, labels = grouping.labelled(read_columns(train, [*scored, *grouping.attributes]))
        trained[grouping.label] = labels
    for name in grouping.attributes:
        if train and (bins := rules.bins_of(training[name])):
            trained[name] = rules.ranges(training[name], bins)
            scored[name] = rules.ranges(table[name], rules.edges(training[name], bins))
        elif train:
            trained[name], scored[name] = rules.names(training[name]), rules.names(table[name])
        else:
            scored[name] = rules.attribute(table[name])
    members = grouping.members(scored)
    in_groups = np.arange(len(members)).repeat([*map(len, members.values())] or 0)
    in_rows = np.concatenate([in_groups[:0], *members.values()])
    if grouping.attributes and (grouped := np.count_nonzero(np.bincount(in_rows))) < len(table):
        message = "%s: the attribute is unknown for %d of %d rows, so group metrics rest on %d."
        logger.warning(message, table.path, len(table) - grouped, len(table), grouped)
    by_attribute = defaultdict(list)
    for code, (_, *values) in enumerate(members):
        if values:  # A margin has only one term.
            by_attribute[*values,].append(code)
    groups = Groups.of_pairs([*map(_group_name, members)], in_groups, in_rows, len(table))
    groups = replace(groups, by_attribute=[*by_attribute.values()])
    if not train:
        return groups, {}
    alike = {name: own.spelt_as(scored[name].values) for name, own in trained.items()}
    sizes = {_group_name(terms): len(own) for terms, own in grouping.members(alike).items()}
    if absent := sorted(sizes.keys() - {*groups.names}):
        message = "train_weighted_acc is undefined: %s has the group %s, and no prediction does."
        logger.warning(message, train, absent[0])
    return groups, sizes


def _group_name(terms: Sequence[str]) -> str:
    return ", ".join(terms)
