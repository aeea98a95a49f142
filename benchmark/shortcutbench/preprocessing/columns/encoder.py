"""A table's numeric and categorical columns, as vectors."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from textwrap import shorten
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from shortcutbench.errors import InputError
from shortcutbench.preprocessing.columns.cells import MARKERS, find_columns
from shortcutbench.preprocessing.columns.column import Column, Mask, Notation, Places
from shortcutbench.preprocessing.columns.dates import show_number
from shortcutbench.preprocessing.columns.names import find_names, missing_rows
from shortcutbench.preprocessing.columns.numbers import plain_numbers, to_numbers
from shortcutbench.preprocessing.columns.packed import PackedVectors
from shortcutbench.preprocessing.warnings import warn

LARGEST = float(np.finfo(np.float32).max)
SERIAL_DAYS = (3000, 100_000)
"""From 1908 to 2173. Other numbers, such as 2024 and 20240131, are no counts of days."""


class NumericColumn(BaseModel):
    """Standardised. A missing cell becomes the mean."""

    name: str
    mean: float
    scale: float
    flags_missing: bool
    """Whether a second entry marks missing cells. It does if training has any."""
    notation: Notation | None = None
    """A model that has none was trained with every point read as a decimal point."""

    @property
    def width(self) -> int:
        return 1 + self.flags_missing

    def encode(self, column: Column) -> NDArray[Any]:
        numbers = self.read(column)
        missing = np.isnan(numbers)
        if missing.any() and not self.flags_missing:
            first = int(missing.argmax())
            warn(
                "%s: %s has no number in %d rows, the first on %s, though every training row "
                "has one. They get the training rows' mean.",
                *(column.places.path(first), column.name, missing.sum(), column.places.line(first)),
            )
        scaled = np.where(missing, 0, self._scaled(numbers))
        for row in np.flatnonzero(abs(scaled) > LARGEST):
            raise column.error(row, ", which is too large. Correct it.")
        return self._entries(scaled, missing)

    def encode_plain(self, cells: Any) -> NDArray[Any] | None:
        """As `encode`, and several times faster. None if any cell needs a second look."""
        if (self.notation and self.notation.unit) or (numbers := plain_numbers(cells)) is None:
            return None
        scaled = self._scaled(numbers)
        return self._entries(scaled, False) if (abs(scaled) <= LARGEST).all() else None

    def _scaled(self, numbers: NDArray[np.float64]) -> NDArray[np.float64]:
        return (numbers - self.mean) / self.scale

    def _entries(self, scaled: NDArray[np.float64], missing: Mask | bool) -> NDArray[Any]:
        entries = np.empty((len(scaled), self.width), np.float32)
        entries[:, 0] = scaled
        if self.flags_missing:
            entries[:, 1] = missing
        return entries

    def written(self, numbers: NDArray[np.float64]) -> list[str]:
        """As cells that can be read in only one way, and keep training's decimal mark."""
        unit, mark = (self.notation.unit, self.notation.decimal) if self.notation else ("", ".")

        def show(number: float) -> str:
            if unit in ("date", "time"):
                return show_number(number, unit)
            if mark != ",":
                return repr(number)
            # With three decimals, the comma could part thousands.
            return np.format_float_positional(number, min_digits=4).replace(".", ",")

        return ["" if np.isnan(number) else show(number) for number in numbers.tolist()]

    def read(self, column: Column) -> NDArray[np.float64]:
        """In the unit of training."""
        if not (self.notation or column.holds_numbers) and "." in "".join(column.distinct[0]):
            column = replace(column, notation=Notation(decimal="."))
        typed = to_numbers(column, self.notation)
        numbers, unit = typed.values.to_numpy(), typed.notation.unit
        trained = self.notation.unit if self.notation else ""
        is_odd = np.zeros(len(numbers), bool)
        if unit == "%" and not trained and abs(self.mean) + self.scale > 2:
            return numbers * 100  # Training had 49 for 49%.
        if unit and unit != trained:
            is_odd = ~np.isnan(numbers) & bool(trained or unit in ("date", "time"))
        elif not unit and trained == "%":
            is_odd = abs(numbers) > max(2, abs(self.mean) + 10 * self.scale)
        elif not unit and trained == "date":
            is_odd = (numbers < SERIAL_DAYS[0]) | (numbers > SERIAL_DAYS[1])
        for row in np.flatnonzero(is_odd):
            had = {"": "plain numbers", "date": "dates", "time": "times"}.get(trained)
            raise column.error(
                row, f", but the model was trained on {had or f'numbers in {trained}'}. Give those."
            )
        return numbers


