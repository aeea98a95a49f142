"""A user's table in memory, as Arrow columns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from operator import attrgetter
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shortcutbench.data.rows import Row
from shortcutbench.errors import InputError
from shortcutbench.preprocessing.columns.column import (
    Codes,
    Column,
    DecimalMark,
    Mask,
    Notation,
    Places,
    Selection,
    Source,
)
from shortcutbench.preprocessing.columns.numbers import to_numbers
from shortcutbench.preprocessing.warnings import warn


@dataclass(frozen=True, eq=False)
class DataTable:
    """Iterating over it gives rows of text."""

    columns: Mapping[str, Column]
    places: Places
    positions: Codes
    """Of its rows in the table as it was read."""

    @classmethod
    def of(cls, cells: Mapping[str, Any], places: Places, decimal: DecimalMark = ".") -> Self:
        """Each column is an Arrow array, or a list of texts."""
        notation, columns = Notation(decimal=decimal), {}
        for name, own in cells.items():
            values = own if isinstance(own, pa.Array) else pa.array(own, pa.large_string())
            columns[name] = Column(name, values, places, notation)
        return cls(columns, places, np.arange(len(places.lines)))

    @classmethod
    def of_rows(cls, rows: "Sequence[Row] | DataTable", columns: Sequence[str]) -> "DataTable":
        if isinstance(rows, DataTable):
            return rows
        sources = {own: Source(*own) for own in {(row.path, row.unit) for row in rows}}
        by_row = np.array([sources[row.path, row.unit] for row in rows])
        places = Places(by_row, np.array([row.line for row in rows]))
        cells = {name: [row.cells[name] for row in rows] for name in columns}
        return cls.of(cells, places, _shared({row.decimal for row in rows}))

    @classmethod
    def joined(cls, parts: Sequence["DataTable"]) -> "DataTable":
        """A column that a part lacks is empty in its rows."""
        if len(parts) == 1:
            return parts[0]
        sources, lines = zip(*((p.places.sources, p.places.lines) for p in parts), strict=True)
        cells = {}
        for name in dict.fromkeys(name for part in parts for name in part.columns):
            own = [part.columns.get(name) for part in parts]
            if all(own) and len({part[name].values.type for part in parts}) == 1:
                cells[name] = pa.concat_arrays([part[name].values for part in parts])
            else:
                texts = (c.texts() if c else [""] * len(p) for c, p in zip(own, parts, strict=True))
                cells[name] = [text for some in texts for text in some]
        places = Places(np.concatenate(sources), np.concatenate(lines))
        return cls.of(cells, places, _shared({part.decimal for part in parts}))

    @property
    def path(self) -> Path:
        return self.places.path()

    @property
    def decimal(self) -> DecimalMark:
        return _shared({column.notation.decimal for column in self.columns.values()})

    def __len__(self) -> int:
        return len(self.places.lines)

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def __getitem__(self, name: str) -> Column:
        return self.columns[name]

    def __iter__(self) -> Iterator[Row]:
        # A loop in Python would take as long as parsing the file, and tuples spare the collector.
        texts = zip(*(tuple(column.texts()) for column in self.columns.values()), strict=True)
        cells: Iterator[dict[str, str]] = map(dict, map(zip, repeat([*self.columns]), texts))
        paths, units = (map(attrgetter(name), self.places.sources) for name in ("path", "unit"))
        return map(Row, paths, self.places.lines.tolist(), cells, units, repeat(self.decimal))

    def take(self, rows: Selection) -> Self:
        places = self.places.take(rows)
        columns = {name: column.take(rows, places) for name, column in self.columns.items()}
        return type(self)(columns, places, self.positions[rows])

    def with_texts(self, name: str, texts: Sequence[str]) -> Self:
        added = self.of({name: texts}, self.places, self.decimal)
        return replace(self, columns={**self.columns, **added.columns})

    def without(self, dropped: Mask, reason: str) -> Self:
        """A warning counts the dropped rows. `reason` is such as `without a label`."""
        if not (count := dropped.sum()):
            return self
        if count == len(self):
            raise InputError(f"{self.path} has only rows {reason}. Check the column.")
        rows, first = f"{count:,} row{'s' * int(count > 1)}", int(dropped.argmax())
        message = "%s: dropped %s %s, the first on %s."
        warn(message, self.places.path(first), rows, reason, self.places.line(first))
        return self.take(~dropped)


def read_numbers(rows: Sequence[Row] | DataTable, column: str) -> NDArray[np.float64]:
    """A column of finite numbers, with NaN for a missing one, however they are written.

    `rows` come from `read_table` or `read_columns`.
    """
    typed = to_numbers(DataTable.of_rows(rows, [column])[column])
    return np.array(typed.values)


def _shared(marks: set[DecimalMark]) -> DecimalMark:
    return "either" if len(marks := marks - {""}) > 1 else next(iter(marks), "")
