"""What can be said of inputs without a model: their columns, their words and their looks."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.preprocessing import MultiLabelBinarizer

from shortcutbench.data.texts import Texts
from shortcutbench.data.vectors import Vectors
from shortcutbench.preprocessing.columns.dates import show_number
from shortcutbench.preprocessing.columns.encoder import NumericColumn

Columns = Mapping[str, NDArray[Any]]
"""By name: numbers, with NaN for a missing one, or names, with None for an unknown one."""


@dataclass(frozen=True, kw_only=True)
class Traits:
    """All that slices are drawn from. Nothing in it comes from the audited model."""

    columns: Columns = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)
    texts: Texts | None = None
    points: NDArray[np.float32] | None = None
    """Where similar examples lie close together."""
    are_recognisable: bool = False
    """Whether any cluster of `points` means something, even with no gap around it."""

    @classmethod
    def of_texts(cls, texts: Texts) -> Self:
        sides = [[*map(Texts.words, side)] for side in filter(None, (texts.first, texts.second))]
        lengths = np.sum([[*map(len, side)] for side in sides], axis=0, dtype=float)
        columns = {"length in words": lengths}
        if texts.second:
            shares = [len({*a} & {*b}) / (len({*b}) or 1) for a, b in zip(*sides, strict=True)]
            columns["share of the second text's words in the first"] = np.array(shares)
        return cls(columns=columns, texts=texts)

    @classmethod
    def of_vectors(cls, vectors: Vectors) -> Self:
        """An embedding's entries mean nothing to a person, so they make clusters and no rules."""
        if not vectors.encoder:
            return cls(points=vectors.values)
        numeric = (own for own in vectors.encoder.columns if isinstance(own, NumericColumn))
        units = {own.name: own.notation.unit for own in numeric if own.notation}
        return cls(columns=columns_of(vectors), units=units)

    def show(self, column: str, number: float) -> str:
        return show_number(number, self.units.get(column, ""))


def columns_of(vectors: Vectors) -> dict[str, NDArray[Any]]:
    """A table's columns as they were before encoding, or else the vectors' entries."""
    if not vectors.encoder:
        return {f"entry {at}": values for at, values in enumerate(vectors.values.T)}
    columns, start = {}, 0
    for column in vectors.encoder.columns:
        if isinstance(column, NumericColumn):
            part = vectors.values[:, start : start + 1 + column.flags_missing]
            # Rounded to what float32 kept, or a 0 would come back as 1e-7.
            digits = 5 - int(np.floor(np.log10(column.scale)))
            numbers = (part[:, 0].astype(float) * column.scale + column.mean).round(digits) + 0.0
            columns[column.name] = np.where(part[:, 1:].any(axis=1), np.nan, numbers)
        else:
            part = vectors.values[:, start : start + len(column.categories)]
            names = np.array([name or "(empty)" for name in column.categories], dtype=object)
            columns[column.name] = np.where(part.any(axis=1), names[part.argmax(axis=1)], "(new)")
        start += part.shape[1]
    return columns


def bag_of_words(texts: Texts) -> tuple[list[tuple[str, str]], Any]:
    """Each word with the words that tell of it, and a sparse matrix of their presence."""
    sides = {"": texts.first}
    if texts.second:
        sides = {" in the first text": texts.first, " in the second text": texts.second}
    binarizer = MultiLabelBinarizer(sparse_output=True)
    holds = binarizer.fit_transform(
        {(word, place) for place, side in sides.items() for word in Texts.words(side[row])}
        for row in range(len(texts))
    )
    return [(word, f"“{word}”{place}") for word, place in binarizer.classes_], holds
