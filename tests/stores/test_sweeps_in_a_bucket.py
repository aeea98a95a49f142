"""Sweeps whose records and stages lie in a real S3 server. Each machine has a folder of its own."""

import os
import shutil
import subprocess
import time
from pathlib import Path
from subprocess import PIPE
from uuid import uuid4

import numpy as np
import pytest
from pyarrow.fs import FileSelector, S3FileSystem

from object_store import BUCKET, SECRET, Proxy, client_variables, s3_server
from processes import BENCH, environment
from shortcut_table import shortcut_table, write_table_sweep
from shortcutbench import InputError, open_results
from shortcutbench.addresses import working_folder
from shortcutbench.inputs import shards
from shortcutbench.stores import folders, objects
from shortcutbench.train import checkpoint, evaluator

pytestmark = pytest.mark.slow
WIDE = {"backbone": {"name": "mlp", "widths": [160, 160]}, "tuning": "full"}
"""Its weights are too large to lie in a record's own archive."""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as port:
        yield port


class Store(Proxy):
    def __init__(self, port, monkeypatch):
        super().__init__(port)
        self._monkeypatch, self.prefix = monkeypatch, f"{BUCKET}/{uuid4().hex[:8]}"
        for name, value in client_variables(self.port).items():
            monkeypatch.setenv(name, value)
        self.out = f"s3://{self.prefix}/out"
        self.files = S3FileSystem(endpoint_override=f"http://127.0.0.1:{port}", region="us-east-1")
        monkeypatch.setenv("BENCH_CACHE", f"s3://{self.prefix}/cache")
        self.move_to("first")

    def move_to(self, machine):
        self._monkeypatch.setenv("BENCH_LOCAL_CACHE", str(Path(machine).absolute()))
        self.requests.clear()

    def names(self):
        found = self.files.get_file_info(FileSelector(self.prefix, True, True))
        return sorted(own.path.removeprefix(f"{self.prefix}/") for own in found if own.is_file)

    def fetched(self, part):
        return [path for method, path in self.requests if method == "GET" and part in path]


@pytest.fixture
def store(server, monkeypatch):
    made = Store(server, monkeypatch)
    yield made
    made.close()


def scores(folder):
    return open_results(folder).trials()[["key", "status", "test.loss"]].to_numpy().tolist()


def test_a_machine_with_an_empty_disk_trains_nothing_and_reads_all(store, sweep, bench):
    file = write_table_sweep(model=WIDE, method={"grid": ["erm", "jtt"]}, seeds=[0, 1])
    first = sweep(file, "--out", store.out)
    assert first.code == 0, first.err
    assert f"into {store.out}" in first.err
    assert first.out == sweep(file, "--out", "local").out

    store.move_to("second")
    again = sweep(file, "--out", store.out)
    assert (again.out, "0 of 4 trials to run" in again.err) == (first.out, True)
    store.move_to("third")
    assert bench("table", store.out).out == bench("table", "local").out
    assert bench("report", store.out).out.strip() == "runs/table/report/index.html"
    assert f"bench pick {store.out}" in Path("runs/table/report/index.html").read_text()
    assert bench("archive", store.out).code == bench("pick", store.out).code == 0
    assert (store.fetched("weights"), store.fetched("evaluated")) == ([], [])

    assert bench("export", store.out).out.strip() == "runs/table/bundle"
    assert len(store.fetched("weights")) == 1
    assert bench("predict", "runs/table/bundle", "table.csv").code == 0
    assert bench("audit", store.out, "--out", "audit").code == 0

    store.move_to("fourth")
    reselected = sweep(file, "--out", store.out, select="acc")
    assert "4 trials select among stored weights" in reselected.err
    assert "started: earlier run" not in reselected.err
    assert reselected.out == sweep(file, "--out", "local", select="acc").out
    everything = [path.read_bytes() for path in Path().rglob("*") if path.is_file()]
    assert not any(SECRET.encode() in content for content in everything)


