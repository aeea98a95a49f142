"""The command as a process of its own, with a real Ray."""

import ipaddress
import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from mlflow import MlflowClient

from processes import Watcher, environment


def is_loopback(address):
    return ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback


def test_a_sweep_on_ray(start_bench, sweep_file, bench, tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "cache"))
    file = sweep_file("""runs:
  - method: {name: sample_faulty, fault: {grid: [nan, raise]}}
  - {method: sample_spy, seeds: [0, 1, 2, 3, 4]}
  - {method: cpt, train: {lr: {grid: [0.1, 0.2, 0.3, 0.4]}}}""")
    command = start_bench("sweep", file)
    watcher = Watcher(command, addresses=True)
    watcher.until(lambda: command.poll() is not None)
    out, err = command.communicate()

    assert command.returncode == 1, err
    assert out == bench("table", "runs/tiny").out
    assert "Traceback" not in err
    assert "mlflow" not in err, "MLflow was imported before it was configured"
    trials = bench("trials", "runs/tiny", "--format", "json").json()
    assert [trial["status"] for trial in trials] == ["diverged", "failed"] + ["finished"] * 9
    assert trials[1]["error"] == "ValueError: as requested"
    workers = {trial["events.process"] for trial in trials[2:7]}
    assert command.pid not in workers
    assert len(workers) < 5

    assert any("raylet" in line for line in watcher.command_lines)
    # This is the process that would ask the clouds' metadata addresses.
    assert not any("dashboard/dashboard.py" in line for line in watcher.command_lines)
    assert watcher.addresses
    assert [address for address in watcher.addresses if not is_loopback(address)] == []
    assert watcher.survivors() == []

    client = MlflowClient(f"sqlite:///{tmp_path}/runs/mlflow.db")
    runs = client.search_runs([client.get_experiment_by_name("tiny").experiment_id])
    by_key = {run.data.tags["trial_key"]: run for run in runs}
    assert len(runs) == len(by_key) == 11
    for trial in trials[7:]:
        logged = by_key[trial["key"]].data
        assert float(logged.params["train.lr"]) == trial["train.lr"]
        assert logged.metrics["test.loss"] == trial["test.loss"]

    bench("sweep", file, "--inline", "--out", "inline", "--set", "runs=[{method: sample_spy}]")
    (inline,) = bench("trials", "inline", "--format", "json").json()
    assert (inline["key"], inline["test.loss"]) == (trials[2]["key"], trials[2]["test.loss"])


@pytest.mark.parametrize("flags", [[], ["--inline"]], ids=["ray", "inline"])
def test_live_progress_and_ctrl_c(start_bench, sweep_file, sweep, bench, mirrored, flags):
    file = sweep_file("method: {name: sample_faulty, fault: hang, cure: cure}")
    screen, terminal = pty.openpty()
    os.set_blocking(screen, False)
    command = start_bench("sweep", file, "--set", "train.steps=900", *flags, stderr=terminal)
    client, shown = mirrored, []

    def has_curves_and_a_bar():
        assert command.poll() is None
        with suppress(BlockingIOError):
            shown.append(os.read(screen, 2**16))
        experiment = client.get_experiment_by_name("tiny")
        runs = client.search_runs([experiment.experiment_id]) if experiment else []
        return runs and "curves/val.acc" in runs[0].data.metrics and b"/900" in b"".join(shown)

    def status():
        (run,) = client.search_runs([client.get_experiment_by_name("tiny").experiment_id])
        (trial,) = bench("trials", "runs/tiny", "--format", "json").json()
        return trial["status"], run.info.status

    watcher = Watcher(command)
    watcher.until(has_curves_and_a_bar)
    assert status() == ("running", "RUNNING")
    command.send_signal(signal.SIGINT)
    assert command.wait(timeout=60) == 130
    assert watcher.survivors() == []
    assert status() == ("stopped", "KILLED")

    Path("cure").touch()
    assert sweep(file, train__steps=900).code == 0
    assert status() == ("finished", "FINISHED")
    assert bench("trials", "runs/tiny", "--format", "json").json()[0]["resumed_from_step"] > 0


@pytest.mark.slow
def test_trials_with_half_a_gpu_share_one(tmp_path):
    """The GPU is only declared, which is all that Ray's scheduling looks at."""
    variables = environment(tmp_path / "home") | {"CUDA_VISIBLE_DEVICES": "0"}
    script = "import half_gpus; half_gpus.run_two()"
    subprocess.run([sys.executable, "-c", script], env=variables, check=True, timeout=240)
    assert [path.read_text() for path in tmp_path.glob("*.seen")] == ["cuda:0", "cuda:0"]
