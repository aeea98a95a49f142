import pytest

from shortcutbench.preprocessing.columns.cells import name_of


@pytest.mark.parametrize(
    ("cell", "name"), [("-3.0", "-3"), ("-01", "-1"), (str(-(2**60) - 1), str(-(2**60) - 1))]
)
def test_a_negative_number_keeps_its_digits(cell, name):
    assert name_of(cell) == name
