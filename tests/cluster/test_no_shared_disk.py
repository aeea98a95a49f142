"""Ray nodes that see neither the command's files nor each other's, around a real S3 server."""

import json
import os
import tempfile
from pathlib import Path

import pytest

from commands import write_waterbirds
from object_store import SECRET, client_variables, s3_server
from processes import BENCH, family, kill, wait_until
from ray_cluster import ADDRESS, HEAD, empty_cluster, ended

OUT = "s3://runs/sweep"
PLUGIN = """
import os
import time
from pathlib import Path

from pace import SECONDS
from shortcutbench_methods import GroupDRO


class Waiting(GroupDRO):
    name = "waiting"
    strength: Path

    def setup(self, trainer):
        super().setup(trainer)
        trainer.lr_scale = float(self.strength.read_text())

    def step(self, trainer, batch):
        if (signals := os.environ.get("SIGNALS")) and Path(signals, "brake").exists():
            time.sleep(SECONDS)
            if trainer.step > 20:
                Path(signals, os.environ["NODE"]).touch()
        super().step(trainer, batch)
"""
HIDE = """for folder in $HIDDEN; do mount -t tmpfs none "$folder"; done
mkdir -p "$HOME"; cd /; exec "$@"
"""


@pytest.fixture
def cluster(tmp_path):
    with empty_cluster(tmp_path / "home") as made, s3_server(tmp_path / "s3", made.enter) as port:
        made.variables |= client_variables(port)
        made.add_node(HEAD, "--head", "--num-cpus=0", f"--temp-dir={made.scratch}")
        yield made


def test_a_sweep_survives_the_loss_of_a_node_and_its_disk(
    cluster, sweep, sweep_file, bench, tmp_path, tmp_path_factory, monkeypatch
):
    write_waterbirds(tmp_path / "birds")
    Path("library").mkdir()
    Path("library/pace.py").write_text("SECONDS = 0.1")
    Path("waiting.py").write_text(PLUGIN)
    Path("strength.txt").write_text("0.5")
    file = sweep_file("""plugins: waiting.py
dataset: {name: waterbirds, root: birds}
method: {name: waiting, strength: strength.txt}
train: {steps: 600, lr: 0.05, schedule: cosine}
seeds: [0, 1, 2]""")
    monkeypatch.syspath_prepend(tmp_path / "library")
    straight = sweep(file, "--out", "straight")
    assert straight.code == 0, straight.err

    with tempfile.TemporaryDirectory(dir="/tmp") as signals:
        hidden = f"{tmp_path_factory.getbasetemp()} {cluster.scratch}"
        prefix = ("unshare", "--mount", "sh", "-ec", HIDE, "sh")
        nodes = {
            name: cluster.add_node(
                ip, f"--address={ADDRESS}", prefix=prefix, HIDDEN=hidden, SIGNALS=signals, NODE=name
            )
            for name, ip in (("one", "127.0.0.3"), ("two", "127.0.0.4"))
        }
        Path(signals, "brake").touch()
        path = os.pathsep.join([str(tmp_path / "library"), os.environ.get("PYTHONPATH", "")])
        own = {"BENCH_CACHE": "", "PYTHONPATH": path}
        command = cluster.sweep(file, "--out", OUT, "--checkpoint-every", 0.5, **own)
        wait_until(lambda: command.poll() or all(Path(signals, name).exists() for name in nodes))
        kill(family(nodes["two"]))
        Path(signals, "brake").unlink()
        code, out, err = ended(command)

    assert (code, out) == (0, straight.out), err
    assert err.count("lost the worker of") == err.count("started: features") == 1
    assert err.count("sending the images") == 1
    listing = cluster.start(*BENCH, "trials", OUT, "--format", "json", BENCH_LOCAL_CACHE="empty")
    trials = json.loads(ended(listing)[1])
    assert sorted(trial["resumed_from_step"] > 0 for trial in trials) == [False, False, True]
    undisturbed = bench("trials", "straight", "--format", "json").json()
    assert [trial["test.loss"] for trial in trials] == [t["test.loss"] for t in undisturbed]

    logs = (path for path in Path(cluster.scratch).rglob("*") if path.is_file())
    assert not any(SECRET.encode() in path.read_bytes() for path in logs)
    assert SECRET not in err