def test_small_weights_are_unpacked_when_read_and_outlast_an_amendment(store, sweep, bench):
    assert sweep(write_table_sweep(), "--out", store.out).code == 0
    store.move_to("second")
    assert bench("table", store.out).code == 0
    (trial,) = (working_folder(store.out) / "trials").iterdir()
    assert not (trial / "weights").exists()
    folders.publish(trial, is_finished=True, amends=True)
    store.move_to("third")
    assert bench("export", store.out).code == 0
    assert not store.fetched("weights")


def test_small_weights_that_were_cleared_away_are_fetched_again(store, sweep, bench):
    assert sweep(write_table_sweep(), "--out", store.out).code == 0
    (weights,) = working_folder(store.out).glob("trials/*/weights")
    shutil.rmtree(weights)
    assert bench("export", store.out).code == 0


def test_an_archive_with_a_wrong_byte_counts_as_missing(store):
    (folder := working_folder(store.out) / "trial").mkdir(parents=True)
    (folder / "result.json").write_text(str([*range(300)]))
    folders.publish(folder, is_finished=True)
    archive = objects.Remote(f"{store.out}/trial.zip")
    content = bytearray(archive.read())
    content[45] ^= 0xFF  # Among the first compressed bytes.
    archive.write(bytes(content))
    store.move_to("second")
    folders.refresh(folder := working_folder(store.out) / "trial", "result.json")
    assert not (folder / "result.json").exists()


def test_a_published_checkpoint_comes_back_only_with_its_own_history(store):
    (folder := working_folder(store.out) / "trial").mkdir(parents=True)
    (folder / "history.jsonl").write_text("up to the checkpoint")
    (folder / "checkpoint").write_bytes(bytes(70_000))
    folders.publish(folder, is_finished=False)
    folders.begin_anew(folder, resumes=False)
    (folder / "checkpoint").unlink()
    (folder / "history.jsonl").write_text("of a new start")
    folders.refresh(folder)
    assert folders.fetch(folder, "checkpoint").exists()
    assert (folder / "history.jsonl").read_text() == "up to the checkpoint"


def test_a_search_goes_on_from_another_machine(store, sweep):
    train = {"lr": {"loguniform": [1e-3, 1]}}
    file = write_table_sweep(train=train, seeds=[0, 1], search={"draws": 3, "seeds": 1})
    first = sweep(file, "--out", store.out)
    store.move_to("second")
    again = sweep(file, "--out", store.out)
    assert (again.code, again.out, "started:" in again.err) == (0, first.out, False)


@pytest.mark.parametrize("rates", [[0.03], [0.01, 0.02, 0.03, 0.04, 0.05, 0.06]])
def test_a_trial_or_a_pack_resumes_on_another_machine(store, sweep, monkeypatch, rates):
    model = WIDE if len(rates) == 1 else WIDE | {"backbone": {"name": "mlp", "widths": [64, 64]}}
    file = write_table_sweep(model=model, train={"lr": {"grid": rates}})
    assert sweep(file, "--out", "local").code == 0
    evaluate = evaluator.Evaluator.evaluate

    def stopping(self, means):
        evaluate(self, means)
        if self.loop.trainer.step == 20:
            checkpoint.stop_requested.set()

    with monkeypatch.context() as patch:
        patch.setattr(evaluator.Evaluator, "evaluate", stopping)
        with pytest.raises(checkpoint.StoppedError):
            sweep(file, "--out", store.out)
    checkpoint.stop_requested.clear()
    assert any("unfinished.large" in name for name in store.names())

    store.move_to("second")
    assert sweep(file, "--out", store.out).code == 0
    assert open_results(store.out).trials().resumed_from_step.tolist() == [20] * len(rates)
    assert scores(store.out) == scores("local")
    assert [name for name in store.names() if "unfinished" in name] == []


