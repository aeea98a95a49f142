"""What the machine or the cluster has, and what each job requests of it."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Self

from shortcutbench.config.resources import Resources
from shortcutbench.errors import InputError, SettingError
from shortcutbench.sweep.memory import MEMORY_PER_JOB, memory_limit

LIGHT_GPU_SHARE = 0.125
"""What a trial on cached features gets by default. Ray only schedules by it, and caps nothing."""
USE_THE_CPU = "To train on the CPU, add --set resources.gpus=0."


@dataclass(frozen=True)
class ResourceRequest:
    """One job's part of the machine."""

    cpus: float
    gpus: float
    max_threads: int | None = None

    @property
    def threads(self) -> int:
        return max(1, int(min(self.cpus, self.max_threads or self.cpus)))

    @property
    def device(self) -> str:
        return "cuda" if self.gpus else "cpu"

    def __str__(self) -> str:
        return counted(self.cpus, "CPU") + f" and {counted(self.gpus, 'GPU')}" * bool(self.gpus)


@dataclass(frozen=True)
class Node:
    cpus: int
    gpus: int
    memory: int

    @property
    def jobs_by_memory(self) -> int:
        return max(1, self.memory // MEMORY_PER_JOB)

    def jobs_by_gpus(self, gpus: float) -> float:
        return self.gpus * math.floor(1 / gpus) if gpus else math.inf

    def room(self, cpus: float, gpus: float) -> int:
        """How many such jobs Ray would run here at once."""
        return int(min(self.cpus / cpus, self.jobs_by_gpus(gpus)))


@dataclass(frozen=True)
class Machine(Node):
    """This computer, or a cluster with the most that any of its nodes has."""

    cluster: tuple[Node, ...] | None = None
    """The nodes that are up and have CPUs."""
    free: tuple[Node, ...] = ()
    """What other jobs leave of them."""
    may_grow: bool = False
    """Whether an autoscaler may add nodes. Ray does not tell of what kinds."""
    max_threads: int | None = None
    """For a job that does not say how many CPUs it wants: OMP_NUM_THREADS."""
    devices: str = field(default="", compare=False)
    """In words."""
    gpu_problem: str = ""
    """Why one of its cards cannot train, with the remedy."""

    @classmethod
    def detect(cls) -> Self:
        import joblib
        import torch

        # The variable may list a number for each level of nesting.
        limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
        return cls(
            # Unlike the standard library's count, joblib's respects a container's quota.
            cpus=joblib.cpu_count(),
            gpus=torch.cuda.device_count(),
            memory=memory_limit(),
            max_threads=int(limit) if limit.isdecimal() else None,
        )

    @classmethod
    def of_cluster(cls, nodes: Sequence[Node], free: Sequence[Node], may_grow: bool) -> Self:
        cpus = max((node.cpus for node in nodes), default=0)
        gpus = max((node.gpus for node in nodes), default=0)
        memory = max((node.memory for node in nodes), default=0)
        return cls(cpus, gpus, memory, tuple(nodes), tuple(free), may_grow)

    @property
    def nodes(self) -> tuple[Node, ...]:
        return (self,) if self.cluster is None else self.cluster

    def check(self, asked: Resources) -> None:
        """Ray would wait for ever for resources that do not exist."""
        where = "this machine" if self.cluster is None else "the cluster's largest node"
        if self.gpu_problem and asked.gpus != 0:
            raise InputError(f"{self.gpu_problem} {USE_THE_CPU}")
        for key, amount, most in (("cpus", asked.cpus, self.cpus), ("gpus", asked.gpus, self.gpus)):
            if amount and amount > most and not self.may_grow:
                raise SettingError(
                    f"resources.{key}",
                    f"found {amount:g}, but {where} has {most} {key[:3].upper()}s. "
                    f"Ask for at most {most}.",
                )
            if key == "gpus" and amount and amount > 1:
                problem = f"found {amount:g}, but a trial uses one GPU. Ask for at most 1."
                raise SettingError("resources.gpus", f"{problem} Other trials use the others.")
            if amount and (amount < 0.01 or (amount > 1 and amount % 1)):
                raise SettingError(
                    f"resources.{key}",
                    f"found {amount:g}. Ask for a whole number, or a fraction from 0.01 to 1.",
                )
        if asked.cpus and not (self.may_grow or self.places(self.request(asked, 1))):
            most = max(node.cpus for node in self.nodes if node.gpus)
            problem = f"found {asked.cpus:g}, but no node with a GPU has more than {most} CPUs."
            raise SettingError("resources.cpus", f"{problem} Ask for at most {most}.")

    def request(self, asked: Resources, jobs: int, is_light: bool = False) -> ResourceRequest:
        """Fill in the defaults: a GPU if there may be one, and the CPUs divided among the jobs."""
        gpus = self._gpus(asked, is_light)
        if asked.cpus:
            return ResourceRequest(asked.cpus, gpus)
        # On a cluster, the CPUs beside the other GPUs are left to whoever gets those.
        cpus = _cpus_each(self, gpus, math.inf if gpus and self.cluster else jobs)
        # With fewer threads a job still reserves its CPUs, or too many would run at once.
        return ResourceRequest(cpus, gpus, self.max_threads)

    def places(self, request: ResourceRequest) -> int:
        """How many such jobs run at once, on the nodes that are up."""
        return sum(node.room(request.cpus, request.gpus) for node in self.nodes)

    def workers(self, asked: Resources) -> int:
        """How many share a stage: one for each GPU, or else one for each node, with its threads."""
        return max(1, sum(node.gpus if self._gpus(asked) else 1 for node in self.nodes))

    def _gpus(self, asked: Resources, is_light: bool = False) -> float:
        if asked.gpus is not None:
            return asked.gpus
        return (LIGHT_GPU_SHARE if is_light else 1) if self.gpus or self.may_grow else 0


def counted(amount: float, noun: str) -> str:
    return f"{amount:g} {noun}{'s' * (amount != 1)}"


@lru_cache(maxsize=64)  # Every trial of a sweep asks.
def _cpus_each(machine: Machine, gpus: float, jobs: float) -> int:
    """The most that leave no place idle: on the whole nodes, and on what is free of them now."""
    shares = [_largest_share(nodes, gpus, jobs) for nodes in (machine.nodes, machine.free)]
    # Ray counts no memory, so only their CPUs keep too many jobs off a node that is short of it.
    crowded = (n for n in machine.nodes if n.jobs_by_memory < min(jobs, n.jobs_by_gpus(gpus)))
    return max(
        [min(filter(None, shares), default=1), *(n.cpus // n.jobs_by_memory for n in crowded)]
    )


def _largest_share(nodes: Sequence[Node], gpus: float, jobs: float) -> int | None:
    """With which as many jobs run as with one CPU each. None if none can run."""

    def at_once(cpus: int) -> float:
        return min(jobs, sum(min(node.room(cpus, gpus), node.jobs_by_memory) for node in nodes))

    if not (most := at_once(1)):
        return None
    return next(cpus for cpus in range(max(n.cpus for n in nodes), 0, -1) if at_once(cpus) == most)
