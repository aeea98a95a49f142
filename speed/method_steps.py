"""A step of each method against ERM's, on a small MLP, where the method's own work shows most.

It has no target, so `make speed` leaves it out. Name methods as arguments to time only those.
"""

import sys

import numpy as np
import pandas as pd
from measure import duration, interleaved, report, report_unmeasured
from workloads import clock, planned, repeated, scratch, stepper

from shortcutbench import InputError
from shortcutbench.plugins import registry
from shortcutbench.testing.harness import build_stages
from shortcutbench.train.stages import stages_of

ROWS, COLUMNS, STEPS, ROUNDS = 2000, 32, 15, 3
MODEL = {"backbone": {"name": "mlp", "widths": [64, 64]}, "tuning": "full"}
RECIPE = {"steps": 200, "eval_every": 200, "batch_size": 128, "optimizer": "adam", "lr": 1e-3}


def main(methods: list[str]) -> None:
    random = np.random.default_rng(0)
    labels = random.integers(2, size=ROWS)
    frame = pd.DataFrame(random.normal(size=(ROWS, COLUMNS)) + labels[:, None] / 5).add_prefix("x")
    with scratch() as folder:
        cues = labels ^ (random.random(ROWS) < 0.2)
        frame.assign(label=labels, cue=cues).to_parquet(path := folder / "table.parquet")
        dataset = {"name": "table", "path": str(path), "features": ["x*"], "attribute": "cue"}
        baseline = planned(dataset=dataset, model=MODEL, method="erm", train=RECIPE)
        for method in methods:
            what = f"A step of `{method}` on a small MLP, as a multiple of ERM's"
            try:
                trial = planned(dataset=dataset, model=MODEL, method=method, train=RECIPE)
                build_stages(stages_of(trial))
                trials = {"own": trial, "erm": baseline}
                steps = {name: repeated(stepper(own), STEPS) for name, own in trials.items()}
                times = interleaved(steps, ROUNDS, clock=clock)
            except (InputError, StopIteration):
                report_unmeasured(what, "It takes no steps of this recipe on a table")
                continue
            detail = "; ".join(duration(own.median / STEPS) for own in times.values())
            report(what, times["own"] / times["erm"], detail)


if __name__ == "__main__":
    main(sys.argv[1:] or registry.names("methods"))
