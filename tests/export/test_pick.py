"""`bench pick`, on made-up results whose answers are worked by hand."""

import json
from pathlib import Path

import pytest

from invented import GROUPS, row, write_sweep
from shortcut_table import write_table_sweep
from shortcutbench import read_trials
from shortcutbench.evaluate.selection import metric_of
from shortcutbench.records.folder import SweepFolder
from tables import cells

TRAIN_SHARES = [0.45, 0.05, 0.05, 0.45]
VAL_SHARES = [0.4, 0.4, 0.1, 0.1]
# Validation accuracy by group, at step 300 and at step 400, which is the last.
ACCURACIES = {  # Train-weighted:
    "erm": ([0.99, 0.40, 0.30, 0.99], [1.00, 0.20, 0.10, 1.00]),  # .926, .915
    1: ([0.82, 0.80, 0.84, 0.82], [0.80, 0.78, 0.70, 0.80]),  # .820, .794
    2: ([0.90, 0.70, 0.80, 0.90], [0.92, 0.60, 0.84, 0.92]),  # .885, .900
    4: ([0.94, 0.90, 0.50, 0.94], [0.95, 0.40, 0.40, 0.95]),  # .916, .895
}
NAMES = {"erm": "erm, seed 0"} | {c: f"cpt, c=[{c}, 1, 1, {c}], seed 0" for c in (1, 2, 4)}


def metrics(split, accuracies):
    def weighted(shares):
        return sum(share * value for share, value in zip(shares, accuracies, strict=True))

    named = {f"group_acc.{group}": value for group, value in zip(GROUPS, accuracies, strict=True)}
    named |= {"worst_group_acc": min(accuracies), "mean_group_acc": sum(accuracies) / 4}
    named |= {"train_weighted_acc": weighted(TRAIN_SHARES), "acc": weighted(VAL_SHARES)}
    return {f"{split}.{name}": value for name, value in named.items()}


def rewrite(record, *by_step):
    result = record.result()
    for (rule, selection), changes in zip(result.selections.items(), by_step, strict=True):
        selection.metrics |= changes
        selection.score = selection.metrics[f"val.{metric_of(rule)}"]
    record.end(result)


@pytest.fixture(autouse=True)
def records(tmp_path):
    methods = [c if c == "erm" else {"name": "cpt", "c": [c, 1, 1, c]} for c in ACCURACIES]
    folder = write_sweep(tmp_path / "out", [row(method, seeds=[0]) for method in methods])
    records = dict(zip(ACCURACIES, SweepFolder.open(folder).records(), strict=True))
    for name, record in records.items():
        rewrite(record, *(metrics("val", accuracies) for accuracies in ACCURACIES[name]))
    return records


@pytest.mark.parametrize(
    ("flags", "trial", "step", "worst", "average"),
    [
        ([], 1, 300, 0.80, 0.82),
        (["--min-average=0.85"], 2, 300, 0.70, 0.885),
        (["--min-average=0.885"], 2, 300, 0.70, 0.885),
        (["--min-average=0.9"], 2, 400, 0.60, 0.90),
        (["--min-average=0.91"], 4, 300, 0.50, 0.916),
        (["--min-average=0.92"], "erm", 300, 0.30, 0.926),
        (["--min-average=0.85", "--average=acc"], 4, 300, 0.50, 0.88),
        (["--min-average=0.825", "--average=mean_group_acc"], 2, 300, 0.70, 0.825),
        (["--select=last"], 1, 400, 0.70, 0.794),
        (["--rows=erm"], "erm", 300, 0.30, 0.926),
        (["--rows=erm", "--rows=c=[4,1,1,4.0]"], 4, 300, 0.50, 0.916),
        (["--rows", NAMES[2]], 2, 300, 0.70, 0.885),
        # .75 * .94 + .25 * .90. The dogs do not count in the average, but still give the worst.
        (["--min-average=0.9", "--mix=cat_indoors=3,cat_outdoors=1"], 4, 300, 0.50, 0.93),
        (["--min-average=0.9", "--mix=cat_outdoors=25%, cat_indoors=75%"], 4, 300, 0.50, 0.93),
        (["--min-average=0.9", "--mix=[0.75, 0.25, 0, 0]"], 4, 300, 0.50, 0.93),
        (["--min-average=0.86", "--mix=dog_indoors=1", "--mix=dog_outdoors=1"], 2, 400, 0.6, 0.88),
    ],
)
def test_the_pick_is_the_best_worst_group_with_enough_on_average(
    bench, records, flags, trial, step, worst, average
):
    found = bench("pick", "out", "--json", *flags).json()
    assert (found["key"], found["trial"]) == (records[trial].info.key, NAMES[trial])
    assert (found["step"], found["worst_group_acc"]) == (step, worst)
    assert found["average"] == pytest.approx(average)


