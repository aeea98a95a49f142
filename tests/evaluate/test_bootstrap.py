import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shortcutbench.evaluate import bootstrap
from shortcutbench.evaluate.bootstrap import resample_metrics
from shortcutbench.evaluate.intervals import interval
from shortcutbench.evaluate.metrics import registered_metrics
from shortcutbench.evaluate.predictions import Groups, Predictions
from tables import metrics_of, predictions_of

SIMULATION = runpy.run_path(Path(__file__).parents[2] / "speed" / "interval_coverage.py")
simulate, WORLDS = SIMULATION["simulate"], list(SIMULATION["WORLDS"].values())
TRAIN_SIZES = {"a": 5, "b": 2, "c": 1}


@settings(max_examples=25)
@given(st.integers(0, 2**32), st.integers(2, 4))
def test_a_resample_has_the_metrics_of_its_examples_written_out(seed, classes):
    random = np.random.default_rng(seed)
    labels, groups = random.permutation(120) % classes, random.permutation(120) % 3
    logits = random.integers(3, size=(120, classes)).astype(np.float32)  # With ties.
    scored = random.random(120) < 0.8
    masks = {"a": groups < 2, "b": groups > 0, "c": random.random(120) < 0.5}  # They overlap.
    model = replace(
        predictions_of(logits, labels, masks, TRAIN_SIZES),
        partition=Groups.of_codes([*TRAIN_SIZES], groups),
    )
    found = resample_metrics([(model, scored)], [*registered_metrics().values()], 3)

    order = np.lexsort((labels, groups))
    _, sizes = np.unique(groups * classes + labels, return_counts=True)
    counts = np.concatenate([*bootstrap._counts(np.cumsum([0, *sizes]), 3)]).astype(int)
    assert (counts[0] == 1).all()
    for n, own in enumerate(counts):
        drawn = np.repeat(order, own)
        assert (groups[drawn] == groups[order]).all()
        drawn = drawn[scored[drawn]]
        members = {name: groups[drawn] == code for code, name in enumerate(TRAIN_SIZES)}
        weighted = metrics_of(logits[drawn], labels[drawn], members, TRAIN_SIZES)[
            "train_weighted_acc"
        ]
        members = {name: mask[drawn] for name, mask in masks.items()}
        expected = metrics_of(logits[drawn], labels[drawn], members, {})
        expected["train_weighted_acc"] = weighted
        assert {m: v[n, 0] for m, v in found.items()} == pytest.approx(
            {m: expected[m] for m in found}
        )


def test_models_with_other_groups_or_examples_get_the_values_that_they_get_alone():
    random, metrics = np.random.default_rng(0), [*registered_metrics().values()]
    labels, groups = random.integers(2, size=90), random.integers(3, size=90)
    everyone, models = labels >= 0, []
    for codes, scored in [(groups, everyone)] * 2 + [
        (groups[::-1], everyone),
        (groups, groups > 0),
    ]:
        masks = {name: codes == code for code, name in enumerate(TRAIN_SIZES)}
        logits = random.normal(size=(90, 2)) + 2 * np.eye(2)[labels]
        models.append((predictions_of(logits, labels, masks, TRAIN_SIZES), scored))
    together = resample_metrics(models, metrics, 5, groups)
    for n, model in enumerate(models):
        for name, values in resample_metrics([model], metrics, 5, groups).items():
            np.testing.assert_array_equal(together[name][:, n], values[:, 0], name)


def test_intervals_of_overlapping_groups_hold_the_truth_about_as_often_as_they_say():
    random, held = np.random.default_rng(0), []
    worst, labels = [registered_metrics()["worst_group_acc"]], np.ones(600, int)
    everyone = Groups.of_codes(["all"], 0 * labels)
    for _ in range(200):
        a, b = random.random((2, 600)) < 0.3
        right = random.random(600) < 0.9 - 0.25 * a - 0.1 * b
        groups = Groups.of_masks({"a": a, "b": b}, 600)
        model = Predictions(labels, right.astype(int), 2, None, groups, everyone)
        found = interval(resample_metrics([(model, labels > 0)], worst, 200)["worst_group_acc"])
        held.append(found.low <= 0.62 <= found.high)
    assert 0.91 <= np.mean(held) <= 0.99


def test_without_noise_from_examples_it_is_students_interval():
    found = interval(np.tile([60.0, 70.0, 80.0], (20_001, 1)))
    reach = 4.303 * 10 / 3**0.5
    assert (found.low, found.value, found.high) == pytest.approx(
        (70 - reach, 70, 70 + reach), abs=0.4
    )


def test_the_median_can_be_the_average_and_equal_seeds_have_no_spread():
    assert interval(np.tile([60.0, 61.0, 80.0], (101, 1)), average=np.median).value == 61
    same = interval(np.full((101, 3), 50.0), np.full((101, 2), 40.0))
    assert (same.low, same.value, same.high) == (10, 10, 10)


@pytest.mark.parametrize("world", WORLDS, ids=SIMULATION["WORLDS"])
def test_coverage_and_false_positives_are_near_nominal_with_five_seeds(world):
    held, alarms = simulate(world, seeds=5, runs=400, resamples=200)
    assert 0.91 <= held <= 0.99
    assert alarms <= 0.08
    assert alarms >= 0.02 or len({*world.accuracies}) == 1  # Tied groups make it cautious.


def test_the_correction_holds_ten_comparisons_near_nominal():
    _, alarms = simulate(WORLDS[1], seeds=5, runs=200, rivals=10, resamples=200)
    assert 0.01 <= alarms <= 0.1


def test_one_seed_falls_short_as_the_manual_says():
    held, alarms = simulate(WORLDS[1], seeds=1, runs=200, resamples=200)
    assert held < 0.8
    assert alarms > 0.2
