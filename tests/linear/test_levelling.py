import pytest
import torch
from scipy.optimize import brentq
from scipy.stats import norm

from shortcutbench import level_groups


def normal_scores(means, size=4000):
    """Two groups in each of two classes, whose scores are the quantiles of a unit Gaussian."""
    quantiles = torch.tensor(norm.ppf((torch.arange(size) + 0.5) / size))
    scores, groups = torch.cat([quantiles + mean for mean in means]), torch.arange(4)
    groups = groups.repeat_interleave(size)
    return torch.stack([torch.zeros_like(scores), scores], dim=1), groups // 2, groups


def test_the_threshold_moves_to_where_the_two_worst_groups_are_level():
    found = level_groups(*normal_scores([-4, -1.5, 0.3, 3]))
    level = brentq(lambda bias: norm.sf(1.5 - bias) - norm.cdf(-0.3 - bias), -3, 3)
    assert level == pytest.approx(0.6)
    assert float(found.biases.diff()) == pytest.approx(level, abs=0.02)
    assert found.error == pytest.approx(norm.cdf(-0.9), abs=0.1)


def test_level_groups_stay_as_they_are():
    assert level_groups(*normal_scores([-2, -1, 1, 2])).biases.abs().max() < 1e-3


def test_the_biases_follow_the_units_of_the_logits():
    logits, *known = normal_scores([-4, -1.5, 0.3, 3], size=200)
    plain, scaled = (level_groups(own, *known) for own in (logits, 50 * logits + 7))
    assert scaled.biases.tolist() == pytest.approx((50 * plain.biases).tolist(), rel=1e-3)
    assert scaled.error == pytest.approx(plain.error)


def test_one_stray_example_in_a_group_of_its_own_moves_nothing():
    logits, labels, groups = normal_scores([-2, -1, 1, 2])
    logits[0, 1], groups[0] = 0.5, 9
    assert abs(float(level_groups(logits, labels, groups).biases.diff())) < 0.1


def test_a_class_without_examples_keeps_its_bias():
    logits, labels, groups = normal_scores([-4, -1.5, 0.3, 3], size=200)
    wider = torch.cat([torch.full_like(logits[:, :1], -1e4), logits], dim=1)
    expected = [0, *level_groups(logits, labels, groups).biases.tolist()]
    assert level_groups(wider, labels + 1, groups).biases.tolist() == pytest.approx(expected)
