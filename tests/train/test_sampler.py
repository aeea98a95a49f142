import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shortcutbench import Sampler

WATERBIRDS = np.repeat(range(4), [3498, 184, 56, 1057])


def draws(sampler, groups, epochs, batch_size=64):
    rngs = map(np.random.default_rng, range(epochs))
    return np.concatenate([sampler.draw(groups, batch_size, rng) for rng in rngs])


@pytest.mark.parametrize(("name", "share"), [("natural", 0.1), ("balanced", 0.5)])
def test_the_minoritys_share(name, share):
    groups = np.repeat([0, 1], [90, 10])
    assert groups[draws(Sampler(name=name), groups, 100)].mean() == pytest.approx(share, abs=0.02)


def test_a_natural_epoch_has_each_example_once():
    drawn = draws(Sampler(name="natural"), WATERBIRDS, 1).tolist()
    assert drawn != sorted(drawn) == list(range(len(WATERBIRDS)))


@pytest.mark.parametrize(("name", "spare"), [("balanced", 64), ("every_group", 60)])
def test_power_two_favours_the_minorities_as_in_the_cpt_code(name, spare):
    drawn = WATERBIRDS[draws(Sampler(name=name, power=2), WATERBIRDS, 20)]
    expected = (np.array([0.012, 0.222, 0.728, 0.039]) * spare + (64 - spare) / 4) / 64
    assert np.bincount(drawn) / len(drawn) == pytest.approx(expected, abs=0.005)


def test_every_example_of_a_group_can_be_drawn():
    groups = np.array([1, 0, 1, 2, 0, 1])
    assert set(draws(Sampler(name="balanced"), groups, 50)) == set(range(6))


@given(st.lists(st.integers(1, 40), min_size=1, max_size=6), st.integers(0, 20), st.floats(0, 3))
def test_every_group_is_in_every_batch(sizes, spare, power):
    groups, batch_size = np.repeat(range(len(sizes)), sizes), len(sizes) + spare
    for sampler in (Sampler(name="every_group", power=power), Sampler(name="every_group")):
        batches = groups[draws(sampler, groups, 1, batch_size)].reshape(-1, batch_size)
        counts = np.array([np.bincount(batch, minlength=len(sizes)) for batch in batches])
        assert counts.min() >= 1
    assert counts.max() - counts.min() <= 1
