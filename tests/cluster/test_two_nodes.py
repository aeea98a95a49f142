"""A real Ray cluster of two nodes."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from processes import BENCH, family, kill, wait_until
from ray_cluster import ADDRESS, HEAD, empty_cluster, ended


@pytest.fixture
def cluster(tmp_path):
    """The head alone."""
    with empty_cluster(tmp_path / "home") as made:
        made.add_node(HEAD, "--head", f"--temp-dir={made.scratch}")
        yield made


def test_a_sweep_survives_the_loss_of_a_node(
    cluster, sweep, sweep_file, bench, tmp_path, monkeypatch
):
    file = sweep_file("""method: {name: sample_paced, brake: brake}
train: {steps: 400, lr: 0.05, schedule: cosine}
seeds: [0, 1, 2]""")
    straight = sweep(file, "--out", "straight")
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "cache"))
    second = cluster.add_node("127.0.0.3", f"--address={ADDRESS}")

    Path("brake").touch()
    command = cluster.sweep(file, "--checkpoint-every", 1)
    # Each node has one CPU, so two running trials are one on each.
    wait_until(lambda: command.poll() or len([*Path("runs").rglob("checkpoint.safetensors")]) == 2)
    kill(family(second))
    Path("brake").unlink()
    code, out, err = ended(command)

    assert (code, out) == (0, straight.out), err
    assert err.count("lost the worker of") == 1
    assert err.count("started: features") == 1
    disturbed, undisturbed = (
        bench("trials", folder, "--format", "json").json() for folder in ("runs/tiny", "straight")
    )
    assert sorted(trial["resumed_from_step"] > 0 for trial in disturbed) == [False, False, True]
    assert [trial["test.loss"] for trial in disturbed] == [t["test.loss"] for t in undisturbed]


SLOW = """
import os
import time
from pathlib import Path

from torch import nn

from shortcutbench import Architecture


class Paced(nn.Linear):
    def forward(self, vectors):
        brake = Path("{brake}")
        if len(vectors) > 1 and brake.exists():
            (brake / str(os.getpid())).touch()
            while brake.exists():
                time.sleep(0.1)
        return super().forward(vectors)


class Slow(Architecture):
    name = "slow"
    modalities = ("vectors",)

    def build(self, shape):
        return Paced(shape[0], 4)
"""


def test_both_nodes_compute_one_stage_which_survives_the_loss_of_one(
    cluster, sweep, sweep_file, tmp_path, monkeypatch
):
    brake = tmp_path / "brake"
    Path("slow.py").write_text(SLOW.format(brake=brake))
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(40_000, 2)), columns=["x", "y"])
    table.assign(label=table["x"] > 0).to_csv("table.csv", index=False)
    file = sweep_file("""method: erm
plugins: [slow.py]
dataset: {name: table, path: table.csv, features: [x, y]}
model: {backbone: slow, tuning: head}""")
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "undisturbed"))
    assert sweep(file, "--out", "straight").code == 0
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "disturbed"))
    second = cluster.add_node("127.0.0.3", f"--address={ADDRESS}")

    code, out, err = ended(cluster.start(*BENCH, "doctor", "--address", ADDRESS, "--seconds=0"))
    assert (code, out.count("its locks work"), out.count("CPT took")) == (0, 4, 2), out + err

    brake.mkdir()
    command = cluster.sweep(file)
    # Each node has one CPU, so two workers are one on each.
    wait_until(lambda: command.poll() is not None or len([*brake.iterdir()]) == 2)
    kill(family(second))
    brake.rename(tmp_path / "released")
    code, _, err = ended(command)

    assert (code, err.count("lost the worker of features")) == (0, 1), err
    for split in ("train", "val", "test"):
        found = tmp_path.glob(f"*disturbed/features/*/{split}.npy")
        np.testing.assert_array_equal(*map(np.load, found), strict=True)


def test_jobs_tokens_and_a_node_that_cannot_see_the_records(cluster, sweep, sweep_file, tmp_path):
    file = sweep_file("method: {grid: [erm, cpt]}")
    straight = sweep(file, "--out", "straight")

    places = ["--out", tmp_path / "job", "--tracking-uri", f"sqlite:///{tmp_path}/runs/mlflow.db"]
    submit = ["ray", "job", "submit", "--address", "http://127.0.0.1:8265", "--"]
    # With no GPU and no autoscaler, the default is the CPU.
    default = "--set=resources.gpus=null"
    code, out, err = ended(cluster.start(*submit, *BENCH, "sweep", file, default, *places))
    assert code == 0, out + err
    assert "devices: 1 node with 1 CPU and 0 GPUs\n" in out
    assert straight.out in out
    assert json.loads((tmp_path / "job" / "sweep.json").read_text())["name"] == "tiny"

    code, _, err = ended(cluster.sweep(file, RAY_AUTH_TOKEN="wrong"))
    assert code == 2, err
    assert "cannot join the Ray cluster" in err

    hidden = tmp_path / "hidden"
    hidden.mkdir()
    hide = ["unshare", "--mount", "sh", "-c", f'mount -t tmpfs none {hidden} && exec "$@"', "sh"]
    # Planning goes to the node with more memory, so a trial is this one's first work.
    sizes = ["--num-cpus=2", "--memory=200000000"]
    cluster.add_node("127.0.0.3", f"--address={ADDRESS}", *sizes, prefix=hide)
    code, _, err = ended(cluster.sweep(file, "--out", hidden, "--set=resources.cpus=2"))
    assert code == 2, err
    assert f"(127.0.0.3) cannot see {hidden}, which holds the records" in err
    assert "failed" not in err
    assert not (hidden / "trials").exists()
