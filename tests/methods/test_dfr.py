from dataclasses import replace

import numpy as np
import pytest
import torch

from shortcutbench import InputError
from shortcutbench.testing.harness import last_weights, same_weights, train
from shortcutbench_datasets.colored_digits import ColoredDigits
from shortcutbench_methods.last_layer import dfr
from shortcutbench_methods.last_layer.dfr import DFR, Pool


def shortcut_pool(classes=2, agreeing=300, others=30):
    """Column 0 is an attribute that mostly equals the label; the next ones are weak evidence."""
    pairs = [(y, a) for y in range(classes) for a in range(classes)]
    sizes = [agreeing if y == a else others for y, a in pairs]
    labels, attributes = np.repeat(pairs, sizes, axis=0).T
    rng = np.random.default_rng(0)
    evidence = np.eye(classes)[labels] + rng.normal(0, 0.3, (len(labels), classes))
    features = np.column_stack([attributes, evidence, rng.normal(size=(len(labels), 20))])
    centred = torch.tensor(features - features.mean(0)).float()
    return Pool(centred, torch.tensor(labels), labels * classes + attributes, classes)


def test_each_fit_sees_distinct_examples_of_its_part_in_equal_groups(monkeypatch):
    seen = []

    def solve(features, labels, classes, weights, penalties, l1):
        seen.extend(features[own == 1, 0].long().numpy() for own in weights)

    monkeypatch.setattr(dfr, "solve_linear", solve)
    groups = np.repeat(range(4), [9, 8, 3, 3])
    pool = Pool(torch.arange(23.0)[:, None], torch.tensor(groups // 2), groups, 2)
    dfr.fit_balanced(pool, [np.arange(23), np.arange(1, 23, 2)], [1], np.random.default_rng(0))
    assert [np.bincount(groups[rows]).tolist() for rows in seen] == [[3] * 4, [1] * 4]
    assert (seen[1] % 2).all()


@pytest.mark.parametrize("classes", [2, 3])
def test_the_head_is_sparse_and_ignores_the_shortcut(classes):
    pool = shortcut_pool(classes)
    every = [np.arange(len(pool.groups))]
    head = dfr.fit_balanced(pool, every, [0.1], np.random.default_rng(0))[0, 0]
    right = ((pool.features @ head[:, :-1].T + head[:, -1]).argmax(1) == pool.labels).numpy()
    assert min(right[pool.groups == group].mean() for group in range(classes**2)) > 0.85
    assert not head[:, 0].any()


@pytest.mark.parametrize("candidates", [(1e-4, 1.0), (1.0, 1e-4)])
def test_tuning_rejects_a_strength_that_erases_the_head(candidates):
    assert dfr.best_inverse_strength(shortcut_pool(), candidates, np.random.default_rng(0)) == 1


def test_tuning_scores_examples_that_the_fit_did_not_see(monkeypatch):
    def fit(pool, parts, cs, rng):
        """With C = 1, recall the part by heart. With 2, know three examples in every group."""
        heads = torch.zeros(2, 2, 2, 17)
        for own, rows in zip(heads, parts, strict=True):
            own[0, 1, :-1] = pool.features[rows].sum(0) * (2 * pool.labels - 1)
            own[1, 1, :-1] = (torch.arange(16) % 4 > 0) * (2 * pool.labels - 1)
        return heads

    monkeypatch.setattr(dfr, "fit_balanced", fit)
    groups = np.arange(16) // 4
    pool = Pool(torch.eye(16), torch.tensor(groups // 2), groups, 2)
    assert dfr.best_inverse_strength(pool, (1, 2), np.random.default_rng(0)) == 2


def test_only_the_head_differs_from_erm_even_with_batch_norm(trial):
    erm = last_weights(trial("erm", "full", "hf_resnet"))
    refitted = last_weights(trial({"name": "dfr", "refits": 2}, "full", "hf_resnet"))
    assert any("running_mean" in name for name in erm)
    changed = {name for name in erm if not erm[name].equal(refitted[name])}
    assert changed == {"head.weight", "head.bias"}


def test_on_frozen_features_the_erm_stage_can_be_skipped(trial):
    method = {"name": "dfr", "refits": 2}
    skipping = trial(method | {"first_stage_budget": 0})
    assert not skipping.earlier_runs
    outcome, _ = train(skipping)
    snapshot = outcome.choices["last"].snapshot
    assert outcome.steps == 0
    assert snapshot.metrics["val.worst_group_acc"] > 0.3
    torch.testing.assert_close(snapshot.weights, last_weights(trial(method)))


def test_a_linear_head_takes_the_place_of_clips_texts(trial):
    erm = last_weights(trial("erm", "projection", "clip_vit"))
    refitted = last_weights(trial({"name": "dfr", "refits": 2}, "projection", "clip_vit"))
    neck = {name: tensor for name, tensor in erm.items() if name.startswith("neck.")}
    assert refitted.pop("head.weight").any()
    del refitted["head.bias"]
    assert same_weights(refitted, neck)


@pytest.mark.parametrize("size", [0, 3])
def test_a_group_that_validation_cannot_supply_is_named(size):
    card = ColoredDigits().load().card
    sizes = {**card.group_sizes, "val": {**card.group_sizes["val"], "high_red": size}}
    with pytest.raises(InputError, match=f"high_red has {size}"):
        DFR().resolve(replace(card, group_sizes=sizes))
