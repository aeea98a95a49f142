"""A column of classes, attribute values or categories."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from shortcutbench.preprocessing.columns.cells import (
    loose_key,
    markers_among,
    name_of,
    spelling_key,
)
from shortcutbench.preprocessing.columns.column import Codes, Column, Mask, Selection
from shortcutbench.preprocessing.warnings import warn

MAX_LISTED = 5
MAX_CASELESS_LETTERS = 5
"""With more, a column of single letters is taken for an alphabet, in which a is not A."""


class Names(NamedTuple):
    values: list[str]
    codes: Codes
    """Each row's index into `values`, or -1 if its cell is missing."""

    def by_row(self) -> list[str]:
        """A missing name is empty."""
        values = [*self.values, ""]
        return [values[code] for code in self.codes.tolist()]

    def prefixed(self, column: str) -> "Names":
        """So that `under 30` is age_under_30."""
        return Names([f"{column}_{name.replace(' ', '_')}" for name in self.values], self.codes)

    def spelt_as(self, known: Sequence[str]) -> "Names":
        """With each value that is another spelling of one of `known` replaced by that."""
        pairs = zip(self.values, _found(self.values, known, True), strict=True)
        return Names([known[at] if at >= 0 else name for name, at in pairs], self.codes)

    def take(self, rows: Selection) -> "Names":
        """Without the values that none of these rows has."""
        used, codes = np.unique(np.append(self.codes[rows], -1), return_inverse=True)
        return Names([self.values[code] for code in used[1:]], codes[:-1] - 1)


def read_names(column: Column) -> Names:
    """Sorted. Several spellings of one name become the commonest."""
    cells, codes = column.distinct
    names, counts = [*map(name_of, cells)], np.bincount(codes, minlength=len(cells))
    missing = _missing_among(column, names)
    key = _key_for({*names} - missing)
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for name, count in zip(names, counts.tolist(), strict=True):
        if name not in missing:
            spellings[key(name)][name] += count
    usual = {k: min(own, key=lambda name: (-own[name], name)) for k, own in spellings.items()}
    merged = ["" if name in missing else usual[key(name)] for name in names]
    _warn_of_merges(column, cells, merged)
    values = sorted(usual.values())
    code_of = {name: code for code, name in enumerate(values)}
    return Names(values, np.array([code_of.get(name, -1) for name in merged], np.int64)[codes])


def find_names(column: Column, known: Sequence[str], loosely: bool = True) -> Codes:
    """Each row's index into `known`, or -1. `loosely` goes by `loose_key` if all else fails."""
    cells, codes = column.distinct
    return _found([*map(name_of, cells)], known, loosely)[codes]


def _found(names: Sequence[str], known: Sequence[str], loosely: bool) -> Codes:
    keys: list[Callable[[str], object]] = [str, spelling_key, *[loose_key] * loosely]
    found = np.full(len(names), -1)
    for key in keys:
        counts = Counter(map(key, known))
        code_of = {key(name): code for code, name in enumerate(known) if counts[key(name)] == 1}
        for at in np.flatnonzero(found < 0).tolist():
            found[at] = code_of.get(key(names[at]), -1)
    return found


def missing_rows(column: Column, beside: Collection[str] = ()) -> Mask:
    """`beside` are further names of the column, which its rows may lack."""
    cells, codes = column.distinct
    missing = _missing_among(column, {*beside, *(names := [*map(name_of, cells)])})
    return np.array([name in missing for name in names], bool)[codes]


def _missing_among(column: Column, names: Collection[str]) -> set[str]:
    listed = markers_among(names) if column.missing is None else map(name_of, column.missing)
    return {"", *listed}


def _key_for(names: set[str]) -> Callable[[str], str]:
    if all(len(name) <= 2 and name.isalpha() for name in names):
        folded = {name.casefold() for name in names}
        if len(folded) == 1:
            return str  # Only their case tells them apart, as with the genotypes AA, Aa and aa.
        if len(folded) <= MAX_CASELESS_LETTERS:
            return str.casefold
    return spelling_key


def _warn_of_merges(column: Column, cells: Sequence[str], names: Sequence[str]) -> None:
    firsts: dict[str, str] = {}
    pairs = [(firsts.setdefault(n, c), c) for c, n in zip(cells, names, strict=True) if n]
    if merged := [f"{first!r} with {cell!r}" for first, cell in pairs if first != cell]:
        more = f", and {len(merged) - MAX_LISTED:,} more" if merged[MAX_LISTED:] else ""
        warn(
            "%s: in %s, spellings of one value are merged: %s%s. Rename any that are different.",
            *(column.places.path(), column.name, ", ".join(merged[:MAX_LISTED]), more),
        )
