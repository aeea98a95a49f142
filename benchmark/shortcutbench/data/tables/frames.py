"""A pandas DataFrame as a user's table."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from shortcutbench.data.data_table import DataTable
from shortcutbench.data.tables.wanted import Wanted
from shortcutbench.errors import InputError
from shortcutbench.preprocessing.columns.column import Column, Places, Source


@dataclass(frozen=True, eq=False)
class NamedFrame:
    frame: Any
    name: str
    """What messages call it."""

    def read(self, columns: Sequence[str], optional: Sequence[str] = ()) -> DataTable:
        """Its columns are found as a file's are, and its rows are counted from 0."""
        if not (count := len(self.frame)):
            raise InputError(f"{self.name} has no rows.")
        names = [*map(str, self.frame.columns)]
        found = Wanted.of(columns, optional).find(names, int, self.name, "a DataFrame")
        rows = Places.of(Source(Path(self.name), "row"), range(count))
        cells = {name: Column.of(name, self.frame.iloc[:, at], rows) for name, at in found.items()}
        return DataTable(cells, rows, np.arange(count))