def test_a_stage_goes_on_from_the_shards_of_a_lost_machine(store, sweep, monkeypatch):
    file = write_table_sweep(shortcut_table(4 * shards.SHARD_ROWS))
    fill, filled = shards.Shard.fill, []

    def dying(self, *arguments):
        if len(filled) == limit:
            raise RuntimeError("lost")
        filled.append((self.split, self.rows))
        fill(self, *arguments)

    monkeypatch.setattr(shards.Shard, "fill", dying)
    limit = 3
    assert sweep(file, "--out", store.out).code == 1
    store.move_to("second")
    limit = None
    assert sweep(file, "--out", store.out).code == 0
    assert len(filled) == len({*filled}) == 4
    assert [name for name in store.names() if ".shards" in name] == []
    monkeypatch.setenv("BENCH_CACHE", "plain")
    assert sweep(file, "--out", "local").code == 0
    assert scores(store.out) == scores("local")


def test_a_store_that_is_away_for_a_while_costs_nothing(store, sweep):
    file = write_table_sweep(model=WIDE, seeds=[0, 1, 2])
    began = []

    def drops(method, path):
        if method == "PUT" and "weights" in path:
            began.append(time.monotonic())
        return bool(began) and time.monotonic() - began[0] < float(os.getenv("STORE_AWAY", 3))

    store.drops = drops
    done = sweep(file, "--out", store.out)
    assert (done.code, done.err.count("started: erm")) == (0, 3), done.err
    assert len(began) > 3
    store.move_to("second")
    assert sweep(file, "--out", "local").code == 0
    assert scores(store.out) == scores("local")


def test_a_refused_write_shows_no_half_trial_and_loses_no_finished_one(
    store, sweep, bench, monkeypatch
):
    file = write_table_sweep(model=WIDE)
    monkeypatch.setattr(objects, "PATIENCE_SECONDS", 0.3)
    store.drops = lambda method, path: method == "PUT" and "weights" in path
    done = sweep(file, "--out", store.out)
    assert (done.code, "No finished work is lost" in done.err) == (1, True)
    assert any("evaluated.zip" in name for name in store.names())
    store.move_to("second")
    assert open_results(store.out).trials().status.tolist() == ["pending"]

    store.move_to("first")
    store.drops = lambda method, path: False
    again = sweep(file, "--out", store.out)
    assert (again.code, "started:" in again.err) == (0, False)
    store.move_to("second")
    assert bench("export", store.out).code == 0


def test_a_failure_is_recorded_and_a_deleted_or_damaged_trial_is_trained_again(store, sweep):
    file = write_table_sweep(model=WIDE, seeds=[0, 1])
    assert sweep(file, "--out", store.out).code == 0
    deleted, damaged = (name for name in store.names() if name.count("/") == 2 and "out/" in name)
    store.files.delete_file(f"{store.prefix}/{deleted}")
    with store.files.open_output_stream(f"{store.prefix}/{damaged}") as stream:
        stream.write(b"PK, but no more")
    assert "2 of 2 trials to run" in sweep(file, "--out", store.out).err

    assert (
        sweep(file, "--out", store.out, method={"name": "sample_faulty", "fault": "raise"}).code
        == 1
    )
    store.move_to("second")
    assert open_results(store.out).trials().status.tolist() == ["failed"] * 2


def test_a_trial_whose_large_predictions_are_lost_is_trained_again(store, sweep, bench):
    file = write_table_sweep(shortcut_table(12_000))
    assert sweep(file, "--out", store.out).code == 0
    (lost,) = (name for name in store.names() if "predictions" in name)
    store.files.delete_file(f"{store.prefix}/{lost}")
    store.move_to("second")
    assert "missing or damaged" in bench("table", store.out, "--intervals").err
    assert "1 of 1 trials to run" in sweep(file, "--out", store.out).err
    store.move_to("third")
    assert bench("table", store.out, "--intervals").err == ""


