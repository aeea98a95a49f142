"""Nothing in a test split changes training."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from commands import write_image
from shortcutbench import Wording
from shortcutbench.testing.harness import last_weights, same_weights
from shortcutbench_datasets.colored_digits import ColoredDigits
from shortcutbench_datasets.table import TableDataset
from text_files import write_fever

COLUMNS = {"path": "t.csv", "image": "file", "attribute": "site", "split": "split"}
SSA = {"name": "ssa", "folds": 2, "first_stage_budget": 1}


def write_table(**last_row):
    n = np.arange(80)
    frame = pd.DataFrame({"file": [f"{k}.png" for k in n], "label": np.take(["b", "d"], n % 2)})
    frame["site"] = np.take(["2", "10"], n // 2 % 2)
    frame["split"] = np.repeat(["train", "val", "test"], [32, 32, 16])
    for column, value in last_row.items():
        frame.loc[79, column] = value
    frame.to_csv("t.csv", index=False)
    for k in n:
        if not Path(frame.file[k]).exists():
            write_image(Path(frame.file[k]), k)


@pytest.mark.parametrize(
    ("method", "change"),
    [
        (SSA, {"site": "5"}),
        (SSA, {"site": "elsewhere"}),
        ("dm_ada", {"site": "1"}),
        ("group_dro", {"site": "elsewhere"}),
        ("erm", {"label": "a"}),
        ("dfr", {"label": "c"}),
    ],
)
def test_a_new_value_in_one_test_row_leaves_the_weights(trial, method, change):
    def weights(**last_row):
        write_table(**last_row)
        tuning = "full" if method == "dm_ada" else "head"
        return last_weights(trial(method, tuning, dataset={"name": "table"} | COLUMNS))

    assert same_weights(weights(), weights(**change))


@pytest.mark.parametrize(
    ("method", "tuning"),
    [("clip_spurious", "projection"), ({"name": "fairer_clip", "random_features": 32}, "head")],
)
def test_a_test_rows_attribute_gets_no_text(trial, method, tuning):
    def planned(**last_row):
        write_table(**last_row)
        return trial(method, tuning, "clip_vit", dataset={"name": "table"} | COLUMNS)

    before = last_weights(planned())
    assert same_weights(before, last_weights(changed := planned(site="5")))
    assert [*changed.identity()["method"]["attribute_names"]] == ["site2", "site10"]


def test_only_methods_with_outputs_for_attributes_get_another_version(trial):
    def versions(**last_row):
        write_table(**last_row)
        planned = (trial(m, dataset={"name": "table"} | COLUMNS) for m in ("ssa", "group_dro"))
        return [own.identity()["method"]["version"] for own in planned]

    before, after = versions(), versions(site="5")
    assert (before[0] != after[0], before[1] != after[1]) == (True, False)


def test_a_class_that_only_a_test_split_has_is_named(bench):
    write_table(label="c")
    done = bench("data", "show", "table", "--json", *(f"--set={k}={v}" for k, v in COLUMNS.items()))
    assert done.json()["classes"] == ["b", "d"]
    assert "dropped 1 row of a class that is in neither train nor val ('c')" in done.err


def test_fever_gets_no_third_class_from_a_test_set(bench, tmp_path):
    file = next(write_fever(tmp_path / "fever").glob("symmetric*/*.jsonl"))
    for path in tmp_path.glob("fever/*.jsonl"):
        path.write_text(path.read_text().replace("NOT ENOUGH INFO", "REFUTES"))
    file.write_text(file.read_text().replace("REFUTES", "NOT ENOUGH INFO", 1))
    done = bench("data", "show", "fever", "--json", "--set=root=fever")
    assert done.json()["classes"] == ["SUPPORTS", "REFUTES"]
    assert "dropped 1 row of a class that is in neither train nor val" in done.err


def test_a_test_row_adds_no_environment():
    write_table(site="5")
    card = TableDataset(**COLUMNS, environment="site").load().card
    assert card.environments == {"2": 16, "10": 16}


def test_names_given_for_all_attributes_stay_with_theirs():
    write_table(site="5")
    card = TableDataset(**COLUMNS).load().card
    assert Wording.of_attributes(card, ["two", "five", "ten"], "{}").names == ("two", "ten")
    assert Wording.of_attributes(card, None, "{}").names == ("site2", "site10")


def test_dfr_never_predicts_a_plugins_class_without_examples(trial, monkeypatch):
    data = ColoredDigits().load()
    with_third = replace(data, classes=[*data.classes, "unseen"])
    monkeypatch.setattr(ColoredDigits, "load", lambda self: with_third)
    bias = last_weights(trial({"name": "dfr", "refits": 1, "inverse_strengths": [1]}))["head.bias"]
    assert bias[2] < bias[:2].min() - 1000
