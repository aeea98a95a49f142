"""What a CPT step costs, as a multiple of an ERM step on the same batches.

It times the shipped training loop on the main job's sweep. Pass KEY=VALUE overrides as for
`bench sweep --set`. The two methods take turns, so that a busy machine slows both alike.
"""

import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import torch

from shortcutbench.stage import Context
from shortcutbench.sweep.plan import Planner
from shortcutbench.sweep.resources import Machine
from shortcutbench.sweep.sweep_file import read_sweep
from shortcutbench.train.stages import start_loop
from shortcutbench.train.trial import Trial

SWEEP = Path(__file__).parent.parent / "sweeps" / "cpt_c_grid.yaml"
WARM_UP_STEPS = 3
TIMED_STEPS = 40
TARGET = 1.15


def step_seconds(trial: Trial, device: str) -> Iterator[float]:
    trial.inputs.build(Context(device, lambda done, total: None, checkpoint_seconds=0))
    steps = start_loop(trial, device).run()
    while True:
        started = time.perf_counter()
        next(steps)
        if device == "cuda":
            torch.cuda.synchronize()
        yield time.perf_counter() - started


def main() -> None:
    overrides = [
        "runs=[{method: erm}, {method: cpt}]",
        "seeds=[0]",
        "train.sampler=every_group",
        f"train.steps={WARM_UP_STEPS + TIMED_STEPS}",
        *sys.argv[1:],
    ]
    machine = Machine.detect()
    device = "cuda" if machine.gpus else "cpu"
    torch.set_num_threads(1)
    trials = Planner(machine).plan("speed", read_sweep(SWEEP, overrides).rows).trials.values()
    erm, cpt = (step_seconds(trial, device) for trial in trials)
    pairs = [(next(erm), next(cpt)) for _ in range(WARM_UP_STEPS + TIMED_STEPS)][WARM_UP_STEPS:]

    low, middle, high = statistics.quantiles([ours / plain for plain, ours in pairs], n=4)
    for name, seconds in zip(("ERM", "CPT"), zip(*pairs, strict=True), strict=True):
        print(f"{name} step on {device}: {1000 * statistics.median(seconds):.0f} ms (median)")
    print(f"CPT / ERM: {middle:.2f} (quartiles {low:.2f} to {high:.2f}; target {TARGET})")


if __name__ == "__main__":
    main()
