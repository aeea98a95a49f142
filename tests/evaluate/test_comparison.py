"""Paired differences of two models' accuracies."""

from dataclasses import replace

import numpy as np
import pytest

from shortcutbench.evaluate.comparison import MAX_LISTED, Change, Comparison
from shortcutbench.evaluate.metrics import registered_metrics
from shortcutbench.evaluate.paired import accuracy_differences
from shortcutbench.evaluate.predictions import Groups, Predictions


def model(wrong, size=400, groups=2):
    labels = np.arange(size) % 2
    sets = Groups.of_codes([f"g{n}" for n in range(groups)], np.arange(size) * groups // size)
    return Predictions(labels, labels ^ np.isin(np.arange(size), wrong), 2, None, sets, sets)


def difference(gained, lost, size, clusters=None):
    old, new = model(range(gained), size), model(range(size - lost, size), size)
    everyone = Groups.of_codes(["all"], np.zeros(size, int))
    return accuracy_differences(old.correct, new.correct, everyone, clusters)[0]


@pytest.mark.parametrize(("gained", "lost", "size"), [(86, 150, 1600), (3, 0, 20), (0, 0, 50)])
def test_the_ends_for_one_set_are_where_the_score_test_begins_to_reject(gained, lost, size):
    found = difference(gained, lost, size)
    assert found.value == pytest.approx((gained - lost) / size)
    for end in (found.low, found.high):
        # The likeliest shares with this difference, by search and not by formula.
        down = np.linspace(max(0, -end), (1 - end) / 2, 200_001)
        shares = np.maximum([down + end, down, 1 - 2 * down - end], 1e-300)
        best = down[([gained, lost, size - gained - lost] @ np.log(shares)).argmax()]
        z = abs(gained - lost - size * end) / (size * (2 * best + end * (1 - end))) ** 0.5
        assert z == pytest.approx(1.96, abs=0.01)


def test_ten_copies_of_each_example_narrow_the_interval_only_if_they_count_as_different():
    alone, copied = difference(10, 20, 100), difference(100, 200, 1000)
    together = difference(100, 200, 1000, np.arange(1000) // 10)
    assert copied.high < 0 < alone.high
    assert (together.low, together.high) == pytest.approx((alone.low, alone.high), abs=0.005)


def test_a_loss_that_would_be_clear_alone_is_not_among_forty_groups():
    def changed(size, groups):
        rows = np.arange(size).reshape(groups, -1)
        old = model([*rows[0, :5], *rows[1:, :10].ravel()], size, groups)
        return Comparison.of(old, model([*rows[0, 20:35], *rows[1:, 20:30].ravel()], size, groups))

    assert changed(100, 1).is_worse
    many = changed(4000, 40)
    assert many.groups[0].difference.value == pytest.approx(-0.1)
    assert not many.is_worse
    rows, note = many.listed()
    assert (len(rows), rows[1].name) == (1 + MAX_LISTED, "g0")
    assert note.startswith("Not listed: 10 ")


def test_a_gain_in_one_group_does_not_hide_a_loss_in_another():
    found = Comparison.of(model(range(60)), model(range(370, 400)))
    assert [change.name for change in found.gained] == ["all examples", "g0"]
    assert [(change.name, change.old, change.new) for change in found.paid] == [("g1", 1, 0.85)]
    assert replace(found, tolerance=0.05).is_worse
    assert not replace(found, tolerance=0.15).is_worse


def test_a_metrics_gain_must_be_larger_the_more_models_were_tried():
    metric = registered_metrics()["worst_group_acc"]
    old, new = model(range(60)), model(range(36, 72))  # 36 gained and 12 lost: z is 3.5.
    one, many = (Change.of_metric(metric, metric.name, old, new, tried) for tried in (1, 500))
    assert (one.old, one.new, one.is_gain, many.is_gain) == (0.7, 0.82, True, False)
    assert Change.of_metric(registered_metrics()["auroc"], "auroc", old, new) is None