def test_the_list_has_the_models_that_no_other_beats(bench):
    done = bench("pick", "out", "--min-average=0.9")
    assert cells(done.out, "Pick", "Step", "worst_group_acc", "train_weighted_acc") == [
        ("", "300", "0.8000", "0.8200"),
        ("", "300", "0.7000", "0.8850"),
        ("yes", "400", "0.6000", "0.9000"),
        ("", "300", "0.5000", "0.9160"),
        ("", "300", "0.3000", "0.9260"),
    ]


@pytest.mark.parametrize("flags", [[], ["--min-average=0.9"], ["--mix=1,2,3,4"]])
def test_no_test_figure_changes_the_answer_or_appears_in_it(bench, records, flags):
    answers = set()
    for favourite in records:
        for name, record in records.items():
            rewrite(record, *[metrics("test", [float(name == favourite)] * 4)] * 2)
        answers.add(json.dumps(bench("pick", "out", "--json", *flags).json()))
    assert len(answers) == 1


def test_a_tie_on_the_worst_group_goes_to_the_higher_group_mean(bench, records):
    rewrite(records[4], metrics("val", [0.9, 0.8, 0.8, 0.9]), {})
    found = bench("pick", "out", "--json").json()
    assert (found["trial"], found["step"]) == (NAMES[4], 300)


def with_seeds(**worst):
    """Each method's worst group on validation, for each of its seeds."""
    folder = write_sweep(Path("seeds"), [row(name, seeds=range(3)) for name in worst])
    scores = [score for own in worst.values() for score in own]
    for record, score in zip(SweepFolder.open(folder).records(), scores, strict=True):
        rewrite(record, *[metrics("val", [0.95, score, 0.9, 0.9])] * 2)
    return folder


def test_the_row_is_chosen_over_its_seeds_before_a_seed_is(bench):
    folder = with_seeds(lucky=[0.5, 0.9, 0.55], steady=[0.7, 0.8, 0.75])
    found = bench("pick", folder, "--json").json()
    assert (found["trial"], found["worst_group_acc"]) == ("steady, seed 1", 0.8)
    assert (found["seeds"], found["mean_score"]) == (3, pytest.approx(0.75))
    assert bench("pick", folder, "--json", "--rows=seed=1").json()["trial"] == "lucky, seed 1"


def test_a_row_that_lost_a_seed_comes_last(bench):
    folder = with_seeds(lucky=[0.9, 0.9, 0.9], steady=[0.7, 0.8, 0.75])
    SweepFolder.open(folder).records()[0].end_badly("diverged", "", "")
    assert bench("pick", folder, "--json").json()["trial"] == "steady, seed 1"


def test_a_configuration_with_fewer_seeds_than_its_row_comes_last(bench):
    searched = [row("cpt", seeds=range(3)), row("cpt", seeds=[0], train={"lr": 1})]
    folder = write_sweep(Path("seeds"), [searched, row("erm", seeds=range(3))])
    accuracies = [[0.8] * 4] * 3 + [[0.95, 0.7, 0.7, 0.95]] + [[0.95, 0.6, 0.6, 0.95]] * 3
    for record, own in zip(SweepFolder.open(folder).records(), accuracies, strict=True):
        rewrite(record, *[metrics("val", own)] * 2)
    assert bench("pick", folder, "--json", "--min-average=0.9").json()["trial"].startswith("erm")


