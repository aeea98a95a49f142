"""Vectors in which a category takes one entry, until some of them are read."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class PackedVectors:
    """Indexing it with rows gives their vectors, in which each category is one-hot."""

    entries: NDArray[np.float32]
    """A row for each vector. An entry is a number, or a category's code, which is -1 for none."""
    categories: NDArray[np.int64]
    """For each column of `entries`, how many it has. A column of numbers has 0."""

    @classmethod
    def of_numbers(cls, vectors: NDArray[np.float32]) -> Self:
        return cls(vectors, np.zeros(vectors.shape[1], np.int64))

    @cached_property
    def bounds(self) -> NDArray[np.int64]:
        """Where each entry begins in a vector, and then the vector's width."""
        return np.append(0, np.maximum(self.categories, 1).cumsum())

    def __len__(self) -> int:
        return len(self.entries)

    def __getitem__(self, rows: Any) -> NDArray[np.float32]:
        entries, is_code = self.entries[rows], self.categories > 0
        if not is_code.any():
            return entries
        starts, codes = self.bounds[:-1], entries[:, is_code].astype(np.int64)
        vectors = np.zeros((len(entries), self.bounds[-1]), np.float32)
        vectors[:, starts[~is_code]] = entries[:, ~is_code]
        np.put_along_axis(vectors, starts[is_code] + np.maximum(codes, 0), codes >= 0, axis=1)
        return vectors

    def take(self, rows: Any) -> Self:
        return type(self)(np.ascontiguousarray(self.entries[rows]), self.categories)
