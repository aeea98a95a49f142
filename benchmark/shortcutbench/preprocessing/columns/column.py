"""A table's column, as an Arrow array whose cells know where they came from."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pydantic import BaseModel

from shortcutbench.errors import InputError
from shortcutbench.preprocessing.columns.cells import cell_text

Codes = NDArray[np.int64]
Mask = NDArray[np.bool_]
Index = int | np.integer
Selection = Sequence[int] | Codes | Mask | slice
DecimalMark = Literal["", ".", ",", "either"]
"""Empty if nothing tells. With `either`, there is a reason to expect a comma, but no proof."""


class Notation(BaseModel, frozen=True):
    """How numbers are written. What a column's own cells show wins over it."""

    decimal: DecimalMark = ""
    unit: str = ""
    """Such as $, % or kg, or else `date` or `time`."""
    day_first: bool | None = None
    is_whole: bool = False
    """Whether training had no fractions, and so never showed its decimal mark."""


@dataclass(frozen=True)
class Source:
    path: Path
    unit: str = "line"
    """What its places count. A Parquet file or a Hugging Face dataset has only rows."""


@dataclass(frozen=True, eq=False)
class Places:
    """For each row, its `Source` and its number there."""

    sources: NDArray[np.object_]
    lines: Codes

    @classmethod
    def of(cls, source: Source, lines: Sequence[int] | Codes) -> Self:
        return cls(np.full(len(lines), source), np.array(lines, np.int64))

    @classmethod
    def of_inputs(cls, count: int) -> Self:
        """For values that a caller gives."""
        return cls.of(Source(Path("the inputs"), "input"), range(count))

    def take(self, rows: Selection) -> Self:
        return type(self)(self.sources[rows], self.lines[rows])

    def path(self, row: Index = 0) -> Path:
        return self.sources[row].path

    def line(self, row: Index) -> str:
        return f"{self.sources[row].unit} {self.lines[row]}"

    def error(self, row: Index, problem: str) -> InputError:
        return InputError(f"{self.path(row)}, {self.line(row)}: {problem}")


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    values: Any
    """An Arrow array: of the file's own type, or else of texts without surrounding spaces."""
    places: Places
    notation: Notation = field(default_factory=Notation)
    missing: Sequence[str] | None = None
    """The cells that the user calls missing, beside empty ones, if not the usual markers."""
    written: Any = None
    """The array that `values` were parsed from, if they were."""

    @classmethod
    def of(cls, name: str, values: Sequence[Any], places: Places) -> Self:
        """From a DataFrame's column, or from Python's values."""
        import pandas as pd

        series = pd.Series(values).infer_objects()
        if series.dtype.kind in "biufM":
            return cls(name, pa.array(series), places)
        cells = zip(series.tolist(), series.isna().tolist(), strict=True)
        known = [None if is_null else value for value, is_null in cells]
        texts = pa.array([v if v is None else cell_text(v) for v in known], pa.large_string())
        has_floats = any(isinstance(value, float) for value in known)
        return cls(name, texts, places, Notation(decimal="." if has_floats else ""))

    def __len__(self) -> int:
        return len(self.values)

    @property
    def holds_numbers(self) -> bool:
        return pa.types.is_floating(self.values.type) or pa.types.is_integer(self.values.type)

    @cached_property
    def distinct(self) -> tuple[list[str], Codes]:
        """The texts of the different cells, and each row's index into them."""
        if pa.types.is_nested(self.values.type) or pa.types.is_null(self.values.type):
            return [*map(cell_text, self.values.to_pylist())], np.arange(len(self))
        coded = pc.dictionary_encode(self.values, null_encoding="encode")
        codes = coded.indices.to_numpy().astype(np.int64)
        return [*map(cell_text, coded.dictionary.to_pylist())], codes

    def texts(self) -> list[str]:
        """A null is an empty text."""
        if self.values.type == pa.large_string():
            return self.values.fill_null("").to_numpy(zero_copy_only=False).tolist()
        cells, codes = self.distinct
        return [cells[code] for code in codes.tolist()]

    def text(self, row: Index) -> str:
        return cell_text(self.values[int(row)].as_py())

    def raw(self) -> list[Any]:
        """The cells as the table had them."""
        return (self.written or self.values).to_pylist()

    def filled(self) -> list[str]:
        """The texts, none of which may be empty."""
        if "" in (texts := self.texts()):
            raise self.error(texts.index(""), "Fill it in, or remove the row.")
        return texts

    def take(self, rows: Selection, places: Places | None = None) -> Self:
        if np.array_equal(at := (every := np.arange(len(self)))[rows], every):
            return replace(self, places=places) if places else self
        values, written = self.values.take(at), self.written and self.written.take(at)
        return replace(self, values=values, written=written, places=places or self.places.take(at))

    def error(self, row: Index, remedy: str) -> InputError:
        found = repr(text[:60]) if (text := self.text(row)) else "empty"
        ending = remedy if remedy.startswith(",") else f". {remedy}"
        return self.places.error(row, f"{self.name} is {found}{ending}")
