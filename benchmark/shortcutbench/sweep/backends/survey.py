"""What a cluster has, found out without taking any of its CPUs or GPUs."""

import json
import time
from collections import Counter
from contextlib import suppress
from functools import cached_property
from typing import Any

from shortcutbench.sweep.machine import Machine, Node, counted
from shortcutbench.sweep.memory import memory_limit

ANSWER_SECONDS = 30


class Survey:
    def __init__(self) -> None:
        self._memory: dict[str, int] = {}
        """By node."""

    def machine(self) -> Machine:
        nodes = [node for node in live_nodes() if node["Resources"].get("CPU")]
        self._ask_for_memory([node for node in nodes if node["NodeID"] not in self._memory])

        def sized(resources: str) -> list[Node]:
            amounts = ((node[resources], self._memory[node["NodeID"]]) for node in nodes)
            return [Node(int(n.get("CPU", 0)), int(n.get("GPU", 0)), size) for n, size in amounts]

        return Machine.of_cluster(sized("Resources"), sized("Free"), self._may_grow)

    def _ask_for_memory(self, nodes: list[dict[str, Any]]) -> None:
        """Ray's own figure follows a container's limit, but not a Slurm job's."""
        import ray

        ask = ray.remote(memory_limit).options
        tasks = [ask(num_cpus=0, scheduling_strategy=on(node)).remote() for node in nodes]
        ray.wait(tasks, num_returns=len(tasks), timeout=ANSWER_SECONDS)
        for node, task in zip(nodes, tasks, strict=True):
            limits = [int(node["Resources"].get("memory", 0))]
            with suppress(ray.exceptions.RayError):  # Its first job will show what is wrong.
                limits.append(ray.get(task, timeout=0.1))
            self._memory[node["NodeID"]] = min(limits)

    @cached_property
    def _may_grow(self) -> bool:
        """In doubt it may: a sweep then waits for a GPU and says so, and takes no CPU unasked."""
        from ray._private.ray_constants import DEBUG_AUTOSCALING_STATUS
        from ray.autoscaler.v2.utils import is_autoscaler_v2
        from ray.experimental.internal_kv import _internal_kv_get

        # A new head takes some seconds to write the report that `ray status` prints.
        deadline = time.monotonic() + ANSWER_SECONDS
        while not is_autoscaler_v2(fetch_from_server=True) and time.monotonic() < deadline:
            status = json.loads(_internal_kv_get(DEBUG_AUTOSCALING_STATUS) or "{}")
            if kinds := status.get("autoscaler_report", {}).get("active_nodes"):
                # Without an autoscaler, each node is a kind of its own, named after its id.
                return not {f"node_{node['NodeID']}" for node in live_nodes()} & kinds.keys()
            time.sleep(0.5)
        return True


def describe(machine: Machine) -> str:
    sizes = Counter((node.gpus, node.cpus) for node in machine.nodes)
    parts = [
        f"{counted(count, 'node')} with {counted(cpus, 'CPU')} and {counted(gpus, 'GPU')}"
        for (gpus, cpus), count in sorted(sizes.items(), reverse=True)
    ]
    if machine.may_grow:
        return ", ".join([*(parts or ["no worker yet"]), "and what the autoscaler adds"])
    return ", ".join(parts)


def live_nodes() -> list[dict[str, Any]]:
    """As Ray lists them, with the part of their resources that is `Free`."""
    import ray
    from ray._private.state import available_resources_per_node

    free = available_resources_per_node()
    # Ray learns what is free of a new node a moment after it has joined.
    alive = (node for node in ray.nodes() if node["Alive"])
    return [node | {"Free": free.get(node["NodeID"], node["Resources"])} for node in alive]


def on(node: dict[str, Any]) -> Any:
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    return NodeAffinitySchedulingStrategy(node["NodeID"], soft=True)
