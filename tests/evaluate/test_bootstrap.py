import runpy
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from shortcutbench.evaluate.bootstrap import Strata, intervals_of, resample_metrics
from shortcutbench.evaluate.intervals import Sample, interval, interval_of_sum
from shortcutbench.evaluate.metrics import registered_metrics
from shortcutbench.evaluate.predictions import Groups, Predictions
from tables import metrics_of, predictions_of

SIMULATION = runpy.run_path(str(Path(__file__).parents[2] / "speed" / "interval_coverage.py"))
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
        partition=replace(Groups.of_codes([*TRAIN_SIZES], groups), by_attribute=[[0, 1], [2]]),
    )

    strata = Strata.of(labels, groups)
    assume(strata.sizes.min() > 1)
    # Whole weights can be written out as examples.
    weights = np.concatenate([*strata.weights(3)], axis=1)
    for codes in (labels, groups):
        assert all(
            np.bincount(codes, own) == pytest.approx(np.bincount(codes)) for own in weights.T
        )
    counts = np.column_stack([weights[:, 0], random.integers(1, 4, (120, 3))])
    with patch.object(Strata, "weights", lambda *_: [counts]):
        found = resample_metrics([(model, scored)], [*registered_metrics().values()], 3)
    found = {name: np.vstack([own.scores, own.resampled]) for name, own in found.items()}
    for n, own in enumerate(counts.T.astype(int)):
        drawn = np.repeat(np.arange(120), own)
        drawn = drawn[scored[drawn]]
        members = {name: groups[drawn] == code for code, name in enumerate(TRAIN_SIZES)}
        weighted = metrics_of(logits[drawn], labels[drawn], members, TRAIN_SIZES)[
            "train_weighted_acc"
        ]
        members = {name: mask[drawn] for name, mask in masks.items()}
        expected = metrics_of(logits[drawn], labels[drawn], members, {})
        expected["train_weighted_acc"] = weighted
        expected["worst_group_auroc"] = min(
            metrics_of(logits[rows], labels[rows], {"a": rows >= 0}, {})["auroc"]
            for rows in (drawn[groups[drawn] < 2], drawn[groups[drawn] == 2])
        )
        assert {m: v[n, 0] for m, v in found.items()} == pytest.approx(
            {m: np.nan if expected[m] is None else expected[m] for m in found}, nan_ok=True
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
            for part, alone in vars(values).items():
                np.testing.assert_array_equal(vars(together[name][n : n + 1])[part], alone, name)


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


def steady(*scores):
    """Seeds whose scores no choice of examples moves."""
    return Sample(np.array(scores), np.tile(scores, (100, 1)), np.zeros((2, len(scores))))


def test_without_noise_from_examples_it_is_students_interval():
    found, reach = interval(steady(60.0, 70.0, 80.0)), 4.303 * 10 / 3**0.5
    assert (found.low, found.value, found.high) == pytest.approx(
        (70 - reach, 70, 70 + reach), abs=0.8
    )


def test_the_median_can_be_the_average_and_equal_seeds_have_no_spread():
    assert interval_of_sum([steady(60.0, 61.0, 80.0)], np.median).value == 61
    same = interval(steady(50.0, 50.0, 50.0), steady(40.0, 40.0))
    assert (same.low, same.value, same.high) == (10, 10, 10)


def samples_of(metric, groups, *rights, classes=2):
    """Of models that get those examples right."""
    labels = np.arange(len(groups)) % classes
    masks = {str(code): groups == code for code in np.unique(groups)}
    logits = (4 * np.eye(classes)[np.where(right, labels, labels - 1)] for right in rights)
    models = [(predictions_of(own, labels, masks, {}), labels >= 0) for own in logits]
    found = resample_metrics(models, [registered_metrics()[metric]])[metric]
    return [found[n : n + 1] for n in range(len(rights))]


@pytest.mark.parametrize("metric", ["acc", "worst_group_acc", "mean_group_acc"])
def test_twelve_of_twelve_and_none_of_twelve_get_clopper_and_pearsons_interval(metric):
    every, none = samples_of(metric, np.zeros(12, int), np.ones(12, bool), np.zeros(12, bool))
    assert (interval(every).low, interval(every).high) == pytest.approx((0.7354, 1), abs=1e-4)
    assert (interval(none).low, interval(none).high) == pytest.approx((0, 0.2646), abs=1e-4)
    assert interval(every, every).low == pytest.approx(-0.2646, abs=1e-4)
    assert interval(every, none).low > 0


@pytest.mark.parametrize("metric", ["worst_class_acc", "macro_f1", "mcc", "auroc"])
def test_no_metric_is_certain_after_twelve_right_answers(metric):
    (every,) = samples_of(metric, np.zeros(12, int), np.ones(12, bool))
    assert 0.4 < interval(every).low < 0.8


@pytest.mark.parametrize("classes", [2, 100, 200])
def test_two_hundred_examples_give_seven_points_in_however_many_groups(classes):
    right = np.random.default_rng(0).permutation(200) < 100
    better = right | (np.cumsum(~right) <= 3)
    for size in (1, 4, 200):
        own, other = samples_of("acc", np.arange(200) // size, right, better, classes=classes)
        found = interval(own)
        assert (found.low, found.high) == pytest.approx((0.43, 0.57), abs=0.012)
        assert interval(other, own).low < 0


@pytest.mark.parametrize("name", SIMULATION["SMALL_WORLDS"])
def test_small_groups_and_extreme_scores_are_covered(name):
    held, alarms = simulate(SIMULATION["SMALL_WORLDS"][name], seeds=1, runs=200, resamples=200)
    assert held >= 0.91
    assert alarms <= 0.09


def test_two_seeds_are_enough_for_an_interval_to_hold():
    held, alarms = simulate(WORLDS[1], seeds=2, runs=200, resamples=200)
    assert held >= 0.94
    assert alarms <= 0.06


@pytest.mark.parametrize("world", WORLDS, ids=SIMULATION["WORLDS"])
def test_coverage_and_false_positives_are_near_nominal_with_five_seeds(world):
    held, alarms = simulate(world, seeds=5, runs=400, resamples=200)
    assert 0.91 <= held <= 0.99
    assert alarms <= 0.08
    assert alarms >= 0.02 or not world.seed_spread  # Seeds that hardly differ make it cautious.


def test_the_correction_holds_ten_comparisons_near_nominal():
    _, alarms = simulate(WORLDS[1], seeds=5, runs=200, rivals=10, resamples=200)
    assert 0.01 <= alarms <= 0.1


def test_one_seed_says_nothing_of_other_seeds():
    held, alarms = simulate(WORLDS[1], seeds=1, runs=200, resamples=200)
    assert held < 0.8
    assert alarms > 0.2


def test_ten_photos_for_each_patient_are_covered_only_if_they_are_kept_together():
    world = replace(SIMULATION["TEN_PHOTOS"], sizes=(200,) * 4)
    held, alarms = simulate(world, seeds=1, runs=200, resamples=200)
    assert held >= 0.93
    assert alarms <= 0.07
    assert simulate(replace(world, kept_together=False), seeds=1, runs=100, resamples=200)[0] < 0.8


@pytest.mark.parametrize("size", [2, 60])  # Two make a stratum each, and borrow their answers.
def test_ten_copies_of_each_example_give_the_intervals_of_one(size):
    labels, logits = np.arange(size) % 2, np.random.default_rng(0).normal(size=(size, 2))
    model = predictions_of(logits, labels, {"a": labels == 0, "b": labels == 1}, {})
    rows = np.tile(np.arange(size), 10)
    metrics = [registered_metrics()[name] for name in ("acc", "worst_group_acc", "auroc")]
    alone = intervals_of(model, metrics)
    together = intervals_of(replace(model.take(rows), clusters=7 * rows), metrics)
    assert len(alone) == 3
    for name, expected in alone.items():
        assert vars(together[name]) == pytest.approx(vars(expected))
