"""Whether a table's equal rows are copies of one record, or different people who look alike."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from shortcutbench.data.codes import Codes, codes_of, crossed_codes

MIN_EXCESS = 10
"""Copies make at least so many times the equal pairs that chance would."""
MAX_DISPUTED = 0.25
"""They differ in their label at most so often, as a share of how often any two rows do."""


def are_copies(columns: Iterable[ArrayLike], labels: ArrayLike) -> bool:
    """Whether rows are equal far more often than chance explains, and then share their label.

    Each of `columns` has a value, or a row of values, for each of the table's rows.
    """
    codes = sorted(map(codes_of, columns), key=_equal_pairs)
    rows = crossed_codes(codes)
    if not (equal := _equal_pairs(rows)):
        return False
    pairs, (finest, *others) = len(rows) * (len(rows) - 1) / 2, codes
    # A column that follows from the finest, as a city's latitude does, is no further coincidence.
    if (alike := _equal_pairs(finest)) > equal:
        others = [
            column for column in others if _equal_pairs(crossed_codes([finest, column])) < alike
        ]
    if_independent = alike * np.prod([_equal_pairs(column) / pairs for column in others])
    # Correlated columns agree more often than that, but then many rows just miss being equal.
    near_misses = _equal_pairs(crossed_codes([0 * rows, *others])) - equal
    like_near_misses = near_misses and near_misses * alike / (pairs - alike)
    disputed = 1 - _equal_pairs(crossed_codes([rows, codes_of(labels)])) / equal
    by_chance = 1 - _equal_pairs(codes_of(labels)) / pairs
    is_excess = equal >= MIN_EXCESS * max(if_independent, like_near_misses)
    return bool(is_excess and disputed <= MAX_DISPUTED * by_chance)


def _equal_pairs(codes: Codes) -> int:
    sizes = np.bincount(codes)
    return int(sizes @ (sizes - 1)) // 2
