"""What a table's column is taken for, in training, `bench score` and `bench audit` alike."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from shortcutbench.data.clusters import Codes, numbered
from shortcutbench.errors import InputError
from shortcutbench.preprocessing.columns.cells import NO_NUMBER, plain_number
from shortcutbench.preprocessing.columns.column import Column, Mask, Selection
from shortcutbench.preprocessing.columns.dates import show_number
from shortcutbench.preprocessing.columns.names import Names, missing_rows, read_names
from shortcutbench.preprocessing.columns.numbers import is_numeric, to_numbers
from shortcutbench.preprocessing.warnings import mention

Bins = int | tuple[float, ...]
"""How many ranges, with about as many rows each, or the values at which they part."""

DEFAULT_BINS = 4
MAX_BINS = 100
MAX_CATEGORIES = 1000
FEW_FRACTIONS = 10
FEW_WHOLE_NUMBERS = 20
MIN_REPEATS = 5
ID_WORDS = {"id", "idx", "index", "key", "uuid"}
CODE_WORDS = {*ID_WORDS, "code", "zip", "zipcode", "postcode", "class", "category", "group"}
CODE_WORDS |= {"branch", "camera", "hospital", "region", "school", "shop", "site", "store"}
QUANTITY_WORDS = {"age", "count", "days", "hours", "months", "score", "tenure", "years"}
PANDAS_INDEX = re.compile(r"Unnamed: \d+(\.\d+)?|__index_level_\d+__")
ALL = slice(None)


@dataclass(frozen=True)
class ColumnRules:
    """The fields override what the cells suggest. Only the rows `known` decide anything."""

    bins: Mapping[str, Bins] = field(default_factory=dict)
    categorical: Collection[str] = ()
    """The columns whose numbers are only codes."""
    missing: Sequence[str] | None = None
    """As `Column.missing`."""

    @classmethod
    def of_options(
        cls,
        bins: Sequence[str],
        categorical: Sequence[str],
        missing: Sequence[str] | None,
        columns: Collection[str],
    ) -> Self:
        """From the command line, where each of `bins` is age=4 or age=30,50."""
        parsed = dict(map(_parsed_bins, bins))
        for flag, names in {"--bins": parsed, "--categorical": categorical}.items():
            for name in (name for name in names if name.lower() not in map(str.lower, columns)):
                raise InputError(f"{flag}: {name} is no attribute. Give it with --attribute too.")
        return cls(parsed, categorical, missing)

    def over(self, dataset: Mapping[str, Any]) -> Self:
        """With the rules of the dataset that a model was trained on, where these say nothing."""
        shapes = {"bins": dict, "categorical": list, "missing": list}
        own = {key: dataset[key] for key in shapes if isinstance(dataset.get(key), shapes[key])}
        listed = {*map(str.lower, self.categorical)}
        bins = {name: b for name, b in own.get("bins", {}).items() if name.lower() not in listed}
        missing = own.get("missing") if self.missing is None else self.missing
        return type(self)(bins | {**self.bins}, [*own.get("categorical", ()), *listed], missing)

    def feature(self, column: Column, known: Selection = ALL) -> Column:
        """As float64 if it holds numbers or dates. Otherwise it stays as it is."""
        column = replace(column, missing=self.missing)
        if _is_empty(deciding := column.take(known)):
            raise InputError(
                f"{column.places.path()}: {column.name} is empty in every training row. "
                "Leave it out."
            )
        if self.is_listed(column) or not is_numeric(deciding):
            return column
        return to_numbers(column, remedy=", or list the column under `categorical`")

    def is_listed(self, column: Column) -> bool:
        return column.name.lower() in map(str.lower, self.categorical)

    def flaw(self, column: Column) -> str:
        """Why a pattern should not make a feature of it, or else nothing."""
        column, size = replace(column, missing=self.missing), len(column)
        if _is_empty(column):
            return "empty"
        if PANDAS_INDEX.fullmatch(column.name):
            return "a row number"
        count = len(column.values.unique())
        is_mostly_distinct = count > max(FEW_WHOLE_NUMBERS, size / 2)
        if is_mostly_distinct and _last_word(column) in ID_WORDS:
            return "an id"
        is_many = is_mostly_distinct or count > MAX_CATEGORIES
        if self.is_listed(column) or not (is_many or count == size):
            return ""
        if not is_numeric(column):
            return "an id or a text" if is_many else ""
        if count < size or size <= FEW_FRACTIONS:
            return ""
        typed = self.feature(column)
        numbers = typed.values.to_numpy()
        span = np.ptp(numbers) + 1
        # Among so few possible values, chance would have made ten equal pairs.
        is_dense = span == size or span <= min(size**2 / 20, 10 * size)
        return (
            "a row number" if is_dense and _are_whole(numbers) and not typed.notation.unit else ""
        )

    def bins_of(self, column: Column, known: Selection = ALL) -> Bins | None:
        """Those that the user gave, or quartiles for a measurement. Codes and names have none."""
        if (given := self._given_bins(column)) or self.is_listed(column):
            return given
        is_measured = _is_measurement(replace(column, missing=self.missing).take(known))
        return DEFAULT_BINS if is_measured else None

    def names(self, column: Column) -> Names:
        return read_names(replace(column, missing=self.missing))

    def clusters(self, column: Column) -> Codes:
        """A code for each row, which the rows of one patient or customer share."""
        return numbered(self.cluster_names(column).codes)

    def cluster_names(self, column: Column) -> Names:
        names = self.names(column)
        # An empty cell often stands for the one above it, as where a spreadsheet merges cells.
        for row in np.flatnonzero(names.codes < 0):
            raise column.error(row, "Fill it in, since it says which rows to keep together.")
        return names

    def is_missing(self, column: Column) -> Mask:
        if self._given_bins(column):
            return np.isnan(self._numbers(column).values.to_numpy())
        return missing_rows(replace(column, missing=self.missing))

    def edges(self, column: Column, bins: Bins) -> tuple[float, ...]:
        if not isinstance(bins, int):
            return bins
        numbers = self._numbers(column).values.to_numpy()
        if not len(known := numbers[~np.isnan(numbers)]):
            path = column.places.path()
            raise InputError(f"{path}: no training row has {column.name}. Give its bins' edges.")
        edges = np.quantile(known, np.arange(1, bins) / bins, method="higher")
        # With many ties the lowest edges can be the minimum, below which there is nothing.
        above = known[known > known.min()]
        return tuple(np.maximum(edges, above.min() if len(above) else known.min()))

    def ranges(self, column: Column, bins: Bins, known: Selection = ALL) -> Names:
        """A value on an edge belongs to the range above it, and a missing one to none."""
        typed = self._numbers(column)
        numbers, cuts = typed.values.to_numpy(), np.unique(self.edges(typed.take(known), bins))
        shown = [show_number(edge, typed.notation.unit) for edge in cuts]
        names = [f"under {shown[0]}", *map(" to ".join, pairwise(shown)), f"from {shown[-1]}"]
        if isinstance(bins, int) and not self._given_bins(column):
            mention(
                "%s: %s is cut at its quartiles. Give `bins` for other ranges, or `categorical` if "
                "its numbers are codes.",
                *(column.places.path(), column.name),
            )
        return Names(names, np.where(np.isnan(numbers), -1, cuts.searchsorted(numbers, "right")))

    def attribute(self, column: Column) -> Names:
        """Its ranges if it has `bins_of`, and otherwise its names."""
        bins = self.bins_of(column)
        return self.ranges(column, bins) if bins else self.names(column)

    def classes(self, column: Column, known: Selection = ALL) -> Names:
        """Ranges only if the user asks for them, since that changes what is predicted."""
        bins = self._given_bins(column)
        return (
            self.ranges(column, bins, known).prefixed(column.name) if bins else self.names(column)
        )

    def _given_bins(self, column: Column) -> Bins | None:
        return {name.lower(): bins for name, bins in self.bins.items()}.get(column.name.lower())

    def _numbers(self, column: Column) -> Column:
        return to_numbers(replace(column, missing=self.missing))


def _parsed_bins(option: str) -> tuple[str, Bins]:
    name, _, text = option.rpartition("=")
    if name and text.isdecimal() and 2 <= int(text) <= MAX_BINS:
        return name, int(text)
    edges = [plain_number(part) for part in text.strip("[]").split(",")]
    if not name or text.isdecimal() or None in edges:
        raise InputError(
            f"--bins: found {option!r}. Write age=4 for four ranges (2 to {MAX_BINS}), or their "
            "edges, as in age=30,50 or age=[40]."
        )
    return name, tuple(edge for edge in edges if edge is not None)


def _is_measurement(column: Column) -> bool:
    """Whether its numbers are too many to be values of their own, and look like no codes."""
    cells = column.distinct[0]
    is_coded = _last_word(column) in CODE_WORDS or any(re.fullmatch(r"0\d+", c) for c in cells)
    if len(cells) <= FEW_FRACTIONS or is_coded or not is_numeric(column):
        return False
    try:
        typed = to_numbers(column, remedy=", or name the column as `categorical`")
    except InputError:
        if len(cells) > FEW_WHOLE_NUMBERS:
            raise
        return False
    numbers = typed.values.to_numpy()
    values, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    if len(values) <= (FEW_WHOLE_NUMBERS if _are_whole(values) else FEW_FRACTIONS):
        return False
    if typed.notation.unit or _last_word(column) in QUANTITY_WORDS:
        return True
    filled = len(values) / (np.ptp(values) / np.diff(values).min() + 1)
    is_numbering = values[0] in (-1, 0, 1) and _are_whole(values) and len(values) > 0.9 * values[-1]
    # Codes recur, and either count up from the start or skip most numbers between them.
    if is_numbering:
        return bool(np.median(counts) < 2)
    return bool(filled >= 0.5 or counts.min() < MIN_REPEATS)


def _are_whole(numbers: NDArray[np.float64]) -> bool:
    return bool((numbers == numbers.round()).all())


def _is_empty(column: Column) -> bool:
    if column.holds_numbers:
        return column.values.is_null(nan_is_null=True).true_count == len(column)
    markers = NO_NUMBER if column.missing is None else {"", *map(str.lower, column.missing)}
    return column.text(0).lower() in markers and {*map(str.lower, column.distinct[0])} <= markers


def _last_word(column: Column) -> str:
    """The id of store_id, and of StoreID."""
    return ["", *re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", column.name)][-1].lower()
