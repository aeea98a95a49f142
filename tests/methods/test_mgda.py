import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from shortcutbench_methods.multi_objective.mgda import min_norm_weights


def test_worked_value():
    assert min_norm_weights(torch.diag(torch.tensor([1.0, 4]))).tolist() == pytest.approx(
        [0.8, 0.2]
    )


def test_zero_gradients_give_weights_on_the_simplex():
    assert min_norm_weights(torch.zeros(3, 3)).sum().item() == pytest.approx(1)


@given(st.integers(0, 2**32 - 1), st.integers(1, 9), st.integers(1, 9), st.integers(-12, 6))
def test_no_group_gains_less_than_the_squared_length_of_the_step(seed, groups, rank, exponent):
    gradients = torch.tensor(np.random.default_rng(seed).normal(size=(groups, rank)))
    weights = min_norm_weights(gradients @ gradients.T * 10.0**exponent)
    step = weights @ gradients
    assert weights.min() >= 0
    assert weights.sum().item() == pytest.approx(1)
    assert (gradients @ step >= step @ step - 1e-7).all()
