"""A column of numbers or dates: whether it is one, and its values."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shortcutbench.preprocessing.columns.cells import NO_NUMBER, plain_number
from shortcutbench.preprocessing.columns.column import Column, Notation
from shortcutbench.preprocessing.columns.dates import DATE, TIME, as_days, parse_dates
from shortcutbench.preprocessing.columns.numerals import (
    Numerals,
    as_floats,
    matches,
    parse_numerals,
    plain_floats,
)

SAMPLE = 1000
MAX_WORDED_VALUES = 20
"""So few values, such as `1 year` and `10+ years`, are categories unless all are numbers."""


def is_numeric(column: Column) -> bool:
    """If most values are numbers or dates, the rest are slips, which `to_numbers` will name."""
    if column.holds_numbers or _holds_moments(column):
        return True
    if len(filled := _texts(column).values.drop_null()) and plain_floats(filled) is not None:
        return True
    distinct = pc.unique(filled).sort()
    sample = distinct[:: max(1, len(distinct) // SAMPLE)]
    numerals = Numerals.of(sample)
    is_bare = (numerals.are_numbers & (numerals.units == "")) | matches(
        sample, "(?i)^[-+]?inf(inity)?$"
    )
    if 2 * (is_bare | (numerals.are_numbers & matches(sample, r"[%\p{Sc}]"))).sum() > len(sample):
        return True
    units = Counter(numerals.units[numerals.are_numbers & ~is_bare].tolist())
    with_unit = numerals.are_numbers & (
        numerals.units == max(units, key=units.__getitem__, default="")
    )
    fitting = max(
        (is_bare | with_unit).sum(), matches(sample, DATE).sum(), matches(sample, TIME).sum()
    )
    if len(sample) <= MAX_WORDED_VALUES:
        are_codes = matches(sample, r"^\d+[A-JLN-Z]$").all()  # 4G and 5G, but not 40K.
        return 0 < fitting == len(sample) and not are_codes
    # Those are measurements in several units, unlike the seats 12A and 14C.
    in_any_unit = (numerals.are_numbers & matches(sample, r"\d \p{Ll}|\d\p{Ll}{2,}$")).sum()
    return 2 * max(fitting, in_any_unit) > len(sample)


def to_numbers(column: Column, known: Notation | None = None, remedy: str = "") -> Column:
    """Of finite float64, with NaN for a missing cell. `remedy` continues the error's sentence.

    What the cells and their file leave open is settled by `known`, the notation in training.
    """
    if column.holds_numbers:
        numbers, notation = as_floats(column.values), column.notation
        is_bad = np.isinf(numbers)
    elif _holds_moments(column):
        numbers, notation = as_days(column.values), Notation(unit="date")
        is_bad = np.isinf(numbers)
    else:
        texts = _texts(column)
        sample = texts.values.drop_null()[:SAMPLE]
        is_plain = plain_floats(sample) is not None
        are_dates = not is_plain and 2 * matches(sample, f"{DATE}|{TIME}").sum() > len(sample)
        numbers, notation = (parse_dates if are_dates else parse_numerals)(
            texts, known or Notation()
        )
        is_bad = ~np.isfinite(numbers) & texts.values.is_valid().to_numpy(zero_copy_only=False)
    for row in np.flatnonzero(is_bad):
        wanted = {"date": "a date, as in 2024-01-31", "time": "a time, as in 13:45"}
        raise column.error(row, f"Write {wanted.get(notation.unit, 'a finite number')}{remedy}.")
    stand_ins = [n for n in map(plain_number, column.missing or ()) if n is not None]
    numbers = np.where(np.isin(numbers, stand_ins), np.nan, numbers)
    written = column.written or column.values
    return replace(column, values=pa.array(numbers), notation=notation, written=written)


def plain_numbers(cells: Any) -> NDArray[np.float64] | None:
    """Of a `Column`, a Series or a list, if its cells can be read in only one way.

    They need not be finite. On a few rows of a wide table, `to_numbers` is mostly overhead.
    """
    if isinstance(cells, Column):
        has_points = cells.values.type == pa.large_string() and cells.notation.decimal == "."
        is_plain = (cells.holds_numbers or has_points) and not cells.notation.unit
        return plain_floats(cells.values) if is_plain else None
    if isinstance(cells, list):
        is_plain = all(isinstance(cell, float) or type(cell) is int for cell in cells)
    else:
        is_plain = isinstance(getattr(cells, "dtype", None), np.dtype)
    if is_plain and (values := np.asarray(cells)).dtype.kind in "iuf":
        return values.astype(np.float64)
    return None


def _holds_moments(column: Column) -> bool:
    return pa.types.is_timestamp(column.values.type) or pa.types.is_date(column.values.type)


def _texts(column: Column) -> Column:
    """With nulls for the missing cells."""
    texts = column.values
    if texts.type != pa.large_string():
        texts = pa.array(column.texts(), pa.large_string())
    markers = pa.array([*NO_NUMBER, *map(str.lower, column.missing or ())], texts.type)
    is_ascii = pc.all(pc.string_is_ascii(texts)).as_py()
    is_marker = pc.is_in((pc.ascii_lower if is_ascii else pc.utf8_lower)(texts), markers)
    return replace(
        column, values=pc.if_else(is_marker, None, texts) if is_marker.true_count else texts
    )
