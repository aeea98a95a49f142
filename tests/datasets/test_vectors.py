"""Vectors from a table's columns or embeddings."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from shortcutbench import Data, InputError, Split, Vectors
from shortcutbench_datasets.table import TableDataset
from vector_tables import FEATURES, loans

WORKED = """x,colour,label,split
1,red,a,train
3,blue,b,train
,,a,train
5,RED,b,val
NA,green,a,test
"""


def load(path="t.csv", **settings):
    return TableDataset(path=path, **settings).load()


@pytest.fixture
def show(bench):
    def run(path="t.csv", **settings):
        options = [f"--set={key}={value}" for key, value in settings.items()]
        return bench("data", "show", "table", f"--set=path={path}", *options)

    return run


def test_columns_are_scaled_and_encoded_by_the_training_rows_alone(show):
    Path("t.csv").write_text(WORKED)
    splits = load(features=["x", "colour"], split="split").splits
    # x, whether it is missing, and then the empty colour, blue and red.
    assert splits["train"].inputs.values.tolist() == [
        [-1, 0, 0, 0, 1],
        [1, 0, 0, 1, 0],
        [0, 1, 1, 0, 0],
    ]
    assert splits["val"].inputs.values.tolist() == [[3, 0, 0, 0, 1]]
    assert splits["test"].inputs.values.tolist() == [[0, 1, 0, 0, 0]]
    done = show(features="[x, colour]", split="split")
    assert "the numeric columns x and the categorical columns colour" in done.out
    assert "no training row has the colour of 1 row, such as 'green' on line 6" in done.err


def test_no_test_row_changes_the_training_vectors_or_the_bins():
    settings = {"features": FEATURES, "label": "repaid", "split": "part"}
    settings |= {"attribute": "age", "bins": {"age": 3}}
    (frame := loans()).to_csv("t.csv", index=False)
    before = load(**settings)
    frame.loc[frame.part == "test", ["age", "income", "region"]] = [99, 1e6, "moon"]
    frame.to_csv("t.csv", index=False)
    after = load(**settings)
    assert before.groups == after.groups
    assert all(before.splits[s].contents() == after.splits[s].contents() for s in ("train", "val"))
    assert np.ptp(np.bincount(before.splits["train"].groups % 3)) <= 6


def test_filling_in_a_number_that_training_never_lacks_is_said(show):
    Path("t.csv").write_text(WORKED.replace(",,a,train\n", ""))
    assert "x has no number in 1 rows, the first on line 5" in show(features="x", split="split").err


def test_edges_make_ranges_that_hold_their_lower_end():
    Path("t.csv").write_text("x,label,split\n29,a,train\n30,a,train\n50,b,train\n49.5,b,val\n")
    data = load(features="x", split="split", attribute="x", bins={"x": [50, 30]})
    assert data.card.attributes == ("x_under_30", "x_30_to_50", "x_from_50")
    assert [split.groups.tolist() for split in data.splits.values()] == [[0, 1, 5], [4]]


def test_every_way_of_saving_the_columns_is_the_same_data():
    frame = loans()
    frame.to_csv("t.csv", index=False)
    frame.to_csv("german.csv", index=False, sep=";", decimal=",")
    frame.astype({"age": float}).to_parquet("t.parquet")
    frame.to_json("t.jsonl", orient="records", lines=True)
    frame[[*FEATURES, "repaid"]].to_csv("few.csv")  # With pandas' unnamed index.
    clean = load(features=FEATURES, label="repaid").card
    for name in ("german.csv", "t.parquet", "t.jsonl"):
        assert load(name, features=FEATURES, label="repaid").card == clean, name
    assert load("few.csv", features="*", label="repaid").card == clean


def test_codes_can_be_categories():
    Path("t.csv").write_text("zip,label,split\n02139,a,train\n10001,b,train\n10001,b,val\n")
    assert load(features="zip", categorical="ZIP", split="split").card.width == 2


def test_every_way_of_saving_embeddings_is_the_same_data():
    values = np.random.default_rng(0).normal(size=(40, 5)).round(4)
    frame = pd.DataFrame({"label": np.arange(40) % 2, "e": values.tolist()})
    frame.to_csv("t.csv", index=False)
    frame.to_parquet("t.parquet")
    frame.to_json("t.jsonl", orient="records", lines=True)
    frame.assign(e=[*values]).to_csv("printed.csv", index=False)
    frame.assign(e=values.astype(str).tolist()).to_parquet("quoted.parquet")
    np.save("e.npy", np.asfortranarray(values))
    clean = load(embedding="e")
    assert clean.card.width == 5
    for name in ("t.parquet", "t.jsonl", "printed.csv", "quoted.parquet"):
        assert load(name, embedding="e").card == clean.card, name
    from_file = TableDataset(path="t.csv", embedding="e.npy")
    assert from_file.load().card == clean.card
    assert "embedding" not in from_file.values()


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("[1 2]", "line 3: e has 2 numbers, not 3"),
        ("[1 nan 2]", "line 3: e holds nan, which is not finite"),
        ("[1 1e99 2]", "line 3: e holds 1e99, which is not finite"),
        ("[1 x 2]", "line 3: e is not a list of numbers"),
        ("[1 ... 2]", "NumPy prints a long array with ..."),
        ('"0,1 0,2 0,3"', "line 3: e is not a list of numbers"),
        ("[]", "line 3: e is not a list of numbers"),
        ("", "line 3: e is empty"),
    ],
)
def test_a_bad_embedding_is_refused_with_its_row(show, cell, message):
    Path("t.csv").write_text(f"e,label\n[1 2 3],a\n{cell},b\n[4 5 6],a\n")
    assert message in show(embedding="e").refusal()


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (np.ones((2, 4)), "e.npy has 2 rows, and"),
        (np.array([[1], [np.inf], [2]]), "e.npy: the vector in row 2 is not finite"),
        (np.ones(3), "have the shape (3,)"),
        (np.array([[1], [1, 2], [3]], object), "as an array of numbers"),
    ],
)
def test_a_bad_array_is_refused(show, values, message):
    Path("t.csv").write_text("label\na\nb\na\n")
    np.save("e.npy", values)
    assert message in show(embedding="e.npy").refusal()


@pytest.mark.parametrize(
    ("cell", "settings", "message"),
    [
        ("inf", {}, "line 3: x is 'inf'. Write a finite number"),
        ("about 12", {}, "line 3: x is 'about 12'"),
        ("12%", {}, "line 5: x is '5', but line 3 has '12%'"),
        ("3", {"features": "[x, color]"}, "Did you mean 'colour'?"),
        ("3", {"features": "y*"}, "no further column matches 'y*'"),
        ("3", {"categorical": "colour"}, "colour is no feature"),
        ("3", {"bins": "{x: 2}"}, "x is no attribute"),
        ("3", {"embedding": "x"}, "give one of"),
        ("3", {"features": "null", "embedding": "xs"}, "line 1: expected a header with one column"),
    ],
)
def test_bad_columns_are_refused(show, cell, settings, message):
    Path("t.csv").write_text(WORKED.replace("3,blue", f"{cell},blue") + "2,red,a,train\n")
    assert message in show(**{"features": "x", "split": "split"} | settings).refusal()


def test_an_id_column_meets_the_limit_on_categories(show):
    pd.DataFrame({"id": [f"n{n}" for n in range(2000)], "label": [0, 1] * 1000}).to_csv("t.csv")
    assert "and the limit is 1,000" in show(features="id").refusal()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"inputs": np.ones((2, 3))}, "Wrap them in"),
        ({"inputs": Vectors(np.ones((2, 4)))}, "in type or width"),
        ({"evaluation_groups": {"a": np.array([0, 1])}}, "a True or False for each id"),
        ({"environments": np.array([0, 1])}, "needs an environment"),
    ],
)
def test_a_plugins_bad_split_is_refused(change, message):
    codes = np.arange(2)
    fields = {
        "ids": ["a", "b"],
        "inputs": Vectors(np.ones((2, 3))),
        "labels": codes,
        "groups": codes,
    }
    splits = {"train": Split(**fields), "val": Split(**fields | change)}
    with pytest.raises(InputError, match=message):
        Data(classes=["a", "b"], groups={"a": "", "b": ""}, splits=splits)
