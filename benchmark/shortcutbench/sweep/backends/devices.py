"""What a process would train on, and whether it can."""

import platform
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import torch

from shortcutbench.errors import summarize

DRIVER_FILE = Path("/proc/driver/nvidia/version")
OTHER_BUILD = "or install a build of torch that suits it: see docs/clusters.md"


@dataclass(frozen=True)
class Gpu:
    name: str
    problem: str = ""
    """Why it cannot train, with the remedy."""
    memory: int | None = None
    has_bf16: bool = False

    @classmethod
    def inspect(cls, device: str) -> "Gpu":
        """It starts no CUDA context, which would hold some of the card's memory for good."""
        try:
            name = torch.cuda.get_device_name(device)
            major, minor = torch.cuda.get_device_capability(device)
        except (AssertionError, RuntimeError) as error:
            cause = f"CUDA {torch.version.cuda} does not start ({summarize(error):.200})"
            return cls("an NVIDIA GPU", f"{cause}. Update the driver, {OTHER_BUILD}.")
        built = [int(n) for arch in torch.cuda.get_arch_list() for n in re.findall(r"_(\d+)", arch)]
        if built and not torch.version.hip and 10 * major + minor < min(built):
            needs = f"this torch needs {min(built) / 10} or more"
            cause = f"it has compute capability {major}.{minor}, and {needs}"
            return cls(name, f"{cause}. Use a newer card, {OTHER_BUILD}.")
        memory = None
        with suppress(AssertionError, NameError, RuntimeError):  # The figure is worth no failure.
            memory = torch.cuda.get_device_properties(device).total_memory
        return cls(name, memory=memory, has_bf16=major >= 8)

    def refusal(self, place: str) -> str:
        return f"{self.name} ({place}) cannot be used: {self.problem}"


def cpu_has_bf16() -> bool:
    """Without such instructions, bf16 is emulated, at a fraction of float32's speed."""
    return any(has for name, has in torch.cpu.get_capabilities().items() if "bf16" in name)


def driver_version() -> str | None:
    with suppress(OSError):
        return next(iter(re.findall(r"\d+\.\d+[.\d]*", DRIVER_FILE.read_text("ascii"))), None)
    return None


def why_no_gpu() -> str:
    """For a process in which torch counts none."""
    if platform.system() == "Darwin":
        return "Apple's GPUs are not supported"
    if not (torch.version.cuda or torch.version.hip):
        return "this build of torch has no CUDA"
    if driver_version():
        return "the NVIDIA driver is loaded, but no card is visible: check CUDA_VISIBLE_DEVICES"
    return "no NVIDIA driver was found; a container must be given its GPUs"
