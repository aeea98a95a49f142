import json
import math
import re
import shlex
import socket
import sqlite3
import sys
import urllib.request
from contextlib import closing
from pathlib import Path

import psutil
import pytest
from mlflow import MlflowClient

from processes import free_port
from shortcutbench.results.mlflow.descriptions import DESCRIPTION
from shortcutbench.results.mlflow.runs import Runs, Update
from shortcutbench.results.mlflow.sqlite_runs import SqliteRuns, open_runs
from shortcutbench.results.mlflow.tracking import open_experiment
from shortcutbench.sweep import jobs


@pytest.fixture
def client(sweep, tmp_path):
    return MlflowClient(f"sqlite:///{tmp_path}/runs/mlflow.db")


def runs_of(client):
    return client.search_runs([client.get_experiment_by_name("tiny").experiment_id])


def test_a_run_has_parameters_curves_final_metrics_and_the_config(sweep, sweep_file, bench, client):
    file = sweep_file("method: {name: cpt, c: [4, 1, 1, 1.5]}")
    sweep(file)
    sweep(file)
    (trial,) = bench("trials", "runs/tiny", "--format", "json").json()
    (run,) = runs_of(client)
    assert (run.info.status, run.data.tags["trial_key"]) == ("FINISHED", trial["key"])
    assert (run.data.params["method"], run.data.params["method.c"]) == ("cpt", "[4, 1, 1, 1.5]")
    for name in ("test.worst_group_acc", "last.val.acc", "events.solver_fallbacks"):
        assert run.data.metrics[name] == trial[name]
    for name in ("val.group_acc", "train.group_loss", "train.group_weight"):
        curve = client.get_metric_history(run.info.run_id, f"curves/{name}.low_green")
        assert [point.step for point in curve] == [3, 6]
    config = Path(client.download_artifacts(run.info.run_id, "config.json", "."))
    assert json.loads(config.read_text())["key"] == trial["key"]


def test_a_failed_trial_has_one_run_before_and_after_its_retry(sweep, sweep_file, client):
    file = sweep_file("method: {name: sample_faulty, fault: raise, cure: cure}")
    sweep(file)
    (run,) = runs_of(client)
    assert (run.info.status, run.data.tags["error"]) == ("FAILED", "ValueError: as requested")
    Path("cure").touch()
    sweep(file)
    (run,) = runs_of(client)
    assert (run.info.status, run.data.tags.get("error")) == ("FINISHED", None)


def test_an_outage_costs_no_result_and_is_caught_up(sweep, sweep_file, client, monkeypatch):
    file = sweep_file("method: erm\ntrain: {steps: 6, eval_every: 1}")

    def fail_from_step_three(runs, updates, write=SqliteRuns.write):
        if any(step >= 3 for update in updates for *_, step in update.points):
            raise ConnectionError("gone")
        write(runs, updates)

    with monkeypatch.context() as outage:
        outage.setattr(jobs, "SECONDS_BETWEEN_REPORTS", 0)
        outage.setattr(SqliteRuns, "write", fail_from_step_three)
        done = sweep(file)
    assert (done.code, done.err.count("cannot write to MLflow")) == (0, 1)
    assert runs_of(client)[0].info.status == "RUNNING"

    assert "0 of 1 trials to run" in sweep(file).err
    (run,) = runs_of(client)
    curve = client.get_metric_history(run.info.run_id, "curves/val.acc")
    assert (run.info.status, [point.step for point in curve]) == ("FINISHED", [1, 2, 3, 4, 5, 6])


def test_a_run_that_another_command_made_twice_is_merged(sweep, sweep_file, client):
    sweep(sweep_file())
    (run,) = runs_of(client)
    tags = {name: run.data.tags[name] for name in ("trial_key", "attempt")}
    twin = client.create_run(run.info.experiment_id, tags=tags)
    sweep(sweep_file())
    (kept,) = runs_of(client)
    assert kept.info.run_id == min(run.info.run_id, twin.info.run_id)
    assert (kept.info.status, kept.data.metrics) == ("FINISHED", run.data.metrics)


