"""Packed trials on cached features of Waterbirds: a step, and a whole sweep.

It needs Waterbirds in BENCH_DATA. The comparison with the first release needs a git checkout.
"""

import io
import os
import subprocess
import sys
import tarfile
import tomllib
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from measure import cpu_time_of_children, duration, interleaved, report, report_unmeasured
from ruamel.yaml import YAML
from workloads import ENDLESS, planned, repeated, scratch, stepper

from shortcutbench.files import cache_folder
from shortcutbench.testing.harness import quiet_context
from shortcutbench.train.packs.pack import Pack
from shortcutbench_datasets.waterbirds import Waterbirds

RELEASE = "7b5c143"
MODEL = {"backbone": "timm:resnet18.a1_in1k", "image_size": 160, "tuning": "head"}
SHARED: dict[str, Any] = {"dataset": "waterbirds", "model": MODEL}
RECIPE: dict[str, Any] = {"steps": 600, "batch_size": 128, "lr": 0.01}
VECTORS = [[a, 1, 1, b] for a, b in product([1, 1.5, 2, 4], repeat=2)]
RATES, SEEDS = [0.001, 0.003, 0.01, 0.03], [0, 1, 2, 3]
STEP = "A CPT step in a pack of 64, for each trial"
SWEEP = f"A warm sweep of 256 trials: faster than commit {RELEASE}"


def time_a_step() -> None:
    recipe = RECIPE | ENDLESS | {"clip_norm": None}
    first = planned(**SHARED, method="cpt", train=recipe)
    methods = [first.method.model_copy(update={"c": (*c,)}) for c in VECTORS]
    recipes = [first.recipe.model_copy(update={"lr": lr}) for lr in RATES]
    trials = [replace(first, method=m, recipe=r) for m, r in product(methods, recipes)]
    pack = Pack(trials, quiet_context(), [print] * len(trials))
    steps = {"packed": repeated(pack.take_step, 40), "alone": repeated(stepper(trials[0]), 40)}
    packed, alone = interleaved(steps, rounds=5).values()
    detail = f"{len(trials) * (alone / packed):.1f} times faster than alone"
    report(STEP, 1000 * packed.median / 40 / len(trials), detail, at_most=0.12, unit=" ms")


def time_a_sweep(folder: Path) -> None:
    """Ours is timed before and after the release, since a machine's speed drifts."""
    one = SHARED | {"method": "cpt", "train": {"steps": 1}, "resources": {"cpus": 1, "gpus": 0}}
    method, recipe = {"name": "cpt", "c": {"grid": VECTORS}}, RECIPE | {"lr": {"grid": RATES}}
    every = one | {"method": method, "train": recipe, "seeds": SEEDS}
    before = _command_seconds(folder / "before", every, {})
    root = Path(__file__).parents[1]
    archive = subprocess.run(["git", "-C", root, "archive", RELEASE], capture_output=True)
    if archive.returncode:
        report_unmeasured(SWEEP, f"It needs that commit. Ours took {duration(before)}")
        return
    variables = {"PYTHONPATH": _unpack(archive.stdout, folder / "release")}
    _command_seconds(folder / "warm_up", one, variables)  # Its own features and bytecode.
    theirs = _command_seconds(folder / "theirs", every, variables)
    ours = (before + _command_seconds(folder / "after", every, {})) / 2
    report(SWEEP, theirs / ours, f"{duration(ours)}; {duration(theirs)}", at_least=8)


def _command_seconds(folder: Path, sweep: dict[str, Any], variables: dict[str, str]) -> float:
    folder.mkdir()
    YAML().dump(sweep, folder / "sweep.yaml")
    command = [sys.executable, "-m", "shortcutbench", "sweep", "sweep.yaml", "--inline"]
    started = cpu_time_of_children()
    subprocess.run(command, cwd=folder, env=os.environ | variables, check=True, capture_output=True)
    return cpu_time_of_children() - started


def _unpack(archive: bytes, folder: Path) -> str:
    """A path on which that code, with its own entry points, comes before the installed one."""
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
    (info := folder / "benchmark" / "shortcutbench-0.dist-info").mkdir()
    (info / "METADATA").write_text(f"Name: shortcutbench\nVersion: {project['version']}\n")
    groups = (
        "\n".join([f"[{group}]", *map(" = ".join, entries.items())])
        for group, entries in project["entry-points"].items()
    )
    (info / "entry_points.txt").write_text("\n".join(groups))
    return os.pathsep.join(str(folder / root) for root in ("benchmark", "methods", "datasets"))


def main() -> None:
    if not Waterbirds().folder.is_dir():
        report_unmeasured(STEP, "It needs Waterbirds: run `bench data get waterbirds`")
        return
    cache = str(cache_folder())
    with scratch() as folder:
        os.environ["BENCH_CACHE"] = cache  # The features take minutes, and are not what is timed.
        time_a_step()
        time_a_sweep(folder)


if __name__ == "__main__":
    main()
