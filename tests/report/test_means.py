import re

import pytest

from shortcut_table import shortcut_table, write_table_sweep
from shortcutbench import open_results
from tables import Run, cells, model, write_sweep


def task(name, backbone, **wrong):
    """Each method errs on so many of the 400 examples, with both seeds."""
    runs = [
        Run(method, [model(slice(count))] * 2, dataset=name, backbone=backbone)
        for method, count in wrong.items()
    ]
    return write_sweep(runs, name)


@pytest.fixture
def folders():
    return [
        task("mnli", "hf:lab/small", erm=120, poe=40, focal=44, lff=0),
        task("qqp", "hf:lab/large", erm=160, poe=80, focal=80),
    ]


def test_each_contender_has_one_row_with_its_mean_and_its_mean_rank(bench, folders):
    table = bench("table", *folders, "--across", "dataset", "--columns", "acc").out
    assert re.search(r"\| Mean +\| Mean rank \|\n", table)
    assert cells(table, "Method", "Mean", "Mean rank") == [
        ("erm", "65.0", "3.0"),
        ("poe", "**85.0**", "1.2"),
        ("focal", "84.5 ≈", "1.8"),
        ("lff", "n/a", "n/a"),
    ]
    assert "Each dataset has its own model: mnli, hf:lab/small; qqp, hf:lab/large." in table
    assert "Mean rank" in bench("table", *folders, "--across=dataset", "--format=latex").out


def test_the_mean_and_its_gain_have_intervals(folders):
    options = {"across": "dataset", "columns": ["acc"], "intervals": True, "baseline": "erm"}
    frame = open_results(*folders).table(**options).frame
    erm, gain = frame.iloc[0], frame.iloc[5]
    # Half the root of the two datasets' variances, 30 x 70 / 400 and 40 x 60 / 400, is 1.68.
    assert (erm["Mean low"], erm["Mean high"]) == pytest.approx((65 - 3.3, 65 + 3.3), abs=0.4)
    assert (gain["Method"], gain["Mean"]) == ("poe", 20)
    assert 15 < gain["Mean low"] < 17.5


def test_a_lost_seed_costs_a_row_its_mean(bench, folders):
    write_sweep([Run("erm", [0.5]), Run("poe", [0.9, "diverged"])], "mnli2")
    table = bench("table", "mnli2", "qqp", "--across", "dataset", "--columns", "acc").out
    assert cells(table, "Method", "Mean")[:2] == [("erm", "55.0"), ("poe", "n/a")]


def test_users_own_tables_go_by_their_sweeps_names(bench):
    for name, score in (("loans", 0.5), ("churn", 0.7)):
        write_sweep([Run("erm", [score], dataset="table", data=name)], name)
    table = bench("table", "loans", "churn", "--across", "dataset", "--columns", "acc").out
    assert cells(table, "loans Per example", "churn Per example", "Mean") == [
        ("50.0", "70.0", "60.0")
    ]


def test_a_dataset_may_search_its_tuning(sweep, bench):
    model = {"backbone": {"name": "mlp", "widths": [4]}, "tuning": {"choice": ["head", "full"]}}
    sweep(write_table_sweep(model=model, search={"draws": 2}))
    table = bench(
        "table", task("qqp", "hf:lab/large", erm=80), "runs/table", "--across=dataset"
    ).out
    assert "table, mlp with searched" in table


def test_held_out_domains_have_a_mean_too(sweep, bench):
    table = shortcut_table()
    for n, domain in enumerate(("north", "south")):
        table[domain] = table.split.replace("test", "train").mask(table.index % 3 == n, "test")
    runs = [{"method": "erm"}, {"method": "balanced"}]
    sweep(write_table_sweep(table, {"split": {"grid": ["north", "south"]}}, runs=runs))
    frame = open_results("runs/table").table(across="split", columns=["acc"]).frame
    domains = frame.filter(regex="(north|south) Per example$")
    assert domains.shape == (2, 2)
    assert [*frame["Mean"]] == pytest.approx([*domains.mean(axis=1)])
