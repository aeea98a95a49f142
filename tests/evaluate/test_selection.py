import json
from pathlib import Path

import pytest

from shortcut_table import shortcut_table, write_table_sweep
from shortcutbench import read_trials
from shortcutbench.evaluate.selection import Standing, find_rule, rule_names, second_metric
from shortcutbench.records.folder import SweepFolder
from tables import metrics_of, model

TIED = "its validation worst_group_acc was the same at every evaluation, so mean_group_acc chose"


def with_a_hopeless_group():
    """One validation example of a place of its own, which every model gets wrong."""
    table = shortcut_table()
    table.loc[2, ["x", "cue", "label", "place"]] = 9, 1, 0, "air"
    return table


@pytest.mark.parametrize("name", rule_names())
def test_a_second_score_reads_no_more_labels_than_its_rule(name):
    rule = find_rule(name)
    second = second_metric(name, rule.needs_groups)
    assert second != name
    assert find_rule(second).needs_groups <= rule.needs_groups


def test_only_a_tie_is_parted_and_the_last_step_always_wins():
    rule, last = find_rule("worst_group_acc"), find_rule("last")
    assert Standing(0.3, 0.9).replaces(Standing(0.1 + 0.2, 0.8), rule)
    assert not Standing(0.3, 0.8).replaces(Standing(0.3, 0.8), rule)
    assert not Standing(0.2, 0.9).replaces(Standing(0.3, 0.8), rule)
    assert Standing(0.3, 0.1).replaces(Standing(0.3, 0.8), last)


def test_equal_accuracies_are_parted_by_the_loss():
    labels = model([]).argmax(1)
    timid, sure = (metrics_of(k * model([0]), labels, {}, {}) for k in (1, 2))
    rule = find_rule("acc")
    timid, sure = (
        Standing.of(rule, {f"val.{name}": own[name] for name in own}) for own in (timid, sure)
    )
    assert sure.replaces(timid, rule)


def test_a_group_that_stays_at_zero_does_not_choose_the_first_step_or_configuration(sweep, bench):
    rates = {"lr": {"choice": [1e-3, 3e-2]}}
    done = sweep(write_table_sweep(with_a_hopeless_group(), train=rates, search={"draws": 6}))
    assert TIED in done.err
    for record in SweepFolder.open(Path("runs/table")).records():
        history, kept = record.history(), record.result().selections["worst_group_acc"]
        assert {line["val.worst_group_acc"] for line in history} == {0}
        assert kept.step == max(history, key=lambda line: line["val.mean_group_acc"])["step"]
    trials = read_trials("runs/table").sort_values("val.mean_group_acc")
    assert trials["val.mean_group_acc"].is_unique
    for order in ([1e-3, 3e-2], [3e-2, 1e-3]):
        sweep("table.yaml", train__lr={"choice": order})
        assert f"lr={trials['train.lr'].iloc[-1]:g} (best of 2)" in bench("table", "runs/table").out


def test_only_the_stored_trials_whose_step_changes_are_trained_again(sweep):
    file = write_table_sweep(with_a_hopeless_group(), seeds=[0, 1])
    sweep(file)
    records = SweepFolder.open(Path("runs/table")).records()
    right = [record.result().selections["worst_group_acc"].step for record in records]
    for record, step in zip(records, [right[0], 20 if right[1] == 10 else 10], strict=True):
        stored = json.loads(record.result_file.read_text()) | {"format": 2}
        stored["selections"]["worst_group_acc"]["step"] = step
        record.result_file.write_text(json.dumps(stored))
        record.provenance().model_copy(update={"format": 2}).write(
            record.folder / "provenance.json"
        )
    done = sweep(file)
    assert "1 finished trials kept the first of some tied steps" in done.err
    assert [record.result().format for record in records] == [2, 3]
    assert [record.result().selections["worst_group_acc"].step for record in records] == right
    assert "0 of 2 trials to run" in sweep(file).err


def test_a_model_that_is_still_guessing_is_named_and_a_trained_one_is_not(sweep, sweep_file):
    text = "method: group_dro\nmodel: {backbone: mlp, image_size: 8, tuning: full}"
    file = sweep_file(f"{text}\ntrain: {{steps: 150, optimizer: sgd}}")
    assert "still guessing" in sweep(file).err
    assert "warning" not in sweep(file, train__lr=0.1).err
