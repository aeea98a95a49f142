import numpy as np

from shortcutbench.data.codes import crossed_codes


def test_crossing_more_columns_than_an_integer_holds_keeps_rows_apart():
    first, others = np.array([0, 1, 0, 0]), np.array([0, 0, 1, 0])
    assert crossed_codes([first, *[others] * 70]).tolist() == [0, 1, 2, 0]
