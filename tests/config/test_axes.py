from pathlib import Path

import numpy as np
import pytest

from shortcutbench.config.axes import drawn_point
from shortcutbench.config.reading import read_mapping
from shortcutbench.config.tree import Location

AXES = {"a": {"uniform": [0, 1]}, "b": {"uniform": [0, 1]}, "lr": {"loguniform": [1e-3, 1e-1]}}
ROW = read_mapping(AXES, Location("test", Path()))


def draws(axis, count, seed=0, **options):
    return np.array([drawn_point(ROW, seed, n, **options)[f".{axis}"] for n in range(count)])


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("count", [2, 4, 8])
def test_stratified_draws_are_evenly_spaced(seed, count):
    assert np.diff(np.sort(draws("a", count, seed))) == pytest.approx(1 / count, abs=0.011)
    decades = np.log10(np.sort(draws("lr", count, seed)))
    assert np.diff(decades) == pytest.approx(2 / count, abs=0.01)


def test_axes_are_stratified_apart():
    offsets = (draws("a", 64) - draws("b", 64)) % 1
    assert np.histogram(offsets, 4, (0, 1))[0].min() >= 8


def test_the_first_draw_is_the_random_one():
    assert draws("lr", 2, stratified=False)[0] == draws("lr", 2)[0]