def test_any_metric_can_rank_in_its_own_direction(bench, records):
    for loss, record in zip([0.5, 0.4, 0.1, 0.3], records.values(), strict=True):
        rewrite(record, {"val.loss": loss}, {"val.loss": 0.6})
    picks = (bench("pick", "out", "--json", "--by", by).json() for by in ("acc", "loss"))
    assert [(own["trial"], own["by"]) for own in picks] == [(NAMES[4], "acc"), (NAMES[2], "loss")]
    assert "Did you mean 'loss'?" in bench("pick", "out", "--by=los").refusal()


def test_one_trial_can_be_named_by_its_key(bench, records):
    assert (
        bench("pick", "out", "--json", "--trial", records[4].info.key).json()["trial"] == NAMES[4]
    )


def test_a_damaged_record_is_named_and_left_out(bench, records):
    (records[1].folder / "result.json").write_text("{")
    done = bench("pick", "out", "--json")
    assert done.json()["trial"] == NAMES[2]
    assert f"{records[1].info.key}/result.json is damaged" in done.err
    assert "1 of 4 trials did not finish" in done.err


def test_a_group_without_validation_examples_is_not_counted_as_zero(bench, records):
    missing = {"val.group_acc.dog_indoors": None, "val.train_weighted_acc": None}
    for record in records.values():
        rewrite(record, missing, missing)
    assert bench("pick", "out", "--json").json()["average_metric"] == "acc"
    assert "is undefined" in bench("pick", "out", "--average=train_weighted_acc").refusal()
    assert "no validation example is in dog_in" in bench("pick", "out", "--mix=1,1,1,1").refusal()


def test_trials_on_different_data_are_not_compared(bench):
    write_sweep(Path("other"), [row()], dataset="birds")
    assert "validated on different data" in bench("pick", "out", "other").refusal()
    assert bench("pick", "out", "other", "--rows=pets", "--json").json()["worst_group_acc"] == 0.8


def test_a_sweep_with_no_finished_trial_is_refused(bench):
    write_sweep(Path("other"), [row(fates={0: "diverged", 1: "pending"})])
    assert "no trial in other has finished" in bench("pick", "other").refusal()


def test_records_without_weights_can_be_picked_from_but_not_exported(bench):
    assert "has no weights, as in any copy" in bench("export", "out").refusal()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--min-average=0.93"], "The most is 0.9260 (erm, seed 0, step 300"),
        (["--min-average=90"], "Give a fraction"),
        (["--min-average=nan"], "Give a fraction"),
        (["--mix=cat_indors=1"], "Did you mean 'cat_indoors'?"),
        (["--mix=cat_indoors=1,cat_indoors=2"], "gives cat_indoors twice"),
        (["--mix=cat_indoors=0,5,dog_indoors=0,5"], "Write GROUP=SHARE"),
        (["--mix=1,2"], "a number for each of: cat_indoors, cat_outdoors"),
        (["--mix=1,-1,1,1"], "0 or more"),
        (["--mix=0,0,0,0"], "adds up to 0"),
        (["--mix=1,1,1,1", "--average=acc"], "Remove one"),
        (["--rows=jtt"], "no finished trial matches 'jtt'"),
        (["--trial=abc"], "no finished trial has the key 'abc'"),
        (["--select=lst"], "Did you mean 'last'?"),
    ],
)
def test_bad_input_is_explained(bench, flags, message):
    assert message in bench("pick", "out", *flags).refusal()


def test_without_validation_attributes_the_worst_class_chooses(sweep, bench):
    sweep(write_table_sweep(dataset={"known_attributes": 0}, select="worst_class_acc"))
    picked = bench("pick", "runs/table", "--json").json()
    assert picked["worst_class_acc"] == read_trials("runs/table")["val.worst_class_acc"][0]
    for command in ("export", "audit"):
        assert bench(command, "runs/table").code == 0
