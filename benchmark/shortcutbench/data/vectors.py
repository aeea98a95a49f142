"""A split's vectors: embeddings, or a table's encoded columns."""

import hashlib
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shortcutbench.data.column_rules import ColumnRules
from shortcutbench.data.data_table import DataTable
from shortcutbench.data.fitting import fit_categorical, fit_numeric
from shortcutbench.data.inputs import Modality
from shortcutbench.data.rows import Row
from shortcutbench.errors import InputError, summarize
from shortcutbench.hashing import digest
from shortcutbench.preprocessing.columns.column import Codes, Column
from shortcutbench.preprocessing.columns.embeddings import read_embeddings
from shortcutbench.preprocessing.columns.encoder import ColumnEncoder, NumericColumn
from shortcutbench.preprocessing.columns.packed import PackedVectors

BLOCK_ENTRIES = 2**17
"""So many stay in the processor's cache while they are hashed."""
MEASURED_ROWS = 256


class Vectors:
    """Finite numbers of shape (examples, width), which are kept in float32."""

    modality: ClassVar[Modality] = "vectors"

    def __init__(
        self,
        values: ArrayLike | PackedVectors,
        encoder: ColumnEncoder | None = None,
        columns: Sequence[Column] = (),
    ) -> None:
        self.packed = values if isinstance(values, PackedVectors) else _checked(values)
        """A table with thousands of categories fits in memory only in this form."""
        self.encoder = encoder
        """How they were made from a table's columns. An exported model does the same."""
        self._whole_columns = columns
        self._rows = np.arange(len(self))
        """Its own, among those of the columns."""

    @classmethod
    def from_columns(
        cls,
        rows: Sequence[Row] | DataTable,
        columns: Sequence[str],
        train: Sequence[int] | Codes,
        categorical: Collection[str] = (),
    ) -> Self:
        """Scale and one-hot encode a table's columns, by its rows at the positions `train`."""
        table, known = DataTable.of_rows(rows, columns), np.array(train, np.int64)
        rules = ColumnRules(categorical=categorical, missing=table[columns[0]].missing)
        typed = [rules.feature(table[name], known) for name in columns]
        fitted = [
            (fit_numeric if own.holds_numbers and not rules.is_listed(own) else fit_categorical)(
                own.take(known)
            )
            for own in typed
        ]
        encoder = ColumnEncoder(columns=fitted, missing=rules.missing)
        return cls(encoder.pack(typed), encoder, typed)

    @classmethod
    def from_embeddings(
        cls, rows: Sequence[Row] | DataTable, column: str, width: int | None = None
    ) -> Self:
        """Each cell holds a list, or numbers between commas or spaces, in brackets or not."""
        return cls(read_embeddings(DataTable.of_rows(rows, [column])[column], width))

    @classmethod
    def from_file(cls, path: Path) -> Self:
        """A .npy file. Nothing in it is unpickled."""
        try:
            with path.open("rb") as file:
                values = np.lib.format.read_array(file, allow_pickle=False)
            if values.dtype.kind not in "biuf":
                raise ValueError(f"its type is {values.dtype}")
            return cls(values)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        except (MemoryError, OSError, ValueError) as error:
            raise InputError(
                f"cannot read {path} as an array of numbers ({summarize(error)}). Save one of "
                "shape (rows, width) with numpy.save."
            ) from error

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        first = parts[0]
        if any(part.encoder != first.encoder for part in parts):
            return cls(np.concatenate([part.values for part in parts]))
        entries = np.concatenate([part.packed.entries for part in parts])
        joined = cls(PackedVectors(entries, first.packed.categories), first.encoder)
        if all(part._whole_columns is first._whole_columns for part in parts):
            joined._whole_columns = first._whole_columns
            joined._rows = np.concatenate([part._rows for part in parts])
        return joined

    def refitted(self, parts: Sequence[Any]) -> Sequence[Any]:
        """Parts of the same table, with its columns scaled and encoded by these rows alone."""
        whole = self._whole_columns
        if not (self.encoder and whole) or any(part._whole_columns is not whole for part in parts):
            return parts
        fitted = [
            (fit_numeric if isinstance(old, NumericColumn) else fit_categorical)(column)
            for old, column in zip(self.encoder.columns, self.columns, strict=True)
        ]
        encoder = self.encoder.model_copy(update={"columns": fitted})
        vectors = type(self)(encoder.pack(whole), encoder, whole)
        return [vectors[part._rows] for part in parts]

    def __len__(self) -> int:
        return len(self.packed)

    def __getitem__(self, rows: Any) -> Self:
        if np.ndim(rows) != 1 and not isinstance(rows, slice):
            raise InputError(f"the vectors are indexed with {rows!r:.60}. Give a list of rows.")
        taken = type(self)(self.packed.take(rows), self.encoder, self._whole_columns)
        taken._rows = self._rows[rows]
        return taken

    take = __getitem__

    @cached_property
    def values(self) -> NDArray[np.float32]:
        values = self.packed[:]
        if self.packed.categories.any():
            values.flags.writeable = False  # It is a copy, so a change to it would be lost.
        return values

    @cached_property
    def columns(self) -> list[Column]:
        """The table's columns that they were made from. The check of an export starts there."""
        places = self._whole_columns[0].places.take(self._rows) if self._whole_columns else None
        return [column.take(self._rows, places) for column in self._whole_columns]

    @property
    def width(self) -> int:
        return int(self.packed.bounds[-1])

    @property
    def embedding_length(self) -> float | None:
        """The median Euclidean length of evenly spaced rows. Encoded columns have none."""
        if self.encoder or not len(self):
            return None
        rows = self.packed[:: 1 + len(self) // MEASURED_ROWS]
        return float(np.median(np.linalg.norm(rows.astype(np.float64), axis=1)))

    def digest(self) -> str:
        return self._digest

    @cached_property
    def _digest(self) -> str:
        content = hashlib.sha256()
        for block in self._blocks():
            content.update(block.data)
        return digest([self.width, content.hexdigest()])

    def identities(self) -> list[str]:
        return [hashlib.sha256(vector).hexdigest() for block in self._blocks() for vector in block]

    def _blocks(self) -> Iterator[NDArray[np.float32]]:
        size = 1 + BLOCK_ENTRIES // self.width
        return (self.packed[start : start + size] for start in range(0, len(self), size))


def _checked(values: ArrayLike) -> PackedVectors:
    try:
        with np.errstate(over="ignore"):
            numbers = np.ascontiguousarray(values, dtype=np.float32)
    except (TypeError, ValueError) as error:
        raise InputError(f"the vectors are not numbers of one width ({error}).") from error
    if numbers.ndim != 2 or not numbers.shape[1]:
        raise InputError(f"the vectors have the shape {numbers.shape}. Give (examples, width).")
    for row in np.flatnonzero(~np.isfinite(numbers).all(axis=1)):
        raise InputError(f"the vector in row {row + 1} is not finite in float32. Correct it.")
    return PackedVectors.of_numbers(numbers)
