"""The MLflow store outlasts a fault in its creation, a move, a damaged record and many groups."""

import errno
import json
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
from mlflow import MlflowClient
from mlflow.store.db import utils as mlflow_database
from mlflow.tracking._tracking_service import utils as mlflow_service

from mirrors import InProcess
from shortcutbench.tracking import background
from vector_tables import loans, vector_sweep

STORE = Path("runs/mlflow.db")


@pytest.fixture(autouse=True)
def _mirror(sweep, monkeypatch):
    """Unlike `mirrored`, it opens no connection to the store that a test is about to damage."""
    monkeypatch.setattr(background, "MirrorProcess", InProcess)


def stored():
    client = MlflowClient(f"sqlite:///{STORE.absolute()}")
    return client, client.search_runs([client.get_experiment_by_name("tiny").experiment_id])


def test_a_fault_while_the_store_is_created_leaves_none(sweep, sweep_file, monkeypatch):
    STORE.unlink()

    def full_disk(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(mlflow_database, "_upgrade_db", full_disk)
    done = sweep(sweep_file())
    assert (done.code, done.err.count("No space left on device")) == (0, 1)
    assert {path.name for path in STORE.parent.iterdir()} <= {"tiny", "mlflow.db.lock"}


def test_a_half_made_store_is_replaced(sweep, sweep_file):
    with closing(sqlite3.connect(STORE)) as store:
        store.executescript("DELETE FROM experiments; DELETE FROM alembic_version")
    assert "warning: cannot write" not in sweep(sweep_file()).err
    assert [run.info.status for run in stored()[1]] == ["FINISHED"]


def test_a_file_that_is_no_store_is_named_and_kept(sweep, sweep_file):
    STORE.write_text(notes := "These are not the bytes of a database. " * 10)
    done = sweep(sweep_file())
    assert (done.code, STORE.read_text()) == (0, notes)
    assert "is damaged). The records on disk are complete. Restore or remove it" in done.err


def test_a_moved_project_works_from_its_new_place(sweep, sweep_file, bench, tmp_path, monkeypatch):
    old, new, file = tmp_path / "old", tmp_path / "new place", sweep_file()
    old.mkdir()
    shutil.move("runs", old)
    monkeypatch.chdir(old)
    first = sweep(file)
    old.rename(new)
    mlflow_service._artifact_repos_cache.clear()  # As in a new process.

    table = bench("table", "--experiment", "tiny")
    assert (table.code, table.out, table.err) == (0, first.out, "")
    second = sweep(file, seeds=[0, 1])
    assert "1 of 2 trials to run" in second.err
    assert bench("table", "--experiment", "tiny").out == second.out
    logged = bench("export", "runs/tiny", "--mlflow").out.split()[1]
    client, runs = stored()
    model = client.get_logged_model(logged.removeprefix("models:/"))
    assert model.source_run_id in [run.info.run_id for run in runs]
    assert "MLmodel" in [file.path for file in client.list_logged_model_artifacts(model.model_id)]
    assert (len(runs), old.exists()) == (2, False)


@pytest.mark.parametrize(
    ("revision", "remedy"),
    [
        ("ffffffffffff", "pip install --upgrade mlflow"),
        ("451aebb31d03", "mlflow db upgrade sqlite"),
    ],
)
def test_a_store_of_another_mlflow_gets_its_true_remedy(sweep, sweep_file, bench, revision, remedy):
    with closing(sqlite3.connect(STORE)) as store, store:
        store.execute("UPDATE alembic_version SET version_num = ?", [revision])
    done = sweep(sweep_file())
    assert (done.code, remedy in done.err, "Running the sweep again" in done.err) == (
        0,
        True,
        False,
    )
    assert remedy in bench("ui").refusal()
    assert remedy in bench("table", "--experiment=tiny").refusal()


def test_a_damaged_record_does_not_hold_up_the_mirror(sweep, sweep_file, monkeypatch):
    file = sweep_file("method: erm\nseeds: [0, 1, 2]")
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "mlflow", None)
        sweep(file)
    first = next(iter(json.loads(Path("runs/tiny/sweep.json").read_text())["trials"]))
    Path("runs/tiny/trials", first, "history.jsonl").write_bytes(b"\0" * 40 + b"\n")
    done = sweep(file)
    assert f"{first}/history.jsonl" in done.err
    assert "cannot write to MLflow" not in done.err
    client, runs = stored()
    curves = [client.get_metric_history(run.info.run_id, "curves/val.acc") for run in runs]
    assert [[point.step for point in curve] for curve in curves] == [[3, 6]] * 3


def test_the_metrics_of_many_groups_go_in_artifacts(sweep, sweep_file, bench):
    frame = loans(6000).assign(
        repaid=["no", "yes"] * 3000,
        sex=[f"site.{n // 2 % 1000}" for n in range(6000)],
        part=["train"] * 2000 + ["val"] * 2000 + ["test"] * 2000,
    )
    frame.to_csv("loans.csv", index=False)
    done = sweep(sweep_file(vector_sweep(split="part")))
    client, (run,) = stored()
    assert {"test.worst_group_acc", "curves/val.acc"} <= run.data.metrics.keys()
    assert [name for name in run.data.metrics if "site" in name] == []
    assert "history.jsonl" in run.data.tags["group_metrics"]
    history = pd.read_json(client.download_artifacts(run.info.run_id, "history.jsonl"), lines=True)
    assert history.filter(like="val.group_acc.").shape == (2, 2000)
    assert bench("table", "--experiment", "tiny").out == done.out


def test_long_group_names_stay_apart(sweep, sweep_file):
    frame = loans()
    frame.assign(sex="x" * 250 + frame.sex).to_csv("loans.csv", index=False)
    sweep(sweep_file(vector_sweep()))
    _, (run,) = stored()
    assert sum(name.startswith("test.group_acc.") for name in run.data.metrics) == 4
