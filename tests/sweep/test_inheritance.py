"""Ablations that inherit a search's values, and what rows cost."""

import json
from pathlib import Path
from statistics import fmean

import pytest

from tables import cells

TRAIN = "train: {steps: 6, batch_size: 16, lr: {loguniform: [0.001, 10]}}\nseeds: [0, 1]\n"
HEIR = "{method: {name: cpt, form: epo}, inherit: 'cpt, form=paper'}"


@pytest.mark.parametrize("search", ["{draws: 3}", "{draws: 3, algorithm: optuna, per_round: 2}"])
def test_a_row_takes_the_values_that_another_rows_search_chose(sweep, sweep_file, bench, search):
    file = sweep_file(f"{TRAIN}search: {search}\nruns: [{HEIR}, {{method: cpt}}]")
    assert sweep(file).code == 0
    trials = bench("trials", "runs/tiny", "--format", "json").json()
    heirs, searched = ([t for t in trials if t["method.form"] == f] for f in ("epo", "paper"))
    best = max(
        (trial["train.lr"] for trial in searched),
        key=lambda lr: fmean(t["val.worst_group_acc"] for t in searched if t["train.lr"] == lr),
    )
    assert (len(searched), [trial["train.lr"] for trial in heirs]) == (6, [best, best])
    assert "0 of 8 trials to run" in sweep(file).err


@pytest.mark.parametrize(
    ("runs", "message"),
    [
        (f"{HEIR}, {{method: erm}}", "0 of the other rows match"),
        (f"{HEIR}, {{method: cpt, train: {{lr: 0.1}}}}", "share no searched setting"),
        (f"{HEIR}, {{method: cpt, select: acc}}", "selected by another rule"),
    ],
)
def test_a_row_that_cannot_be_inherited_from_is_refused(sweep, sweep_file, runs, message):
    assert message in sweep(sweep_file(f"{TRAIN}runs: [{runs}]")).refusal()


def test_a_rows_cost_includes_its_stages_and_any_measure_is_a_column(
    sweep, sweep_file, bench, monkeypatch
):
    monkeypatch.setenv("BENCH_CACHE", "cache")
    file = sweep_file("runs: [{method: jtt}, {method: balanced, groups: errors}]")
    assert sweep(file, "--dry-run").code == sweep(file, "--out", "first").code == 0
    for kind, seconds in {"features": 100, "earlier_runs": 1000, "groups": 3000}.items():
        (path,) = Path("cache", kind).glob("*/cost.json")
        assert json.loads(path.read_text())["seconds"] > 0
        path.write_text(json.dumps({"seconds": seconds, "peak_memory": seconds * 10**9}))
        (path.parent / "sizes.json").write_text(f'{{"cost.json": {path.stat().st_size}}}')
    columns = "acc,seconds,seconds_without_inputs,peak_memory,measures.group_recall"
    table = sweep(file, table__columns=columns).out
    titles = ("Seconds", "Seconds without inputs", "Peak memory", "Group recall")
    balanced, jtt = cells(table, *titles)
    assert [cell[:3] for cell in (*balanced[:2], *jtt[:2])] == ["3,1", "3,0", "1,1", "1,0"]
    assert jtt[2:] == ("1,000,000 MB", "n/a")
    assert 0 < float(balanced[3]) <= 1
    assert "group_recall" in bench("table", "runs/tiny", "--columns=measures.recall").refusal()