def test_two_commands_on_one_prefix_end_with_whole_records(store, sweep, bench, tmp_path):
    file = write_table_sweep(model=WIDE, method={"grid": ["erm", "jtt"]}, seeds=[0, 1, 2, 3])
    variables = environment(tmp_path / "home")
    command = [*BENCH, "sweep", file, "--inline", "--out", store.out]
    store.delay = 0.03
    both = [
        subprocess.Popen(
            command, env=variables | {"BENCH_LOCAL_CACHE": name}, stdout=PIPE, text=True
        )
        for name in ("one", "two")
    ]
    tables = [process.communicate(timeout=300)[0] for process in both]
    assert [process.returncode for process in both] == [0, 0]
    written = [path for method, path in store.requests if method == "PUT" and ".zip" in path]
    assert len(written) > len({*written}), "no work was done twice"
    store.delay = 0
    assert tables == [sweep(file, "--out", "local").out] * 2
    assert scores(store.out) == scores("local")
    for key, *_ in scores("local")[::4]:
        assert bench("export", store.out, "--trial", key, "--replace").code == 0


def test_writers_of_one_folder_never_mix_their_attempts(store):
    def attempt(n):
        folder = working_folder(store.out) / "trial"
        folder.mkdir(parents=True, exist_ok=True)
        for name in ("result.json", "a.bin", "b.bin"):
            (folder / name).write_bytes(bytes([n]) * 70_000)
        folders.publish(folder, is_finished=True)

    attempt(0)
    store.move_to("reader")
    folders.refresh(read := working_folder(store.out) / "trial", "result.json")
    store.move_to("second")
    attempt(2)
    store.move_to("reader")
    folders.fetch_all(read)
    assert {np.fromfile(path, np.uint8)[0] for path in read.glob("[!.]*")} == {0}
    folders.refresh(read, "result.json")
    folders.fetch_all(read)
    assert [np.fromfile(path, np.uint8)[0] for path in read.glob("[!.]*")] == [2] * 3

    store.move_to("late")
    (late := working_folder(store.out) / "trial").mkdir(parents=True)
    (late / "result.json").write_bytes(b"failed")
    folders.publish(late, is_finished=False)
    folders.refresh(late, "result.json")
    assert (late / "result.json").read_bytes()[0] == 2


@pytest.mark.parametrize(
    ("out", "variables", "problem"),
    [
        ("s3://runs/x", {"AWS_SECRET_ACCESS_KEY": "a-wrong-secret"}, "cannot use s3://runs/x"),
        ("s3://runs/x", {"AWS_ACCESS_KEY_ID": "nobody"}, "cannot use s3://runs/x"),
        ("s3://absent/x", {}, "cannot use s3://absent/x"),
        ("local", {"BENCH_CACHE": "s3://absent/x"}, "cannot use s3://absent/x"),
        (f"s3://key:{SECRET}@runs/x", {}, "cannot hold a login"),
        ("ftp://runs/x", {}, "Give a folder, s3://BUCKET/PATH"),
        ("s3://runs/../x", {}, "Give a folder, s3://BUCKET/PATH"),
    ],
)
def test_a_bad_store_is_refused_before_training(store, sweep, monkeypatch, out, variables, problem):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    done = sweep(write_table_sweep(), "--out", out)
    assert (done.code, problem in done.err, "started:" in done.err) == (2, True, False), done.err
    assert "secret-4e1f" not in done.err
    assert "a-wrong-secret" not in done.err


def test_readers_name_what_is_wrong(store, bench):
    assert f"{store.out} holds no sweep.json" in bench("table", store.out).refusal()
    store.drops = lambda method, path: True
    with pytest.raises(InputError, match="cannot use s3://"):
        open_results(store.out)


def test_only_records_and_stages_go_to_a_bucket(store, sweep, bench):
    assert sweep(write_table_sweep(), "--out", "local").code == 0
    for command, flag in (("export", "--out"), ("report", "--out"), ("archive", "--to")):
        assert "is an address" in bench(command, "local", flag, store.out).refusal()
    assert not Path("s3:").exists()


def test_the_doctor_tries_the_bucket(store, bench):
    done = bench("doctor", "--out", store.out, "--seconds", 0)
    assert done.out.count(f"{store.out} can be written and read") == 2
    assert bench("doctor", "--out", "s3://absent/x", "--seconds", 0).code == 1
