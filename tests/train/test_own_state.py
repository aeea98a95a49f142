"""What a user's method keeps or adds outlasts a kill, a pack and the sharing of a run."""

from collections import Counter

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from shortcutbench import GroupLogits, Method, Variants
from shortcutbench.plugins import registry
from shortcutbench.testing.harness import Harness, train, train_together


class Counting(Method):
    name = "counting"

    _seen: Counter
    _names: np.ndarray

    def setup(self, trainer):
        self._seen, self._names = Counter(), np.array(["a", "b"])

    def step(self, trainer, batch):
        self._seen[trainer.step] += 1
        trainer.events["seen"] = self._seen.total()
        super().step(trainer, batch)


class Scale(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("factor", torch.ones(()))

    def forward(self, features):
        return features * self.factor


class Scaling(Method):
    name = "scaling"

    def adapt(self, model, data):
        model.neck = Scale()

    def variants(self):
        return Variants("factor", [1.0, -5.0])

    def use_variant(self, model, value):
        model.neck.factor.fill_(value)


class ByGroup(Method):
    name = "by_group"
    needs_groups = True

    def adapt(self, model, data):
        model.head = GroupLogits(model.width, 2, [36, 6, 6, 36])
        model.head.classes.copy_(torch.tensor([0, 0, 1, 1]))

    def loss(self, trainer, batch):
        logits = trainer.model.head.linear(trainer.forward(batch).features)
        return cross_entropy(logits, batch.groups)


@pytest.fixture
def planned():
    def make(method, tuning="head", **more):
        registry.add(method)
        sweep = {"dataset": {"name": "contract_toy", "holds": "vectors"}, "method": method.name}
        sweep["model"] = {"backbone": "mlp", "tuning": tuning}
        sweep["train"] = {"steps": 6, "lr": 0.05, "eval_every": 3}
        return harness.plan([sweep, more])

    with Harness() as harness:
        yield make


def test_a_counter_resumes_as_one_beside_an_array_of_texts(planned):
    outcome = train(planned(Counting), killed_at=4).outcome
    assert (outcome.resumed_from_step, outcome.events["seen"]) == (4, 6)


def test_variants_of_a_neck_do_not_share_its_features(planned):
    trials = planned(Scaling).with_its_variants()
    together, alone = (
        [run.outcome.choices["last"].snapshot.metrics["test.acc"] for run in runs]
        for runs in (train_together(trials), map(train, trials))
    )
    assert together == alone
    assert len({*alone}) == 2


def test_a_pack_stores_the_evidence_of_each_kept_step(planned):
    recipe = {"steps": 30, "eval_every": 1, "lr": 0.3}
    trials = [planned(ByGroup, "full", seeds=[seed], train=recipe) for seed in (0, 1)]
    for packed, trial in zip(train_together(trials), trials, strict=True):
        first, alone = packed.outcome.snapshots[0], train(trial).outcome.snapshots[0]
        assert first.step == alone.step < 30
        assert first.evidence["test"] == pytest.approx(alone.evidence["test"], abs=1e-3)
