"""What every registered method must do."""

import pytest
import torch

from harness import DEVICES, last_weights, same_weights
from shortcutbench import registry

METHODS = [name for name in registry.names("methods") if not name.startswith("sample_")]
VARIANTS = [*METHODS, {"name": "cpt", "form": "epo"}, {"name": "group_dro", "form": "argmax"}]
every_method = pytest.mark.parametrize("method", VARIANTS, ids=str)


@every_method
def test_the_seed_alone_decides_the_weights(trial, method):
    first, again, other = (
        last_weights(trial(method, "visual_prompt", seeds=[s])) for s in (0, 0, 1)
    )
    assert same_weights(first, again)
    assert not same_weights(first, other)


@every_method
@pytest.mark.parametrize("device", DEVICES)
def test_absent_and_single_example_groups_keep_training_finite(trial, method, device):
    dataset = {"name": "sample_digits", "change": "tiny_group"}
    recipe = {"epochs": 1, "batch_size": 50, "sampler": "natural"}
    weights = last_weights(trial(method, dataset=dataset, train=recipe), device)
    assert all(tensor.isfinite().all() for tensor in weights.values())


@every_method
def test_training_reads_groups_exactly_when_the_record_says_so(trial, method):
    shuffled = trial(method, dataset={"name": "sample_digits", "change": "train_groups"})
    unchanged = same_weights(last_weights(trial(method)), last_weights(shuffled))
    assert unchanged != shuffled.trains_on_groups


@every_method
def test_micro_batches_leave_the_update_unchanged(trial, method):
    tuning = {"name": "visual_prompt", "dropout": 0}
    whole = last_weights(trial(method, tuning))
    torch.testing.assert_close(
        last_weights(trial(method, tuning, train__micro_batch_size=3)), whole
    )


def test_no_two_methods_give_the_same_model(trial):
    models = {str(last_weights(trial(method))["head.weight"].tolist()) for method in VARIANTS}
    assert len(models) == len(VARIANTS)
