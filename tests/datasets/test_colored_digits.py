import numpy as np
import pytest
from sklearn.datasets import load_digits

from shortcutbench_datasets.colored_digits import ColoredDigits


@pytest.mark.parametrize(
    ("name", "size", "agreement"), [("train", 1000, 0.95), ("val", 300, 0.5), ("test", 497, 0.5)]
)
def test_labels_and_planted_colours(name, size, agreement):
    split = ColoredDigits().load().splits[name]
    digits = load_digits().target[[int(row) for row in split.ids]]
    is_green = split.inputs.pixels.sum(axis=(1, 2)).argmax(axis=1)
    assert len(split) == size
    assert np.array_equal(split.labels, digits >= 5)
    assert np.array_equal(split.groups, 2 * split.labels + is_green)
    assert (is_green == split.labels).mean() == pytest.approx(agreement, abs=0.004)


def test_every_digit_is_in_exactly_one_split():
    ids = [int(row) for split in ColoredDigits().load().splits.values() for row in split.ids]
    assert sorted(ids) == list(range(1797))