class CategoricalColumn(BaseModel):
    """One-hot. A missing cell is the category "", and an unseen one is all zeros."""

    name: str
    categories: list[str]
    loose: bool = False
    """Whether an unseen cell may be a category that was saved or parsed in another way."""

    @property
    def width(self) -> int:
        return len(self.categories)

    def encode(self, column: Column) -> NDArray[Any]:
        """As the codes that `PackedVectors` holds."""
        codes = find_names(column, self.categories, self.loose)
        if self.loose and (codes < 0).any():
            codes = np.where(codes < 0, self._for_missing(column), codes)
        if len(unseen := np.flatnonzero(codes < 0)):
            rows = f"{len(unseen)} row{'s' * (len(unseen) > 1)}"
            warn(
                "%s: no training row has the %s of %s, such as %r on %s. "
                "They count as none of its categories.",
                *(column.places.path(unseen[0]), column.name, rows, column.text(unseen[0])),
                column.places.line(unseen[0]),
            )
        return codes[:, None]

    def _for_missing(self, column: Column) -> NDArray[np.int64]:
        if "" in self.categories:
            return np.where(missing_rows(column, self.categories), self.categories.index(""), -1)
        # By default, pandas reads a category such as None as a null.
        swallowed = [at for at, name in enumerate(self.categories) if name in {"None", *MARKERS}]
        is_null = column.values.is_null(nan_is_null=True).to_numpy(zero_copy_only=False)
        return np.where(is_null, swallowed[0] if len(swallowed) == 1 else -1, -1)


class ColumnEncoder(BaseModel):
    columns: list[NumericColumn | CategoricalColumn]
    missing: Sequence[str] | None = None
    """As `Column.missing`."""

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def encode(self, columns: Sequence[Column]) -> NDArray[np.float32]:
        return self.pack(columns)[:]

    def pack(self, columns: Sequence[Column]) -> PackedVectors:
        return self._pack(columns, lambda _, column: column)

    def encode_values(self, rows: Any) -> NDArray[np.float32]:
        """From a DataFrame, or from a list of mappings or of values in the order of `names`."""
        places = Places.of_inputs(len(rows))
        if hasattr(rows, "columns"):
            found = self._picked(rows.items(), "the DataFrame")
        else:
            picked = [self._picked(self._items(row), f"input {at}") for at, row in enumerate(rows)]
            found = [[row[at] for row in picked] for at in range(len(self.columns))]
        return self._pack(found, partial(Column.of, places=places))[:]

    def _pack(
        self, columns: Sequence[Any], as_column: Callable[[str, Any], Column]
    ) -> PackedVectors:
        parts, categories = [], []
        for own, cells in zip(self.columns, columns, strict=True):
            part = None
            # A number that the user calls missing, such as -999, looks like any other.
            if isinstance(own, NumericColumn) and not self.missing:
                part = own.encode_plain(cells)
            if part is None:
                part = own.encode(replace(as_column(own.name, cells), missing=self.missing))
            parts.append(part)
            categories += [own.width] if isinstance(own, CategoricalColumn) else [0] * own.width
        return PackedVectors(np.concatenate(parts, axis=1, dtype=np.float32), np.array(categories))

    def _items(self, row: Any) -> Any:
        if isinstance(row, list | tuple | np.ndarray) and len(row) == len(self.columns):
            return zip(self.names, row, strict=True)
        return row.items() if isinstance(row, Mapping) else ()

    def _picked(self, items: Any, place: str) -> list[Any]:
        by_name = {str(name).strip().lower(): value for name, value in items}
        found = {name: name.lower() for name in self.names}
        if not by_name.keys() >= {*found.values()}:
            found = find_columns({name: [own] for name, own in found.items()}, by_name)
        for name in (name for name in self.names if name not in found):
            raise InputError(
                f"{place} has no {name}. Give a value, or None, for each of: "
                f"{', '.join(self.names):.200}."
            )
        return [by_name[found[name]] for name in self.names]

    def typical_row(self) -> list[float | str]:
        return [
            c.mean + c.scale if isinstance(c, NumericColumn) else c.categories[-1]
            for c in self.columns
        ]

    def __str__(self) -> str:
        names: dict[str, list[str]] = {"numeric": [], "date": [], "categorical": []}
        for column in self.columns:
            if isinstance(column, CategoricalColumn):
                names["categorical"].append(column.name)
            else:
                is_date = column.notation and column.notation.unit == "date"
                names["date" if is_date else "numeric"].append(column.name)
        return " and ".join(
            f"the {k} columns {shorten(', '.join(own), 300)}" for k, own in names.items() if own
        )
