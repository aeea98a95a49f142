from types import SimpleNamespace

import pytest
import torch

from shortcutbench import Batch
from shortcutbench_methods.reweighting.group_dro import GroupDRO


def run(method, losses, groups, sizes, steps=1):
    """The weights and loss of the last step, on examples that have the given cross-entropies."""
    right = torch.tensor(losses).neg().exp()
    output = SimpleNamespace(logits=torch.stack([right, 1 - right], dim=1).log())
    logged = []
    trainer = SimpleNamespace(
        train=SimpleNamespace(groups=torch.repeat_interleave(torch.tensor(sizes))),
        forward=lambda batch: output,
        log_weights=logged.append,
    )
    batch = Batch(None, None, torch.zeros(len(losses), dtype=torch.long), torch.tensor(groups))
    method.setup(trainer)
    loss = [method.loss(trainer, batch) for _ in range(steps)][-1]
    return logged[-1].tolist(), loss.item()


def close(weights, loss):
    return pytest.approx(weights, abs=1e-4), pytest.approx(loss, abs=1e-4)


def test_weights_are_normalised_once():
    assert run(GroupDRO(eta=1), [1.0, 2.0], [0, 1], [5, 5]) == close([0.2689, 0.7311], 1.7311)


def test_an_absent_group_has_no_loss_and_keeps_its_place():
    found = run(GroupDRO(eta=1), [0.5, 1.0, 1.5, 2.0], [0, 0, 0, 1], [5, 5, 5])
    assert found == close([0.2447, 0.6652, 0.0900], 1.5752)


def test_weights_carry_over_between_steps():
    found = run(GroupDRO(eta=0.5), [1.0, 2.0], [0, 1], [5, 5], steps=2)
    assert found == close([0.2689, 0.7311], 1.7311)


def test_without_a_step_size_it_averages_the_groups():
    assert run(GroupDRO(eta=0), [1.0, 1.0, 4.0], [0, 0, 1], [5, 5]) == close([0.5, 0.5], 2.5)


def test_the_adjustment_favours_small_groups():
    found = run(GroupDRO(eta=1, adjustment=2.5), [1.0, 1.0], [0, 1], [100, 4])
    assert found == close([0.2689, 0.7311], 1)


@pytest.mark.parametrize("method", [GroupDRO(form="argmax"), GroupDRO(eta=1e4)])
def test_the_argmax_form_is_the_limit_of_a_large_step(method):
    assert run(method, [1.0, 3.0, 2.0], [0, 1, 2], [5, 5, 5]) == close([0, 1, 0], 3)


def test_argmax_takes_the_first_of_equals():
    assert run(GroupDRO(form="argmax"), [2.0, 2.0], [1, 2], [5, 5, 5]) == close([0, 1, 0], 2)
