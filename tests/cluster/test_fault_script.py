"""Kill the driver or a worker at seeded random moments, and cut off the tracking server.

The long form: FAULT_KILLS=50 .venv/bin/pytest -s tests/cluster/test_fault_script.py
"""

import os
import random
import subprocess
import sys
import time
import urllib.request
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from mlflow import MlflowClient

from processes import environment, family, free_port, kill, wait_until
from shortcutbench.sweep.combining import MIN_PACK
from shortcutbench.tracking.client import OFFLINE

KILLS = int(os.environ.get("FAULT_KILLS", "4"))
SEED = int(os.environ.get("FAULT_SEED", "0"))
OUT = Path("runs/tiny")
STEPS = 100


class Server:
    def __init__(self, folder):
        self.port = free_port()
        self.address = f"http://127.0.0.1:{self.port}"
        self.variables = environment(folder / "home") | OFFLINE
        self.variables["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
        self.process = None

    def start(self):
        command = [sys.executable, "-m", "mlflow", "server", "--workers=1", f"--port={self.port}"]
        command.append("--backend-store-uri=sqlite:///runs/mlflow.db")
        silent = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen(command, env=self.variables, **silent)
        wait_until(self._answers)

    def cut(self):
        if self.process:
            kill(family(self.process))
            self.process.wait()
        self.process = None

    def _answers(self):
        with suppress(OSError):
            return urllib.request.urlopen(f"{self.address}/health", timeout=5)


@pytest.fixture
def server(mirrored, tmp_path, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "*")
    made = Server(tmp_path)
    made.start()
    yield made
    made.cut()


def busy_workers(driver):
    """The driver's workers that hold a trial."""
    busy = []
    for process in family(driver)[1:]:
        with suppress(psutil.Error):
            if any("/trials/" in f.path and f.path.endswith(".lock") for f in process.open_files()):
                busy.append(process)
    return busy


def test_no_fault_loses_or_repeats_a_finished_trial(server, start_bench, sweep, sweep_file, bench):
    rng = random.Random(SEED)
    victims = [["driver", "worker", "worker by SIGTERM"][n % 3] for n in range(KILLS)]
    rng.shuffle(victims)
    # The seeds of a batch size form a pack, but with micro-batches each trains alone.
    file = sweep_file(f"""method: {{name: sample_paced, brake: brake}}
train:
  steps: {STEPS}
  lr: 0.05
  schedule: cosine
  batch_size: {{grid: {list(range(16, 16 + max(2, KILLS // 2)))}}}
  micro_batch_size: {{grid: [null, 8]}}
seeds: {list(range(MIN_PACK))}""")
    straight = sweep(file, "--out", "straight", name="straight")
    Path("brake").touch()
    log = Path("driver.log").open("a")  # noqa: SIM115
    flags = ["--tracking-uri", server.address, "--checkpoint-every", 0.5]
    finished, orphans = {}, []

    def note_finished():
        for result in OUT.glob("trials/*/result.json"):
            assert finished.setdefault(result, result.read_bytes()) == result.read_bytes()

    driver = start_bench("sweep", file, *flags, stderr=log)
    for number, victim in enumerate(victims):
        if victim == "driver" and rng.random() < 0.25:
            time.sleep(rng.uniform(0, 10))  # Perhaps while it plans, or starts Ray.
        else:
            wait_until(lambda driver=driver: driver.poll() is not None or busy_workers(driver))
            time.sleep(rng.uniform(0, 3))
        if number % 10 == 1:
            server.cut()
        elif number % 10 == 5:
            server.start()
        assert driver.poll() is None, "the sweep ended before all its faults"
        if victim == "driver":
            orphans += family(driver)
            driver.kill()
            driver = start_bench("sweep", file, *flags, stderr=log)
        else:
            workers = []
            wait_until(lambda d=driver, found=workers: found.extend(busy_workers(d)) or found)
            worker = rng.choice(workers)
            worker.kill() if victim == "worker" else worker.terminate()
            worker.wait(60)
        note_finished()

    server.cut()
    Path("brake").unlink()
    assert driver.wait(timeout=600) == 0, Path("driver.log").read_text()
    note_finished()
    server.start()
    final = sweep(file, "--tracking-uri", server.address)
    note_finished()
    kill(orphans)

    assert (final.code, final.out, final.err.count("started")) == (0, straight.out, 0)
    trials, undisturbed = (bench("trials", f, "--format", "json").json() for f in (OUT, "straight"))
    assert [t["test.loss"] for t in trials] == [t["test.loss"] for t in undisturbed]
    resumed = sum(trial["resumed_from_step"] > 0 for trial in trials)
    assert resumed
    assert len(finished) == len(trials)
    assert not [*OUT.rglob("checkpoint*"), *OUT.rglob("*.draft")]

    client = MlflowClient(server.address)
    runs = client.search_runs([client.get_experiment_by_name("tiny").experiment_id])
    found = sorted((run.data.tags["trial_key"], run.info.status) for run in runs)
    assert found == sorted((trial["key"], "FINISHED") for trial in trials)
    for run in runs:
        curve = client.get_metric_history(run.info.run_id, "curves/val.acc")
        assert [point.step for point in curve] == list(range(10, STEPS + 1, 10))
    print(f"killed {dict(Counter(victims))}; {resumed} of {len(trials)} trials resumed")
