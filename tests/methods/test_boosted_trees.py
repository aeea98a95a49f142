"""The stored trees are LightGBM's, and the engine treats them as any other head."""

import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.special import softmax
from torch.profiler import profile

import shortcutbench
from exports import card_logits
from shortcut_features import worst_group
from shortcut_table import shortcut_table, write_table_sweep
from shortcutbench_methods import BoostedTrees
from shortcutbench_methods.trees.forest import Forest, forest_arrays, rounded_down


def examples(classes, rows=400):
    """With counts, on which rows tie, and a column whose values are neighbours in float32."""
    random = np.random.default_rng(0)
    labels = random.integers(classes, size=rows)
    steps = np.where(random.random(rows) < 0.8, labels, 0)
    columns = [
        random.normal(labels, 2),
        random.poisson(1 + labels) - 2,
        1 + (1 + steps) * np.finfo(np.float32).eps,
    ]
    return np.stack(columns, axis=1).astype(np.float32), labels


def grown(features, labels, classes, strata=None, folds=None, **settings):
    folds = np.zeros_like(labels) if folds is None else folds
    strata = labels if strata is None else strata
    method = BoostedTrees(**{"max_rounds": 20} | settings)
    return method.grow(features, labels, classes, strata, folds)[0]


def stored(booster, biases=None):
    head = Forest(classes := max(2, booster.num_model_per_iteration()))
    head.hold(
        **forest_arrays(booster.dump_model(), np.zeros(classes) if biases is None else biases)
    )
    return head


def library_probabilities(booster, features):
    found = booster.predict(features)
    return found if found.ndim == 2 else np.stack([1 - found, found], axis=1)


@pytest.mark.parametrize(("classes", "depth"), [(2, 1), (2, 4), (5, 7)])
def test_the_head_gives_the_librarys_probabilities(classes, depth):
    features, labels = examples(classes)
    booster = grown(features, labels, classes, depth=depth, min_leaf=5)
    splits = booster.trees_to_dataframe().dropna(subset="threshold")
    assert splits.split_feature.nunique() > 1
    columns, edges = splits.split_feature.str[-1].astype(int), splits.threshold.to_numpy("float32")
    tried = [features]
    for values in (edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf), np.nan):
        tried.append(np.resize(features, (len(edges), 3)))
        tried[-1][np.arange(len(edges)), columns] = values
    inputs = np.concatenate(tried)
    found = stored(booster)(torch.from_numpy(inputs)).softmax(1)
    assert found.numpy() == pytest.approx(library_probabilities(booster, inputs), abs=1e-6)


def test_a_threshold_is_rounded_down_and_stays_finite():
    just_under_one = np.nextafter(np.float32(1), np.float32(0))
    found = rounded_down(np.array([1 - 1e-12, 1, 1 + 1e-12, 1e300]))
    assert found.tolist() == [just_under_one, 1, 1, np.finfo(np.float32).max]


@pytest.mark.parametrize(
    ("settings", "second"),
    [
        ({"weights": "none"}, 0.2),
        ({}, 1 / 3),
        ({"balance": 0.5}, 4 / (4 + 2 * 32**0.5)),
    ],
)
def test_trees_that_cannot_split_answer_with_the_weighted_shares(settings, second):
    groups = np.repeat([0, 1, 2], [32, 32, 16])
    booster = grown(np.ones((80, 1), np.float32), groups // 2, 2, groups, **settings)
    assert stored(booster)(torch.ones(1, 1)).softmax(1)[0, 1] == pytest.approx(second)


def test_held_out_training_rows_stop_trees_that_learn_only_noise():
    features, labels = examples(2)
    folds = np.arange(len(labels)) % 5
    noise = np.random.default_rng(1).permutation(labels)
    real, none = (grown(features, own, 2, None, folds, max_rounds=500) for own in (labels, noise))
    assert none.current_iteration() < 10 < real.current_iteration() < 200


@pytest.mark.parametrize("classes", [2, 3])
def test_levelling_helps_where_one_group_is_harder_than_the_others(classes):
    random = np.random.default_rng(0)
    groups = random.integers(2 * classes, size=20_000)
    features = random.normal(np.eye(classes)[groups // 2] * np.where(groups, 3, -0.5)[:, None])
    (features, new), (groups, truth) = np.split(features.astype("float32"), 2), np.split(groups, 2)
    data = features, groups // 2, classes, groups, np.arange(len(groups)) % 5
    booster, biases = BoostedTrees(level=True).grow(*data)
    answers = (stored(booster, own)(torch.from_numpy(new)).argmax(1) for own in (None, biases))
    plain, levelled = (worst_group(own, truth // 2, truth % 2) for own in answers)
    assert levelled > plain + 0.01
    for settings in ({}, {"weights": "none", "level": True}):
        assert not BoostedTrees(max_rounds=5, **settings).grow(*data)[1].any()


def test_many_rows_are_predicted_in_bounded_memory():
    head = stored(grown(*examples(2), 2, max_rounds=100))
    features = torch.randn(30_000, 3)
    with profile(profile_memory=True) as used:
        logits = head(features)
    # The nodes of all rows in all trees would take 24 MB.
    assert max(event.self_cpu_memory_usage for event in used.events()) < 3e6
    assert logits[-5:] == pytest.approx(head(features[-5:]), abs=1e-5)


def run(table=None, out="out", **blocks):
    sweep = write_table_sweep(table, **{"method": "boosted_trees"} | blocks)
    shortcutbench.run_sweep(sweep, out=out, inline=True)
    return shortcutbench.open_results(out)


def test_only_group_weights_read_training_groups_and_they_help_the_worst_group():
    weights = {"grid": ["none", "classes", "groups"]}
    results = run(shortcut_table(1200), method={"name": "boosted_trees", "weights": weights})
    frame = results.table().frame
    assert frame["Group labels"].tolist() == ["val", "val", "train, val"]
    none, _, groups = results.trials()["test.worst_group_acc"]
    assert groups > none + 0.2


def test_validation_rows_change_no_tree():
    table = shortcut_table()
    flipped = table.assign(label=table.label.where(table.split != "val", 1 - table.label))
    run(table, "first"), run(flipped, "second")
    (first,), (second,) = (Path(out).glob("trials/*/weights/*") for out in ("first", "second"))
    assert first.read_bytes() == second.read_bytes()


@pytest.fixture
def with_gaps():
    """A sweep on a table with missing cells, and the probabilities of its test rows."""
    table = shortcut_table()
    table.loc[table.index[table.label == 1][::3], "x"] = np.nan
    results = run(table)
    recorded = results.predictions(results.choose().key, "test")
    return table[table.split == "test"], recorded.filter(like="probability").to_numpy()


def test_a_bundle_predicts_without_the_library(with_gaps, monkeypatch):
    rows, recorded = with_gaps
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    model = shortcutbench.load(shortcutbench.export_model("out").folder)
    assert model.probabilities(rows) == pytest.approx(recorded, abs=1e-5)
    assert {*model.predict(rows[rows.x.isna()])} == {"1"}


@pytest.mark.slow
def test_the_trees_export_to_onnx(with_gaps):
    rows, recorded = with_gaps
    folder = shortcutbench.export_model("out", format="onnx").folder
    assert softmax(card_logits(folder, rows), axis=1) == pytest.approx(recorded, abs=1e-5)
