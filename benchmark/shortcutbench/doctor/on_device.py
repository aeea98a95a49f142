"""The checks that run where a trial would: on each GPU, or on a node that has none."""

import os
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

import joblib
import psutil
import torch
from filelock import FileLock, Timeout

from shortcutbench.addresses import LOCAL_CACHE, working_folder
from shortcutbench.doctor.finding import Diagnosis
from shortcutbench.errors import InputError, summarize
from shortcutbench.files import absolute
from shortcutbench.models.fast.blocks import compiler_problem
from shortcutbench.stores.single_files import REMEDY, check_store
from shortcutbench.sweep.backends.devices import Gpu, driver_version, why_no_gpu
from shortcutbench.testing.fixtures import SIDE, FixtureDataset
from shortcutbench.testing.harness import Harness, train

SHARE = "Put it on a path that every node shares"


@dataclass(frozen=True)
class Examination:
    locked: Mapping[str, Path]
    """By the name of a shared folder: a file in it, whose lock the command holds."""
    addresses: Mapping[str, str]
    readable: Mapping[str, Path]
    seconds: float
    """How long the trial lasts."""

    def __call__(self, device: str) -> list[Diagnosis]:
        hardware = [*_hardware(device)]
        findings = [*hardware, *self._folders()]
        if not any(finding.status == "FAILED" for finding in hardware):
            findings.append(self._trial(device))
        return findings

    def _folders(self) -> Iterator[Diagnosis]:
        for name, path in self.locked.items():
            yield _shared_folder(name, path)
        yield from map(bucket, self.addresses, self.addresses.values())
        for name, path in self.readable.items():
            seen = os.access(path, os.R_OK)
            observed = f"{path} {'can' if seen else 'cannot'} be read"
            yield Diagnosis(name, observed, "" if seen else f"{SHARE}.")
        if local := os.environ.get(LOCAL_CACHE):
            try:
                absolute(local).mkdir(parents=True, exist_ok=True)
                TemporaryFile(dir=absolute(local)).close()
                yield Diagnosis(LOCAL_CACHE, f"{local} can be written")
            except OSError as error:
                remedy = "Name a folder on this node's own disk."
                yield Diagnosis(LOCAL_CACHE, summarize(error), remedy, is_fatal=False)

    def _trial(self, device: str) -> Diagnosis:
        """A tiny vision transformer with prompts, again and again. It downloads nothing."""
        has_bf16 = device != "cpu" and Gpu.inspect(device).has_bf16
        precisions = ["fp32", "bf16"] if has_bf16 else ["fp32"]
        run = {
            "dataset": FixtureDataset.name,
            "model": {"backbone": "vit", "image_size": SIDE, "tuning": "visual_prompt"},
            "method": "cpt",
            "train": {"steps": 20, "batch_size": 28, "lr": 0.05, "augment": True},
        }
        steps, ends = 0, time.monotonic() + self.seconds
        try:
            with Harness() as harness:
                trials = [harness.plan([run, {"train": {"precision": p}}]) for p in precisions]
                while not steps or time.monotonic() < ends:
                    steps += sum(train(trial, device).outcome.steps for trial in trials)
        except Exception as error:  # Whatever it is, it is the finding.
            remedy = "If another program holds the card, end it. Otherwise try BENCH_PLAIN=1."
            return Diagnosis("trial", summarize(error), remedy)
        return Diagnosis("trial", f"CPT took {steps:,} steps in {' and '.join(precisions)}")


def bucket(name: str, address: str) -> Diagnosis:
    try:
        check_store(working_folder(address))
    except InputError as error:
        return Diagnosis(name, str(error).removesuffix(f". {REMEDY}"), REMEDY)
    return Diagnosis(name, f"{address} can be written and read")


def _hardware(device: str) -> Iterator[Diagnosis]:
    host = f"{joblib.cpu_count()} CPUs and {psutil.virtual_memory().total / 2**30:.0f} GiB"
    if device == "cpu":
        yield Diagnosis("device", f"the CPU, because {why_no_gpu()}. The node has {host}")
        return
    card = Gpu.inspect(device)
    memory = f" with {card.memory / 2**30:.0f} GiB" if card.memory else ""
    software = f"driver {driver_version() or 'unknown'}, CUDA {torch.version.cuda}"
    yield Diagnosis("device", f"{card.name}{memory}, {software}. The node has {host}", card.problem)
    if card.problem:
        return
    remedy = "" if card.has_bf16 else "Keep train.precision at fp32."
    yield Diagnosis("bf16", "the card has it" if card.has_bf16 else "only emulated", remedy, False)
    problem = compiler_problem()
    remedy = "Install a C compiler and Python's headers, or prompts train slower in bf16."
    yield Diagnosis(
        "compiler", problem or "torch.compile works", problem and remedy, is_fatal=False
    )


def _shared_folder(name: str, locked: Path) -> Diagnosis:
    folder = locked.parent.parent
    if not locked.exists():
        return Diagnosis(name, f"{folder} is not the command's folder here", f"{SHARE}.")
    try:
        TemporaryFile(dir=locked.parent).close()
        with FileLock(locked, timeout=0):
            remedy = "Mount it with working locks: `flock` on Lustre, and no `nolock` on NFS."
            return Diagnosis(name, f"in {folder}, a held lock could be taken again", remedy)
    except Timeout:
        return Diagnosis(name, f"{folder} can be written, and its locks work")
    except OSError as error:
        return Diagnosis(name, summarize(error), "Give the workers' user the right to write there.")
