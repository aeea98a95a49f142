import json
import math
from pathlib import Path
from statistics import median

import pytest

from shortcutbench.config.tree import Options, Range
from shortcutbench.sweep.search import searcher
from shortcutbench.sweep.search.asha import Asha
from shortcutbench.sweep.search.optuna import propose
from tables import cells

TUNED = """method: balanced
select: acc
seeds: [0, 1]
train: {steps: 10, batch_size: 64, lr: {loguniform: [1e-4, 1]}}
search: {draws: 6, %s}"""


@pytest.fixture
def trials(bench):
    return lambda out="runs/tiny": bench("trials", out, "--format", "json").json()


def test_optuna_closes_in_on_the_best_region():
    axes = {"lr": Range(None, 1e-6, 1, True), "kind": Options(None, (None,) * 3, True)}
    tried = [{"lr": 10.0 ** -(n % 7), "kind": n % 3} for n in range(21)]
    scores = [(point["kind"] == 2) - abs(math.log10(point["lr"]) + 5) for point in tried]
    proposals = propose(axes, tried, scores, count=8, seed=0)
    assert proposals == propose(axes, tried, scores, count=8, seed=0)
    assert median(math.log10(point["lr"]) for point in proposals) == pytest.approx(-5, abs=1)


def test_asha_lets_the_best_third_go_on_and_remembers():
    earlier = [("a", 0.1, 0.5), ("b", 0.1, 0.6), ("c", 0.1, 0.7)]
    assert Asha([]).should_continue("d", 0.1, 0.6)
    assert Asha(earlier).should_continue("d", 0.05, 0.6)
    assert not Asha(earlier).should_continue("d", 0.1, 0.6)
    assert Asha(earlier).should_continue("d", 0.1, 0.7)


def test_optunas_proposals_are_stored_and_a_search_resumes(sweep, sweep_file, trials, monkeypatch):
    file = sweep_file(TUNED % "algorithm: optuna, per_round: 2")
    assert "(best of 4)" in sweep(file, search__draws=4).out
    earlier = trials()
    done = sweep(file)
    assert (done.code, done.err.count("started")) == (0, 2 * 2)
    assert trials()[:8] == earlier

    monkeypatch.setattr(searcher, "propose", None)
    assert sweep(file).out == done.out
    sweep(sweep_file(TUNED % "algorithm: stratified"), "--out", "random")
    same = [a["key"] == b["key"] for a, b in zip(trials(), trials("random"), strict=True)]
    assert same == [True] * 4 + [False] * 8


def test_test_labels_change_nothing_that_a_search_decides(sweep, sweep_file, trials):
    file = sweep_file(TUNED % "algorithm: optuna, per_round: 2, early_stopping: asha")
    sweep(file)
    sweep(file, "--out", "flipped", dataset={"name": "sample_digits", "change": "test_labels"})
    honest, flipped = (
        [(trial["train.lr"], trial["status"]) for trial in trials(out)]
        for out in ("runs/tiny", "flipped")
    )
    assert honest == flipped


def test_a_trial_that_asha_stopped_never_counts_as_finished(sweep, sweep_file, trials):
    file = sweep_file(TUNED % "early_stopping: asha")
    done = sweep(file)
    by_rate = {}
    for trial in trials():
        by_rate.setdefault(trial["train.lr"], []).append(trial["status"])
    assert done.code == 0
    assert {tuple(statuses) for statuses in by_rate.values()} == {("stopped",), ("finished",) * 2}
    stopped = [trial for trial in trials() if trial["status"] == "stopped"]
    assert not any("test.acc" in trial for trial in stopped)
    assert f"{len(stopped)} of the other 5 configurations were stopped" in done.out
    manifest = json.loads(Path("runs/tiny/sweep.json").read_text())
    assert set(manifest["stopped_early"]) == {trial["key"] for trial in stopped}

    again = sweep(file)
    assert (again.out, again.err.count("started")) == (done.out, 0)
    assert f"{2 * len(stopped)} of 12 trials to run" in sweep(file, search__early_stopping=None).err
    assert {trial["status"] for trial in trials()} == {"finished"}


def test_asha_does_not_stop_a_trial_that_another_row_asks_for(sweep, sweep_file, trials):
    file = sweep_file("""method: balanced
select: auroc
train: {steps: 10, lr: {choice: [0.1, 1e-7, 1e-8]}}
search: {draws: 3, early_stopping: asha}
runs: [{}, {train: {lr: {grid: [0.1, 1e-7, 1e-8]}}}]""")
    assert sweep(file).code == 0
    assert [trial["status"] for trial in trials()] == ["finished"] * 3


def test_a_search_that_read_groups_says_so_under_every_rule(sweep, sweep_file):
    file = sweep_file(TUNED % "early_stopping: asha")
    _, by_accuracy = sweep(file, method="erm", select=["worst_group_acc", "acc"]).out.split(
        "validation accuracy"
    )
    assert "| val " in by_accuracy


@pytest.mark.parametrize(
    "more", ["", ", algorithm: optuna, per_round: 3", ", early_stopping: asha"]
)
def test_further_seeds_train_only_the_winner(sweep, sweep_file, trials, more):
    file = sweep_file(TUNED % f"seeds: 1{more}")
    done = sweep(file, seeds=[0, 1, 2])
    first = [t for t in trials() if t["seed"] == 0 and t["status"] == "finished"]
    best = max(first, key=lambda t: (t["val.acc"], -t["val.loss"]))
    further = [(t["train.lr"], t["seed"], t["status"]) for t in trials() if t["seed"]]
    assert further == [(best["train.lr"], seed, "finished") for seed in (1, 2)]
    assert cells(done.out, "Searched", "Seeds") == [(f"lr={best['train.lr']:g} (best of 6)", "3")]
    again = sweep(file, seeds=[0, 1, 2])
    assert ("started" in again.err, again.out) == (False, done.out)