def test_an_unreachable_server_is_only_a_warning(sweep, sweep_file, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{free_port()}")
    done = sweep(sweep_file())
    assert (done.code, done.err.count("cannot write to MLflow")) == (0, 1)


def test_inline_needs_neither_mlflow_nor_ray(sweep, sweep_file, monkeypatch):
    monkeypatch.setitem(sys.modules, "mlflow", None)
    monkeypatch.setitem(sys.modules, "ray", None)
    assert sweep(sweep_file()).code == 0


def test_group_names_that_mlflow_refuses_are_spelt_out(sweep, sweep_file, client):
    done = sweep(sweep_file("method: erm\ndataset: {name: sample_digits, change: names}"))
    assert "warning" not in done.err
    names = [name for name in runs_of(client)[0].data.metrics if name.startswith("test.group_acc")]
    assert len(names) == 4
    assert "test.group_acc.f1_x28_macro_x29_" in names


def test_a_deleted_experiment_comes_back(sweep, sweep_file, client):
    sweep(sweep_file())
    client.delete_experiment(client.get_experiment_by_name("tiny").experiment_id)
    sweep(sweep_file())
    assert [run.info.status for run in runs_of(client)] == ["FINISHED"]


def test_a_runs_description_has_its_doubts_and_a_command_that_exports_it(
    sweep, sweep_file, bench, client
):
    sweep(sweep_file("method: erm\ntrain: {steps: 1, lr: 1e-9}"), "--out", "runs/it's here")
    (run,) = runs_of(client)
    description = run.data.tags[DESCRIPTION]
    (trial,) = bench("trials", "runs/it's here", "--format", "json").json()
    assert description.startswith("**erm, seed 0** finished")
    assert trial["warnings"]
    assert all(f"- {warning}" in description for warning in trial["warnings"])
    (command,) = re.findall(r"^    bench (export .*)", description, re.MULTILINE)
    assert bench(*shlex.split(command)).code == 0


def test_labels_tell_sweeps_apart_and_users_descriptions_stay(sweep, sweep_file, client):
    sweep(sweep_file("method: {name: cpt, c: [1, 1, 1, 1]}"))
    (first,) = runs_of(client)
    client.set_tag(first.info.run_id, DESCRIPTION, "mine")
    client.set_experiment_tag(first.info.experiment_id, DESCRIPTION, "mine too")
    sweep(sweep_file("method: {name: cpt, c: [2, 1, 1, 2]}"))
    labels = {run.data.tags["label"] for run in runs_of(client)}
    assert labels == {"cpt, c=[1, 1, 1, 1]", "cpt, c=[2, 1, 1, 2]"}
    done = sweep(sweep_file("method: {name: cpt, c: [1, 1, 1, 1]}"))
    assert client.get_run(first.info.run_id).data.tags[DESCRIPTION] == "mine"
    assert client.get_experiment_by_name("tiny").tags[DESCRIPTION] == "mine too"
    hint, address = done.err.splitlines()[-2:]
    assert hint.startswith("`bench ui` shows")
    assert address.startswith(
        f"http://127.0.0.1:5000/#/experiments/{first.info.experiment_id}/runs?"
    )


def test_the_ui_serves_the_store_on_loopback_and_takes_runs(
    sweep, sweep_file, bench, start_bench, client, monkeypatch
):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    for name in ("tiny", "other", "tiny"):
        sweep(sweep_file(), name=name)
    port = free_port()
    command = start_bench("ui", "--port", port, stderr=None)
    link, address = command.stdout.readline().strip(), f"http://127.0.0.1:{port}"
    latest = client.get_experiment_by_name("tiny").experiment_id
    assert link.startswith(f"{address}/#/experiments/{latest}/runs?")
    assert b"<title>MLflow" in urllib.request.urlopen(address, timeout=60).read()
    assert f"{port} is in use" in bench("ui", "--port", port).refusal()

    with_password = address.replace("//", "//me:secret@")
    done = sweep(sweep_file(), "--tracking-uri", with_password, seeds=[0, 1])
    assert ("warning" in done.err, done.err.splitlines()[-1]) == (False, link)
    assert [run.info.status for run in runs_of(client)] == ["FINISHED"] * 2

    servers = psutil.Process(command.pid).children(recursive=True)
    assert {c.laddr.ip for server in servers for c in server.net_connections()} == {"127.0.0.1"}
    command.terminate()
    command.wait(timeout=60)
    with socket.socket() as probe:
        assert probe.connect_ex(("127.0.0.1", port)) != 0


def test_the_ui_without_a_store(bench):
    assert "Run a sweep first" in bench("ui").refusal()


def test_the_bulk_insert_gives_the_store_what_mlflows_client_would(sweep, sweep_file, monkeypatch):
    assert sweep(sweep_file()).code == 0
    monkeypatch.setenv("BENCH_PLAIN", "1")
    assert sweep(sweep_file(), "--out", "runs/tiny", name="plain").code == 0
    store = f"sqlite:///{Path('runs/mlflow.db').absolute()}"
    found = []
    for name in ("tiny", "plain"):
        client, experiment = open_experiment(store, name)
        (run,) = client.search_runs([experiment])
        curve = client.get_metric_history(run.info.run_id, "curves/val.loss")
        found.append((run.data.metrics, [(m.step, m.timestamp, m.value) for m in curve]))
    assert found[0] == found[1]
    assert len(found[0][1]) == 2


def test_sql_gives_the_store_what_mlflows_client_would(tmp_path):
    database, file = tmp_path / "a store" / "mlflow.db", tmp_path / "result.json"
    file.write_text("{}")
    points = [("curve", 0.5, 10, 1), ("curve", 0.25, 20, 2), ("size", 3, 20, 0)]
    found = []
    for name in ("sql", "client"):
        client, experiment = open_experiment(f"sqlite:///{database}", name)
        runs = open_runs(client, experiment, database if name == "sql" else None)
        assert isinstance(runs, SqliteRuns) == (name == "sql")
        first, second, deleted = (runs.create(own, 5, {"key": own}) for own in "abc")
        settings = {"lr": "0.1", "long": "é" * 9000}
        runs.write([Update(first, settings, points, {"config.json": "é"}, tags=settings)])
        odd = [("curve", math.nan, 10, 1), ("size", math.inf, 10, 1)]
        runs.write([Update(second, points=odd, status="KILLED", ended=30)])
        again = [points[0], ("size", 4, 30, 0)]
        end = Update(first, {}, again, {}, [file], {"lr": "new"}, "FINISHED", 40)
        runs.write([end, Update(second, status="RUNNING")])
        client.delete_run(deleted)
        assert {run.id for run in runs.find()} == {first, second}
        assert sorted(runs.find()) == sorted(Runs(client, experiment).find())
        found.append([stored(database, name, run) for run in (first, second)])
    assert found[0] == found[1]
    assert found[0][0]["files"] == {"config.json": "é", "result.json": "{}"}
    assert len(found[0][0]["metrics"]) == 4


def stored(database, experiment, run):
    """Every column of every row that belongs to the run, and its files."""
    with closing(sqlite3.connect(database)) as connection:
        tables = {}
        for table in ("runs", "params", "tags", "metrics", "latest_metrics"):
            cursor = connection.execute(f"SELECT * FROM {table} WHERE run_uuid = ?", [run])
            names = [column for column, *_ in cursor.description]
            rows = (dict(zip(names, row, strict=True)) | {"experiment_id": None} for row in cursor)
            tables[table] = sorted(
                str(r).replace(f"{experiment}/", "").replace(run, "") for r in rows
            )
    files = (database.parent / "mlartifacts" / experiment / run / "artifacts").glob("*")
    return tables | {"files": {path.name: path.read_text("utf-8") for path in files}}
