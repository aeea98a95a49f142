"""The short way for plain numbers gives what the long way does."""

import numpy as np
import pandas as pd
import pytest

from shortcutbench import DataTable, InputError, Vectors
from shortcutbench.preprocessing.columns.column import Notation, Places
from shortcutbench.preprocessing.columns.encoder import (
    CategoricalColumn,
    ColumnEncoder,
    NumericColumn,
)


def encoder(missing=None, **notation):
    column = NumericColumn(
        name="x", mean=1, scale=2, flags_missing=True, notation=Notation(**notation)
    )
    return ColumnEncoder(columns=[column], missing=missing)


def from_texts(own, cells, decimal="."):
    return own.encode([DataTable.of({"x": cells}, Places.of_inputs(len(cells)), decimal)["x"]])


@pytest.mark.parametrize(
    ("second", "missing", "expected"),
    [(5, None, [2, 0]), (np.nan, None, [0, 1]), (-999, ["-999"], [0, 1])],
)
def test_every_form_of_a_column_gives_the_same_vectors(second, missing, expected):
    own, values = encoder(missing), [2.5, second]
    for found in (
        own.encode_values([{"x": value} for value in values]),
        own.encode_values(pd.DataFrame({"x": values})),
        from_texts(own, [*map(str, values)]),
    ):
        assert found.tolist() == [[0.75, 0], expected]


def test_what_only_looks_plain_is_still_read_with_care():
    assert from_texts(encoder(decimal=","), ["1.001"], decimal=",").tolist() == [[500, 0]]
    for known, expected in [(",", 500), (".", 0.0005)]:  # The cell alone does not tell.
        found = encoder(decimal=known).encode_values([{"x": "1.001"}])
        assert found[0, 0] == pytest.approx(expected)
    for own, value, message in [
        (encoder(), 1e300, "too large"),
        (encoder(), np.inf, "finite number"),
        (encoder(), True, "finite number"),
        (encoder(unit="date"), 2024, "trained on dates"),
    ]:
        with pytest.raises(InputError, match=message):
            own.encode_values([{"x": value}, {"x": 40_000}])


def test_a_long_code_is_not_taken_for_its_neighbour():
    column = CategoricalColumn(name="x", categories=["007", "900719925474099300"], loose=True)
    found = from_texts(ColumnEncoder(columns=[column]), ["7.0", "900719925474099301"])
    assert found.tolist() == [[1, 0], [0, 0]]


def test_whole_numbers_in_training_do_not_make_a_point_decimal_in_a_file_with_semicolons():
    def trained_on(*cells):
        return Vectors.from_columns(DataTable.of({"x": cells}, Places.of_inputs(2)), ["x"], [0, 1])

    whole, fractions = trained_on("0", "2").encoder, trained_on("0.5", "2.5").encoder
    assert from_texts(fractions, ["2.125"], "either").tolist() == [[0.625]]
    assert from_texts(whole, ["2.125"]).tolist() == [[1.125]]
    assert from_texts(whole, ["2.5"], "either").tolist() == [[1.5]]
    with pytest.raises(InputError, match=r"may be 2125 or 2\.125"):
        from_texts(whole, ["2.125"], "either")
