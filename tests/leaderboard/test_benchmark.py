"""`bench benchmark` on a small task of a user's own."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from ruamel.yaml import YAML

from shortcut_table import DATASET, shortcut_table
from shortcutbench.leaderboard.entries import read_records, write_records
from shortcutbench.leaderboard.protocol import protocol
from shortcutbench.leaderboard.tasks import find_tasks

COPY = """
from shortcutbench import Method

class Copy(Method):
    name = "copy"
"""
ODD = """
from shortcutbench import InputError, Method

class Sometimes(Method):
    name = "sometimes"
    search_space = {"kind": {"choice": [0, 1, 2, 3, 4, 5]}}
    kind: int = 0

    @property
    def needs_groups(self):
        return self.kind == 3

class Counting(Method):
    name = "counting"
    environments: int = 2

class Picky(Method):
    name = "picky"

    def adapt(self, model, data):
        raise InputError("too narrow.")
"""
BROKEN = """
from shortcutbench import Method

class Broken(Method):
    name = "broken"

    def loss(self, trainer, batch):
        raise RuntimeError("no luck")
"""


def write_task(name="cue", table=None, **changes):
    (shortcut_table(1200) if table is None else table).to_csv("table.csv", index=False)
    task = {
        "metric": "test.worst_group_acc",
        "dataset": DATASET | {"attribute": "place"},
        "model": {"backbone": "identity", "tuning": "head"},
        "train": {"steps": 20, "eval_every": 10, "optimizer": "adam", "lr": 0.2},
        "select": "worst_group_acc",
        "tracks": {"none": {"select": "worst_class_acc"}, "training": {}},
        "baselines": ["erm", "constant", "balanced", "lisa"],
    }
    YAML().dump(task | changes, Path(f"{name}.yaml"))
    return f"{name}.yaml"


@pytest.fixture
def board(bench):
    def run(*options):
        done = bench("benchmark", "--inline", "--format", "csv", *options)
        assert done.code == 0, done.err
        sheet = pd.read_csv(io.StringIO(done.out), keep_default_na=False, na_values=[""])
        return sheet.set_index(["track", "method"]), done.err

    return run


def trained(log):
    return "started:" in log


def test_a_task_is_trained_once_and_a_new_method_joins_its_stored_rows(board, bench):
    options = ("--task", write_task(), "--stored", "stored")
    sheet, log = board(*options)
    assert trained(log)
    assert sorted(sheet.index) == [
        ("none", "constant"),
        ("none", "erm"),
        ("training", "balanced"),
        ("training", "erm"),
    ]
    assert sheet.cue["none", "constant"] == 0
    gain = sheet.cue["training", "balanced"] - sheet.cue["training", "erm"]
    assert sheet.mean_gain["training", "balanced"] == pytest.approx(gain, abs=1e-3)
    assert sheet.mean_gain_low["training", "balanced"] > 0
    assert sheet.mean_rank["training"].to_dict() == {"balanced": 1, "erm": 2}

    again, log = board(*options, "--out", "elsewhere")
    assert not trained(log)
    pd.testing.assert_frame_equal(again, sheet)

    Path("mine.py").write_text(COPY)
    joined, log = board(*options, "--out", "elsewhere", "--plugin", "mine.py")
    configs = Path("elsewhere").rglob("config.json")
    assert {json.loads(own.read_text())["config"]["method"]["name"] for own in configs} == {"copy"}
    assert joined.cue["none", "copy"] == joined.cue["none", "erm"]
    assert joined.mean_gain["none", "copy"] == 0
    assert joined.mean_rank["none", "copy"] == joined.mean_rank["none", "erm"] == 1.5
    assert not trained(board(*options, "--out", "elsewhere", "--plugin", "mine.py")[1])

    Path("mine.py").write_text(COPY + "    def step(self, trainer, batch): pass\n")
    edited, _ = board(*options, "--out", "elsewhere", "--plugin", "mine.py")
    assert edited.cue["none", "copy"] != joined.cue["none", "copy"]

    text = bench("benchmark", *options, "--method", "balanced", "--page", "page").out
    assert "balanced is clearly ahead of 1 and behind 0 of 1." in text
    assert "0.0†" in text
    assert "<strong>+" in Path("page/index.html").read_text()
    assert Path("page/ranks-training.pdf").exists()
    assert "`bench benchmark`" in bench("report", "runs/benchmark/cue", "--out", "page").err
    assert r"\toprule" in bench("benchmark", *options, "--format", "latex").out
    assert "Chosen settings" in bench("benchmark", *options, "--settings").out


def test_only_the_winner_of_the_search_gets_the_other_seeds(board):
    train = {"steps": 10, "optimizer": "adam", "lr": {"loguniform": [1e-3, 1]}}
    file = write_task(train=train, tracks={"training": {}}, baselines=["erm", "balanced"])
    board("--task", file, "--stored", "stored")
    (task,) = find_tasks([file])
    records = read_records(task, Path("stored"))
    entry = records["training", ""].index.entries["balanced"]
    assert len(entry.draws) == protocol().search["draws"]
    assert {draw.settings.get("train.group_margin", 0) for draw in entry.draws} == {0, 0.25, 0.5}
    best = max(draw.validation for draw in entry.draws)
    assert entry.chosen in [draw.settings for draw in entry.draws if draw.validation == best]
    assert len(entry.scores) == 5
    assert len([*Path("runs/benchmark/cue/trials").iterdir()]) == 2 * (6 + 4)

    before = Path("stored/cue.npz").read_bytes()
    write_records(task, records, Path("stored"))
    assert Path("stored/cue.npz").read_bytes() == before
    records["training", ""].predictions["balanced"][0] ^= 1
    write_records(task, records, Path("stored"))
    with pytest.raises(AssertionError, match="do not give its scores"):
        board("--task", file, "--stored", "stored")


def test_another_copy_of_the_data_is_not_compared_with_the_stored_rows(board):
    options = ("--task", write_task(tracks={"training": {}}), "--stored", "stored")
    board(*options)
    kept = Path("stored/cue.npz").read_bytes()
    write_task(tracks={"training": {}}, table=shortcut_table(1000))
    sheet, log = board(*options, "--method", "upweight")
    assert "your data differs from that of the stored runs" in log
    assert sorted(sheet.loc["training"].index) == ["erm", "upweight"]
    assert "your data differs" in board(*options)[1]
    assert "nothing is stored" in board(*options, "--method", "upweight", "--retrain")[1]
    assert Path("stored/cue.npz").read_bytes() == kept

    write_task(tracks={"training": {}}, metric="test.acc")
    with pytest.raises(AssertionError, match="it has changed since its rows were stored"):
        board(*options)


def test_a_plugin_stands_in_the_track_of_all_that_its_search_may_read(board):
    Path("odd.py").write_text(ODD)
    changes = {"environments": {"train": {"sampler": "every_group"}}}
    file = write_task(for_methods_with=changes)
    asked = ("--method", "sometimes", "--method", "counting", "--method", "picky")
    with pytest.raises(AssertionError, match=r"picky has no row on cue: .*too narrow"):
        board("--task", file, "--plugin", "odd.py", *asked)
    sheet, _ = board("--task", file, "--plugin", "odd.py", *asked[:4])
    rows = [row for row in sheet.index if row[1] != "erm"]
    assert sorted(rows) == [("none", "counting"), ("training", "sometimes")]


def test_the_score_is_the_mean_over_held_out_domains_and_a_missing_task_gives_no_mean(board):
    table = shortcut_table(600).assign(site=np.array(["a", "b", "c"])[np.arange(600) // 4 % 3])
    shared = {"metric": "test.acc", "select": "acc", "tracks": {"none": {}}, "table": table}
    dataset = DATASET | {"environment": "site"}
    sites = write_task("sites", dataset=dataset, held_out=["a", "b"], baselines=["erm"], **shared)
    plain = write_task("plain", baselines=["erm", "constant"], **shared)
    sheet, _ = board("--task", sites, "--task", plain, "--stored", "stored")
    records = read_records(*find_tasks([sites]), Path("stored"))
    scores = [records["none", domain].index.entries["erm"].scores for domain in "ab"]
    assert scores[0] != scores[1]
    assert sheet.sites["none", "erm"] == pytest.approx(100 * np.mean(scores), abs=1e-3)
    lacking = sheet.loc["none", "constant"]
    assert lacking.plain > 0
    assert lacking[["sites", "mean_gain", "mean_rank"]].isna().all()


def test_a_method_that_fails_is_shown_as_failed(bench):
    Path("broken.py").write_text(BROKEN)
    file = write_task(tracks={"validation": {}})
    done = bench("benchmark", "--inline", "--task", file, "--plugin", "broken.py")
    assert done.code == 1
    assert "broken on cue: a trial failed (RuntimeError: no luck)" in done.out


@pytest.mark.parametrize(
    ("changes", "options", "problem"),
    [
        ({"metric": "test.auroc"}, (), "a share that the predicted classes decide"),
        ({"metric": "test_hard.acc"}, (), "no split test_hard"),
        ({"metric": "val.acc"}, (), "metric"),
        ({"selct": "acc"}, (), "selct: unknown key"),
        ({"tracks": {"none": {}}}, (), "worst_group_acc reads attributes"),
        ({}, ("--method", "balancd"), "unknown method 'balancd'"),
        ({}, ("--method", "lisa"), "lisa can run on none of these tasks"),
        ({}, ("--tier", "full"), "--tier full needs this key"),
        ({}, ("--task", "adlt"), "no task or task file adlt"),
        ({}, ("--retrain",), "--retrain needs a method"),
    ],
)
def test_bad_input(bench, changes, options, problem):
    done = bench("benchmark", "--inline", "--task", write_task(**changes), *options)
    assert (done.code, problem in done.err, trained(done.err)) == (2, True, False), done.err


def test_the_tasks_are_listed(bench):
    tasks = json.loads(bench("list", "tasks", "--json").out)
    assert sum(task["shift"] == "real" for task in tasks) >= 6
    assert "held_out: [art_painting" in bench("list", "tasks", "pacs").out
