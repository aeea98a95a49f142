from copy import deepcopy

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

from shortcutbench import InputError
from shortcutbench.testing.harness import last_weights, same_weights, started, train

PROMPTS = {"name": "visual_prompt", "length": 2, "dropout": 0}
RECIPE = {"steps": 6, "batch_size": 16, "optimizer": "sgd", "lr": 0.1, "weight_decay": 0}


def test_the_model_climbs_the_loss_that_the_adversary_descends_with_its_own_adam(trial):
    method = {"name": "dann", "adversarial_weight": 3, "adversary_lr": 0.01}
    loop = started(trial(method, PROMPTS, train=RECIPE))
    trainer, adversary = loop.trainer, loop.method._adversary
    batch, parameters = trainer.train.batch(np.arange(16)), [*trainer.model.trainable.values()]
    output, before = trainer.model(batch.inputs), deepcopy(adversary)
    guessed = cross_entropy(before(output.features), batch.attributes)
    own = torch.autograd.grad(guessed, [*before.parameters()], retain_graph=True)
    slopes = torch.autograd.grad(
        cross_entropy(output.logits, batch.labels) - 3 * guessed, parameters
    )
    expected = [part - 0.1 * slope for part, slope in zip(parameters, slopes, strict=True)]

    loop.method.step(trainer, batch)
    torch.testing.assert_close(parameters, expected)
    for now, then, slope in zip(adversary.parameters(), before.parameters(), own, strict=True):
        # Adam's first step has the size of its rate.
        assert (now - then).allclose(-0.01 * slope / (slope.abs() + 1e-8), atol=1e-4)
        assert now.grad is None


def test_a_killed_trial_gets_its_adversary_and_that_ones_moments_back(trial):
    planned = trial({"name": "dann", "adversary_lr": 0.01}, PROMPTS, train=RECIPE)
    resumed = train(planned, killed_at=3).outcome
    assert resumed.resumed_from_step == 3
    assert same_weights(resumed.choices["last"].snapshot.weights, last_weights(planned))


def test_it_is_refused_where_no_features_train(trial):
    with pytest.raises(InputError, match="dann shapes the features"):
        trial("dann", "head")
