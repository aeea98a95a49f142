from types import SimpleNamespace

import numpy as np
import pytest
import torch

from shortcutbench.train.batches.examples import seeded_rng
from shortcutbench_methods import GERNE
from shortcutbench_methods.reweighting.gerne import example_shares

GROUPS = np.repeat(range(4), [900, 100, 2000, 8000])
LOSSES = torch.tensor([1.0, 2.0, 4.0, 8.0])


class Rows:
    """Stands for a batch and for the training set. Each group has its own fixed loss."""

    def __init__(self, groups):
        self.groups = torch.tensor(groups)
        self.labels = self.groups // 2

    def __len__(self):
        return len(self.groups)


def forward(batch):
    right = LOSSES[batch.groups].neg().exp()[:, None]
    is_label = torch.arange(2) == batch.labels[:, None]
    return SimpleNamespace(logits=right.where(is_label, 1 - right).log())


def set_up(method, groups=GROUPS):
    trainer = SimpleNamespace(train=Rows(groups), warnings=[], step=0, forward=forward)
    trainer.rng = lambda *purpose: seeded_rng(0, *purpose)
    trainer.draw = lambda _, rows, purpose: Rows(groups[rows])
    method.setup(trainer)
    return trainer


def test_the_less_biased_batch_moves_a_share_of_the_way_to_an_even_mix():
    trainer = set_up(method := GERNE(c=0.25))
    shares = np.bincount(GROUPS[method.plan(trainer, 0)]) / len(GROUPS)
    assert shares == pytest.approx(np.array([0.8, 0.2, 0.275, 0.725]) / 2, abs=0.012)


@pytest.mark.parametrize(
    ("beta", "mix"),
    [
        (-1, [0.9, 0.1, 0.2, 0.8]),
        (1, [0.5, 0.5, 0.5, 0.5]),
        (2, [0.3, 0.7, 0.65, 0.35]),
        (9, [0, 1, 0.875, 0.125]),  # The bound is at 3.5, where the first group's weight is 0.
    ],
)
def test_the_loss_is_that_of_the_extrapolated_mix(beta, mix):
    groups = GROUPS.repeat(20)
    trainer = set_up(method := GERNE(beta=beta), groups)
    loss = method.loss(trainer, Rows(groups[method.plan(trainer, 0)]))
    assert loss.item() == pytest.approx(LOSSES.numpy() @ mix / 2, abs=0.08)
    assert ["lowered to 3.5," in warning for warning in trainer.warnings] == [True] * (beta == 9)


def test_an_even_mix_is_over_the_groups_that_the_class_has():
    natural, even = example_shares(np.array([0, 0, 0, 2]), np.array([0, 0, 1, 1]))
    assert natural == pytest.approx([1 / 6, 1 / 6, 1 / 6, 1 / 2])
    assert even == pytest.approx([1 / 8, 1 / 8, 1 / 4, 1 / 2])


def test_it_warns_where_there_is_no_bias_to_move_away_from():
    (warning,) = set_up(GERNE(), np.array([0, 1, 2, 2, 2])).warnings
    assert "batches are alike" in warning
