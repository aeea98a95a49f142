"""Tell a manifest which model its rows are to improve on: one of them, or a file's answers."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from shortcutbench.analysis.original import check_original
from shortcutbench.data.column_rules import ColumnRules
from shortcutbench.data.data_table import DataTable
from shortcutbench.data.splits import Data
from shortcutbench.data.tables.reading import read_columns
from shortcutbench.errors import InputError, error_prefix
from shortcutbench.evaluate.answers import PREDICTION, predicted_classes
from shortcutbench.records.formats import Manifest

ID = "id"


def mark_original(manifest: Manifest, original: str | Path | None, data: Iterable[Data]) -> None:
    """`data` has that of each trial."""
    if isinstance(original, str):
        check_original([manifest], original, "original")
        manifest.original = original
    elif original:
        with error_prefix("original.predictions"):
            table = read_columns(original, [PREDICTION], optional=[ID])
            distinct = {own.card.fingerprint: own for own in data}
            manifest.original_answers = {k: _answers(table, own) for k, own in distinct.items()}


def _answers(table: DataTable, data: Data) -> dict[str, list[int]]:
    """For each split that the file covers. An answer that is no class gets the next index."""
    names = predicted_classes(table[PREDICTION], [*data.classes], ColumnRules()).by_row()
    code_of = {name: code for code, name in enumerate(data.classes)}
    codes = np.array([code_of.get(name, len(code_of)) for name in names])
    rows: dict[str, int] = {}
    for row, id_ in enumerate(table[ID].filled() if ID in table else _numbered(table, data)):
        if (first := rows.setdefault(id_, row)) != row:
            raise table[ID].error(row, f", as on {table.places.line(first)}. Keep one of the rows.")
    for id_ in (id_ for id_ in data.splits["val"].ids if id_ not in rows):
        raise InputError(
            f"{table.path} has no answer for the validation example {id_!r}. Give one for each, "
            f"with these names in a column {ID}."
        )
    return {
        name: codes[[rows[id_] for id_ in split.ids]].tolist()
        for name, split in data.splits.items()
        if name != "train" and not split.collapse and rows.keys() >= {*split.ids}
    }


def _numbered(table: DataTable, data: Data) -> list[str]:
    """As a table's examples are. Answers for other rows would make any fix look better."""
    ids = [f"row-{number}" for number in range(1, len(table) + 1)]
    if {*ids} != (known := {id_ for split in data.splits.values() for id_ in split.ids}):
        raise InputError(
            f"{table.path} has {len(table):,} rows, which cannot be paired with the data's "
            f"{len(known):,} examples by their order. Add a column {ID}, with names such as "
            f"{data.splits['val'].ids[0]!r}."
        )
    return ids
