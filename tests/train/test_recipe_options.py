from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

from shortcutbench import Method
from shortcutbench.testing.harness import last_weights, same_weights, started, train
from shortcutbench.train.packs.fitness import pack_key
from shortcutbench.train.updates.gradients import GroupGradientStrategies

RECIPE = {"batch_size": 16, "lr": 0.05, "optimizer": "sgd", "eval_every": 1}


class Doubled(Method):
    name = "doubled"

    def evaluated_weights(self, trainer):
        return {"head.weight": 2 * trainer.model.head.weight.detach()}


def test_averaging_evaluates_the_mean_of_the_last_steps_and_leaves_training_alone(trial):
    plain = [last_weights(trial(train=RECIPE | {"steps": steps})) for steps in (4, 5, 6)]
    averaged = trial(train=RECIPE | {"steps": 6, "weight_averaging": 0.5})
    found = last_weights(averaged)
    for name, tensor in found.items():
        torch.testing.assert_close(tensor, sum(own[name] for own in plain) / 3)
    resumed = train(averaged, killed_at=5).outcome.choices["last"].snapshot.weights
    assert same_weights(resumed, found)
    assert pack_key(averaged) is None


def test_a_method_is_evaluated_with_its_own_weights(trial):
    plain, found = last_weights(trial()), last_weights(replace(trial(), method=Doubled()))
    assert found["head.weight"].equal(2 * plain["head.weight"])
    assert found["head.bias"].equal(plain["head.bias"])


@pytest.mark.parametrize("tuning", ["full", "adalora"])
def test_linear_probing_trains_the_head_alone_at_first(trial, tuning):
    options = {"steps": 4, "linear_probing": 0.5, "linear_probing_lr": 0.5, "weight_decay": 0.1}
    planned = trial(tuning=tuning, train=RECIPE | options)
    assert [planned.recipe.learning_rate(step, 4) for step in range(4)] == [0.5, 0.5, 0.05, 0.05]
    loop = started(planned)
    first, changed = loop.model.trained_state(), []
    for _ in loop.run():
        state = loop.model.trained_state()
        changed.append({k.partition(".")[0] for k in state if not state[k].equal(first[k])})
    assert changed[:3] == [{"head"}, {"head"}, {"head", "encoder"}]


def test_a_margin_is_the_same_loss_as_logit_adjustment_by_group(trial):
    adjusted = trial({"name": "logit_adjustment", "by": "group", "eta": 0.5})
    with_margin = trial(train__group_margin=0.5)
    assert with_margin.trains_on_groups
    assert not trial().trains_on_groups
    torch.testing.assert_close(last_weights(with_margin), last_weights(adjusted))


def test_group_gradients_have_the_margin(trial):
    trainer = started(trial("cpt", train__group_margin=1)).trainer
    batch = trainer.draw(trainer.train, trainer.sample(0)[:16])
    losses = cross_entropy(trainer.forward(batch).logits, batch.labels, reduction="none")
    expected = torch.stack([losses[batch.groups == group].mean() for group in range(4)])
    torch.testing.assert_close(trainer.group_gradients(batch).losses, expected.detach())
    bare = cross_entropy(trainer.forward(batch.inputs).logits, batch.labels, reduction="none")
    assert (losses > bare).tolist() == [group in (1, 2) for group in batch.groups]


def test_a_first_stage_gets_no_margin(trial):
    (stage,) = trial("jtt", train__group_margin=0.5).earlier_runs.values()
    assert stage.key == next(iter(trial("jtt").earlier_runs.values())).key


def test_every_batch_draws_the_environments_evenly(trial):
    trainer = started(trial("vrex", train__sampler="every_environment")).trainer
    drawn = trainer.train.environments[trainer.sample(0)].reshape(-1, 16)
    assert np.unique(drawn.sum(1)).tolist() == [8]


def test_a_small_network_takes_its_group_gradients_in_one_pass(trial):
    def strategy(**backbone):
        planned = trial("cpt", "full", model__backbone={"name": "mlp", **backbone})
        return GroupGradientStrategies(planned.build_model(), None).cheapest().__name__

    assert strategy() == "one_pass_gradients"
    assert strategy(dropout=0.1) == strategy(widths=[2048]) == "split_gradients"
