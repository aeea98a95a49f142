import numpy as np
import pandas as pd
import pytest
import torch

from shortcut_features import shortcut_features
from shortcutbench import InfluenceSolver, run_sweep
from shortcutbench.testing.harness import started
from shortcutbench_methods.last_layer import gsr


@pytest.mark.parametrize(
    ("slopes", "expected"),
    [
        ([0.4, -0.4, 0, 0], [0.2, 0.3, 0.25, 0.25]),
        # Clipped to (0.6, -0.8, 0, 0), after which the first weight would be negative.
        ([60, -80, 0, 0], np.array([0.00025, 0.65, 0.25, 0.25]) / 1.15025),
    ],
)
def test_a_step_on_the_weights_by_hand(slopes, expected):
    found = gsr.stepped(torch.full((4,), 0.25), torch.tensor(slopes), rate=0.5)
    assert found.tolist() == pytest.approx(expected)


def test_groups_gain_weight_by_their_errors_and_the_rate_falls_on_time(trial, monkeypatch):
    rounds, rates, influences, stepped = [], [], InfluenceSolver.influences, gsr.stepped

    def spy(self, head, weights, features, labels, targets):
        rounds.append(((features @ head[:, :-1].T + head[:, -1]).argmax(1) != labels, targets))
        return influences(self, head, weights, features, labels, targets)

    monkeypatch.setattr(InfluenceSolver, "influences", spy)
    monkeypatch.setattr(gsr, "stepped", lambda *own: rates.append(own[2]) or stepped(*own))
    loop = started(trial({"name": "gsr", "rounds": 10, "temperature": 2, "weight_lr": 3}))
    list(loop.run())
    assert rates == pytest.approx([3] * 3 + [0.3] * 3 + [0.03] * 3 + [0.003])
    groups, shares = loop.trainer.validation.groups.numpy(), 1
    for is_wrong, targets in rounds:
        shares = shares * np.exp(np.bincount(groups, is_wrong) / np.bincount(groups) / 2)
        assert np.bincount(groups, targets) == pytest.approx(shares / shares.sum(), rel=1e-4)


def test_it_drops_the_shortcut_that_unmoved_weights_keep_at_any_scale_of_the_features():
    parts = shortcut_features(agreement=0.95), shortcut_features(agreement=0.5, seed=1)
    features, labels, contexts = (np.concatenate(own) for own in zip(*parts, strict=True))
    split = np.repeat(["train", "val", "test"], [1500, 500, 1000])
    frame = pd.DataFrame({"label": labels, "attribute": contexts, "split": split})

    def worst(scale, **settings):
        dataset = {"path": frame, "embedding": scale * features, "attribute": "attribute"}
        method = {"name": "gsr", "first_stage_budget": 0, "held_out": 0.5, "rounds": 30}
        sweep = {"dataset": {"name": "table", **dataset}, "method": method | settings}
        sweep |= {"model": {"backbone": "identity"}, "train": {"steps": 5}}
        return run_sweep(sweep, inline=True)["test.worst_group_acc"].iloc[-1]

    assert worst(1, weight_lr=1e-9) < 0.7
    assert worst(1) > 0.8
    assert worst(1e-3) == pytest.approx(worst(1), abs=0.02)
