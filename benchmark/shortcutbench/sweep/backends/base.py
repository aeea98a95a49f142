"""What a sweep asks of the place where it runs."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from shortcutbench.sweep.backends.devices import Gpu, why_no_gpu
from shortcutbench.sweep.jobs import Job, Listener
from shortcutbench.sweep.machine import Machine, ResourceRequest
from shortcutbench.sweep.plan import Plan

T = TypeVar("T")


class Backend(ExitStack, ABC):
    """Whatever it starts ends with its `with` block."""

    def machine(self) -> Machine:
        return Machine.detect()

    def inspected(self) -> Machine:
        """With its devices in words, and what is wrong with them."""
        machine = self.machine()
        cards = self.on_each_device(Gpu.inspect, only_gpus=True)
        counts = Counter(card.name for card in cards.values())
        gpus = [f"{count} x {name}" for name, count in counts.items()] or [self._no_gpu()]
        cpus = f"{machine.cpus} CPU{'s' * (machine.cpus > 1)}"
        cpus += f" on each of up to {machine.nodes} nodes" if machine.nodes > 1 else ""
        problems = (
            f"{c.name} ({at}) cannot be used: {c.problem}" for at, c in cards.items() if c.problem
        )
        return replace(machine, devices=", ".join([cpus, *gpus]), gpu_problem=next(problems, ""))

    def places(self, request: ResourceRequest) -> int:
        """How many such jobs run at once."""
        return self.machine().places(request)

    def call(self, function: Callable[[], T], request: ResourceRequest | None = None) -> T:
        """Run it on a machine that trials run on. This process may be on a small one."""
        return function()

    def on_each_device(self, function: Callable[[str], T], only_gpus: bool = False) -> dict[str, T]:
        """By place: its answer on each GPU, and on the CPU of each node that has none."""
        devices = [f"cuda:{index}" for index in range(self.machine().gpus)]
        found = {}
        for device in devices or ["cpu"] * (not only_gpus):
            found[f"this machine, {device}"] = function(device)
        return found

    def _no_gpu(self) -> str:
        return f"no GPU ({why_no_gpu()})"

    def check_access(self, plan: Plan, out: Path) -> None:
        """Raise an `InputError` if some worker could not reach the sweep's files."""

    @abstractmethod
    def execute(self, jobs: Sequence[Job], listener: Listener) -> None:
        """Run every job to its end, or raise `StoppedError` after a signal."""
