"""How each of a table's columns is encoded. Only training rows decide it."""

import numpy as np
from numpy.typing import NDArray

from shortcutbench.data.column_rules import MAX_CATEGORIES
from shortcutbench.errors import InputError
from shortcutbench.preprocessing.columns.column import Column
from shortcutbench.preprocessing.columns.encoder import CategoricalColumn, NumericColumn
from shortcutbench.preprocessing.columns.names import read_names
from shortcutbench.preprocessing.warnings import warn


def fit_numeric(column: Column) -> NumericColumn:
    """The column is one that `to_numbers` gave."""
    numbers = column.values.to_numpy()
    known = np.sort(numbers[~np.isnan(numbers)])  # Sorted, so that the rows' order moves no sum.
    if not len(known):
        raise InputError(f"no training row has a value for {column.name}. Leave that column out.")
    return NumericColumn(
        name=column.name,
        mean=known.mean(),
        scale=1 if _is_constant(known) else known.std(),
        flags_missing=len(known) < len(column),
        notation=column.notation.model_copy(update={"is_whole": not (known % 1).any()}),
    )


def fit_categorical(column: Column) -> CategoricalColumn:
    names, path = read_names(column), column.places.path()
    categories = [""] * bool((names.codes < 0).any()) + names.values
    if len(categories) > MAX_CATEGORIES:
        raise InputError(
            f"{path}: {column.name} has {len(categories):,} categories, and the limit is "
            f"{MAX_CATEGORIES:,}. Leave it out if it is an id or a text, or merge its rare values."
        )
    if len(categories) > max(20, len(column) / 2):
        message = "%s: %s has %d categories in %d training rows. Leave it out if it is an id."
        warn(message, path, column.name, len(categories), len(column))
    return CategoricalColumn(name=column.name, categories=categories, loose=True)


def _is_constant(ordered: NDArray[np.float64]) -> bool:
    """But for rounding, which standardising would blow up into a signal."""
    low, high = ordered[0], ordered[-1]
    size = max(-low, high)
    if high - low <= 64 * np.spacing(size):
        return True
    if size < 1e-14:  # What is left of 0.1 + 0.2 - 0.3 has few bits, unlike a tiny measurement.
        return not (np.ldexp(ordered, 64) % 1).any()
    # A number that went through float32, beside its original.
    is_pair = size < 2**24 and np.isin(ordered, (low, high)).all()
    return bool(is_pair and (float(np.float32(low)) == high or float(np.float32(high)) == low))
