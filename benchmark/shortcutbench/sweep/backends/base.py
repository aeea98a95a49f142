"""What a sweep asks of the place where it runs."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from shortcutbench.sweep.backends.devices import Gpu, why_no_gpu
from shortcutbench.sweep.jobs import Job, Listener
from shortcutbench.sweep.machine import Machine, ResourceRequest, counted
from shortcutbench.sweep.plan import Plan

T = TypeVar("T")


class Backend(ExitStack, ABC):
    """Whatever it starts ends with its `with` block."""

    def machine(self) -> Machine:
        return Machine.detect()

    def inspected(self) -> Machine:
        """With its devices in words, and what is wrong with them."""
        machine = self.machine()
        cards = {at: Gpu.inspect(at) for at in _gpus_of(machine)}
        counts = Counter(card.name for card in cards.values())
        gpus = [f"{count} x {name}" for name, count in counts.items()]
        devices = [counted(machine.cpus, "CPU"), *(gpus or [f"no GPU ({why_no_gpu()})"])]
        problems = (c.refusal(f"this machine, {at}") for at, c in cards.items() if c.problem)
        return replace(machine, devices=", ".join(devices), gpu_problem=next(problems, ""))

    def grown_for(self, requests: Collection[ResourceRequest]) -> Machine:
        """Once it has a node for each."""
        return self.machine()

    def places(self, request: ResourceRequest) -> int:
        """How many such jobs run at once."""
        return max(1, self.machine().places(request))

    def call(self, function: Callable[[], T], request: ResourceRequest | None = None) -> T:
        """Run it on a machine that trials run on. This process may be on a small one."""
        return function()

    def on_each_device(self, function: Callable[[str], T]) -> dict[str, T]:
        """By place: its answer on each free GPU, and on the CPU of each node that has none."""
        devices = _gpus_of(self.machine()) or ["cpu"]
        return {f"this machine, {device}": function(device) for device in devices}

    def require_access(self, plan: Plan, out: Path) -> None:
        """From now on, a node that takes work and cannot reach the sweep's files is bad input."""

    @abstractmethod
    def execute(self, jobs: Sequence[Job], listener: Listener) -> None:
        """Run every job to its end, or raise `StoppedError` after a signal."""


def _gpus_of(machine: Machine) -> list[str]:
    return [f"cuda:{index}" for index in range(machine.gpus)]
