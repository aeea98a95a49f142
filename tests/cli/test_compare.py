"""`bench compare`, and the function behind it."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import shortcutbench
from shortcut_table import shortcut_table, write_table_sweep
from tables import cells

ROWS = np.arange(1200)
TRUTH = pd.DataFrame(
    {
        "label": np.array(["cat", "dog"])[ROWS % 2],
        "site": np.where(ROWS < 300, "north", "south"),
        "patient": ROWS // 10,
    }
)


def answers(wrong):
    return np.array(["cat", "dog"])[(ROWS + np.isin(ROWS, wrong)) % 2]


@pytest.fixture(autouse=True)
def _files():
    """The new model loses three patients in the north, and gains as many in the south."""
    TRUTH.assign(prediction=answers(range(300, 330))).to_csv("old.csv", index=False)
    TRUTH.assign(prediction=answers(range(30))).to_csv("new.csv", index=False)


def test_a_loss_in_a_group_fails_the_gate_although_accuracy_is_equal(bench):
    done = bench("compare", "old.csv", "new.csv", "--attribute=site")
    assert (done.code, done.err) == (1, "")
    assert cells(done.out, "Group", "Old", "New", "Examples", "Clearly") == [
        ("all examples", "97.5%", "97.5%", "1,200", ""),
        ("label=cat, site=north", "100.0%", "90.0%", "150", "worse"),
        ("label=cat, site=south", "96.7%", "100.0%", "450", "better"),
        ("label=dog, site=north", "100.0%", "90.0%", "150", "worse"),
        ("label=dog, site=south", "96.7%", "100.0%", "450", "better"),
        ("site=north", "100.0%", "90.0%", "300", "worse"),
        ("site=south", "96.7%", "100.0%", "900", "better"),
    ]
    assert "clearly worse on site=north: from 100.0% to 90.0%, -10.0 points" in done.out


@pytest.mark.parametrize(
    "flags",
    [[], ["--attribute=site", "--keep-together=patient"], ["--attribute=site", "--tolerance=0.1"]],
)
def test_it_passes_without_that_group_with_three_patients_or_within_a_tolerance(bench, flags):
    done = bench("compare", "old.csv", "new.csv", *flags)
    assert done.code == 0
    assert "not clearly worse" in done.out
    assert "could still lose up to" in done.out


def test_without_attributes_the_classes_are_the_groups(bench):
    TRUTH.assign(a=answers(range(0, 60, 2)), b=answers(range(1, 60, 2))).to_csv("both.csv")
    done = bench("compare", "both.csv", "both.csv", "--prediction=a", "--prediction=b", "--json")
    found = json.loads(done.out)
    assert (done.code, found["worse"], found["overall"]["difference"]) == (1, True, 0)
    assert [(own["name"], own["worse"]) for own in found["groups"]] == [
        ("label=cat", False),
        ("label=dog", True),
    ]


def test_an_attribute_that_holds_the_class_makes_each_group_once(bench):
    pd.read_csv("new.csv").assign(group=ROWS % 4).to_csv("new.csv")
    assert (
        len(bench("compare", "old.csv", "new.csv", "--attribute=group", "--json").json()["groups"])
        == 4
    )


def test_rows_are_paired_by_their_ids_in_any_format(bench):
    expected = bench("compare", "old.csv", "new.csv", "--attribute=site").out
    old, new = (pd.read_csv(f"{name}.csv").assign(id=ROWS) for name in ("old", "new"))
    old.drop(columns="site").sample(frac=1, random_state=0).to_parquet("old.parquet")
    new.astype({"id": float}).to_csv("new.csv")
    assert bench("compare", "old.parquet", "new.csv", "--attribute=site").out == expected


@pytest.mark.parametrize(
    ("change", "flags", "message"),
    [
        (lambda own: own[1:], [], "old.csv has 1,199 rows, and new.csv has 1,200"),
        (lambda own: own[::-1], [], "line 2: label is 'dog', but new.csv, line 2 has 'cat'"),
        (lambda own: own.assign(site="south"), ["--attribute=site"], "site is 'south', but"),
        (lambda own: own[::-1], ["--id=patient"], "patient is '119', which line 2 has too"),
        (lambda own: own, ["--id=name"], "one column 'name'"),
        (lambda own: own, ["--tolerance=2"], "Give a fraction"),
        (lambda own: own, ["--step=1", "--step=2", "--step=3"], "one for OLD and then one for"),
    ],
)
def test_other_rows_are_refused_and_not_compared(bench, change, flags, message):
    change(pd.read_csv("old.csv")).to_csv("old.csv", index=False)
    assert message in bench("compare", "old.csv", "new.csv", *flags).refusal()


def test_python_takes_frames_and_sequences():
    expected = shortcutbench.compare("old.csv", "new.csv", attributes="site")
    old, new = pd.read_csv("old.csv"), pd.read_csv("new.csv")
    assert expected.is_worse
    assert shortcutbench.compare(old, new, attributes=["site"]) == expected
    sequences = old["prediction"], answers(range(30)).tolist()
    assert shortcutbench.compare(*sequences, TRUTH, attributes="site") == expected
    twice = (pd.concat([own.assign(step=1), old.assign(step=2)]) for own in (old, new))
    assert shortcutbench.compare(*twice, attributes="site", step=np.int64(1)) == expected
    with pytest.raises(shortcutbench.InputError, match="new: give a path, a DataFrame, or a"):
        shortcutbench.compare(old, np.eye(2), TRUTH)


def test_two_bundles_give_what_their_files_of_predictions_give(bench, sweep):
    assert sweep(write_table_sweep(method={"grid": ["erm", "balanced"]}), "--out=out").code == 0
    shortcut_table(3000).to_csv("fresh.csv", index=False)
    for name in ("erm", "balanced"):
        shortcutbench.export_model("out", name, rows=name)
        done = bench("predict", name, "fresh.csv", "--keep=label", "--keep=place")
        Path(f"{name}.csv").write_text(done.out)
    expected = bench("compare", "balanced.csv", "erm.csv", "--attribute=place")
    assert expected.code == 1
    for old in ("balanced", "balanced.csv"):
        done = bench("compare", old, "erm", "fresh.csv", "--attribute=place")
        assert (done.code, done.out) == (1, expected.out)
    assert "Give a table of examples" in bench("compare", "balanced", "erm").refusal()
