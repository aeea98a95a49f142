"""Ray's autoscaler, whose fake provider starts nodes with declared GPUs on this machine."""

import json
import sys
from pathlib import Path

import pytest

from processes import wait_until
from ray_cluster import empty_cluster, ended, printed
from shortcut_table import write_table_sweep

ADDRESS = "127.0.0.1:6379"
HEAD_ID = "f" * 51 + "00000"
"""As the fake provider has it."""
EVERY_NODE = {"TPU": 0, "object_store_memory": 100_000_000}
KINDS = {
    "ray.head.default": (0, {"CPU": 1}),
    "small": (2, {"CPU": 1, "GPU": 1, "small": 1}),
    "large": (1, {"CPU": 8, "GPU": 2}),
}
CONFIG = {
    "cluster_name": "test",
    "max_workers": 3,
    "idle_timeout_minutes": 60,
    # The type `fake_multinode` needs a file of defaults that Ray's wheel lacks.
    "provider": {
        "type": "external",
        "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
        "gcs_address": ADDRESS,
        "launch_multiple": True,
        "use_node_id_as_ip": True,
        "disable_node_updaters": True,
        "disable_launch_config_check": True,
    },
    "head_node_type": "ray.head.default",
    "available_node_types": {
        name: {"max_workers": most, "resources": resources | EVERY_NODE, "node_config": {}}
        for name, (most, resources) in KINDS.items()
    },
    "file_mounts": {},
    "cluster_synced_files": [],
    **{
        f"{kind}_commands": [] for kind in ("initialization", "setup", "head_setup", "worker_setup")
    },
    **{f"{kind}_start_ray_commands": [] for kind in ("head", "worker")},
}
PLUGIN = """
import time
from pathlib import Path

import ray
from torch import nn

from shortcutbench import Architecture
from shortcutbench.sweep.backends.devices import Gpu
from shortcutbench.sweep.machine import ResourceRequest

# The GPUs are only declared, so the CPU stands in for them.
Gpu.inspect = lambda device: Gpu("declared")
ResourceRequest.device = "cpu"


class Paced(nn.Linear):
    def forward(self, vectors):
        brake = Path("{brake}")
        for gpu in ray.get_gpu_ids():
            if brake.exists():
                (brake / f"{{ray.get_runtime_context().get_node_id()}}.{{gpu}}").touch()
            while brake.exists():
                time.sleep(0.1)
        return super().forward(vectors)


class Slow(Architecture):
    name = "slow"
    modalities = ("vectors",)

    def build(self, shape):
        return Paced(shape[0], 4)
"""
OTHER_JOB = f"""
import time
from pathlib import Path

import ray

ray.init(address="{ADDRESS}")
shares = [{{"CPU": 1, "GPU": 1, "small": 1}}] * 2 + [{{"GPU": 2}}]
kept, *lent = groups = [ray.util.placement_group([share]) for share in shares]
assert all(group.wait(200) for group in groups)
print("holding every GPU", flush=True)
while not Path("release").exists():
    time.sleep(0.1)
for group in lent:
    ray.util.remove_placement_group(group)
time.sleep(600)
"""


@pytest.fixture
def cluster(tmp_path):
    """The head alone, which has a CPU."""
    Path("autoscaler.json").write_text(json.dumps(CONFIG))
    with empty_cluster(tmp_path / "home") as made:
        # The provider gives its nodes no address, and this makes them take loopback's.
        made.variables |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
        made.variables |= {"RAY_enable_autoscaler_v2": "1", "AUTOSCALER_UPDATE_INTERVAL_S": "1"}
        options = ["--head", f"--temp-dir={made.scratch}", "--include-dashboard=false"]
        options.append(f"--autoscaling-config={tmp_path}/autoscaler.json")
        identity = {"RAY_CLOUD_INSTANCE_ID": HEAD_ID, "RAY_OVERRIDE_NODE_ID_FOR_TESTING": HEAD_ID}
        made.add_node("127.0.0.1", *options, RAY_FAKE_CLUSTER="1", **identity)
        yield made


def test_a_cluster_grows_from_no_worker_and_is_then_shared(cluster, sweep, bench, tmp_path):
    brake = tmp_path / "brake"
    Path("slow.py").write_text(PLUGIN.format(brake=brake))
    model = {"backbone": "slow", "tuning": "full"}
    file = write_table_sweep(plugins=["slow.py"], model=model, resources={})

    def start(seeds):
        brake.mkdir()
        return cluster.sweep(file, f"--set=seeds={seeds}", address=ADDRESS)

    def finish(command, at_once):
        """Returns the node of each GPU that was in use at one time, and the log."""
        wait_until(lambda: command.poll() is not None or len([*brake.iterdir()]) == at_once)
        nodes = [path.stem for path in brake.iterdir()]
        brake.rename(tmp_path / f"released{at_once}")
        code, _, err = ended(command)
        assert code == 0, err
        assert bench("trials", "runs/table").out.count("finished") == at_once
        return nodes, err

    nodes, err = finish(start([0, 1]), 2)
    assert "devices: 1 node with 1 CPU and 0 GPUs, and what the autoscaler adds" in err
    assert len({*nodes} - {HEAD_ID}) == 2

    other = cluster.start(sys.executable, "-c", OTHER_JOB)
    wait_until(lambda: other.poll() is not None or "holding every GPU" in printed(other)[0])
    command = start([2, 3, 4])
    waits = "waiting for 1 CPU and 1 GPU: other jobs hold"
    wait_until(lambda: command.poll() is not None or waits in printed(command)[1])
    Path("release").touch()
    nodes, err = finish(command, 3)
    assert err.index("3 of 3 trials to run") < err.index(waits)
    assert sorted(map(nodes.count, {*nodes})) == [1, 2]
    assert other.poll() is None, printed(other)
