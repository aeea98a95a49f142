"""Two tables of the same examples, row by row."""

from collections.abc import Sequence

import numpy as np

from shortcutbench.data.column_rules import ColumnRules
from shortcutbench.data.data_table import DataTable
from shortcutbench.errors import InputError
from shortcutbench.preprocessing.columns.cells import name_of
from shortcutbench.preprocessing.warnings import keeping_warnings


def paired_with(
    table: DataTable, other: DataTable, key: str, shared: Sequence[str], rules: ColumnRules
) -> DataTable:
    """The rows of `table` in the order of `other`: by the column `key`, if both have it.

    Those of the columns `shared` that both have must agree.
    """
    if len(table) != len(other):
        raise InputError(
            f"{table.path} has {len(table):,} rows, and {other.path} has {len(other):,}. Give the "
            "predictions for the same rows."
        )
    remedy = "Put the rows in one order, or name a column that identifies them with --id."
    if key in table and key in other:
        table, remedy = _ordered(table, other, key), "Give the predictions for the same rows."
    for name in (name for name in shared if name in table and name in other):
        with keeping_warnings(is_logged=False):  # They are given when the column is scored.
            theirs = rules.names(other[name])
            own = rules.names(table[name]).spelt_as(theirs.values)
        for row in np.flatnonzero(np.array(own.by_row()) != np.array(theirs.by_row())):
            there = f"{other.path}, {other.places.line(row)} has {other[name].text(row)!r}"
            raise table[name].error(row, f", but {there}. {remedy}")
    return table


def _ordered(table: DataTable, other: DataTable, key: str) -> DataTable:
    own, theirs = ([*map(name_of, side[key].texts())] for side in (table, other))
    if own == theirs:
        return table
    for side, keys in ((table, own), (other, theirs)):
        firsts: dict[str, int] = {}
        for row, text in enumerate(keys):
            if (first := firsts.setdefault(text, row)) != row:
                again = f", which {side.places.line(first)} has too."
                raise side[key].error(
                    row, f"{again} Name a column that tells rows apart with --id."
                )
    rows = {text: row for row, text in enumerate(own)}
    for row in (row for row, text in enumerate(theirs) if text not in rows):
        problem = f", which {table.path} lacks. Give the predictions for the same rows."
        raise other[key].error(row, problem)
    return table.take(np.array([rows[text] for text in theirs]))
