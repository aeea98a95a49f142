"""Small trials in a pack, against the same trials alone. It needs no download."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from measure import duration, interleaved, report
from workloads import ENDLESS, planned, repeated, scratch, stepper

from shortcutbench import run_sweep
from shortcutbench.train.packs.pack import Pack
from shortcutbench.train.stages import start_loop

ROWS, COLUMNS = 6000, 20
RATES, SEEDS = np.geomspace(1e-4, 1e-2, 16).round(6).tolist(), [0, 1, 2]
MODEL = {"backbone": {"name": "mlp", "widths": [64, 32]}, "tuning": "full"}
RECIPE: dict[str, Any] = {"batch_size": 64, "optimizer": "adam", "lr": 1e-3}
STEPS = 1000
TARGET = 6
OWN_METHOD = """
from shortcutbench import Method

class Squared(Method):
    name = "squared"

    def loss(self, trainer, batch):
        return super().loss(trainer, batch) ** 2
"""


def write_table(folder: Path) -> dict[str, Any]:
    random = np.random.default_rng(0)
    label = random.integers(2, size=ROWS)
    frame = pd.DataFrame(random.normal(size=(ROWS, COLUMNS)) + 0.2 * label[:, None])
    site = np.where(random.random(ROWS) < 0.8, label, 1 - label)
    frame.add_prefix("x").assign(label=label, site=site).to_csv(folder / "table.csv", index=False)
    path = str(folder / "table.csv")
    return {"name": "table", "path": path, "features": ["x*"], "attribute": "site"}


def time_a_step(what: str, **settings: Any) -> None:
    first = planned(model=MODEL, train=RECIPE | ENDLESS, **settings)
    recipes = [first.recipe.model_copy(update={"lr": lr}) for lr in RATES]
    trials = [replace(first, recipe=recipe, seed=seed) for recipe in recipes for seed in SEEDS]
    pack = Pack([start_loop(trial, "cpu") for trial in trials])
    steps = {"packed": repeated(pack.take_step, 40), "alone": repeated(stepper(first), 40)}
    packed, alone = interleaved(steps, rounds=5).values()
    detail = f"{duration(packed.median / 40 / len(trials))}; {duration(alone.median / 40)}"
    what = f"A step of {what} in a pack of {len(trials)} MLPs: faster than alone"
    report(what, len(trials) * (alone / packed), detail, at_least=TARGET)


def time_whole_trials(folder: Path, dataset: dict[str, Any]) -> None:
    """With their setups, evaluations and records. Three trials alone stand for all."""

    def seconds_each(name: str, rates: list[float]) -> float:
        recipe = RECIPE | {"steps": STEPS, "lr": {"grid": rates}}
        sweep: dict[str, Any] = {
            "dataset": dataset,
            "model": MODEL,
            "train": recipe,
            "method": "erm",
        }
        sweep |= {"seeds": SEEDS, "resources": {"cpus": 1, "gpus": 0}}
        started, store = time.process_time(), f"sqlite:///{folder / 'mlflow.db'}"
        trials = run_sweep(sweep, out=folder / name, inline=True, tracking_uri=store)
        return (time.process_time() - started) / len(trials)

    seconds_each("warm_up", RATES[:2])
    alone, packed = seconds_each("alone", RATES[:1]), seconds_each("packed", RATES)
    what = f"{len(RATES) * len(SEEDS)} whole MLP trials of {STEPS:,} steps: faster than alone"
    report(what, alone / packed, f"{duration(packed)}; {duration(alone)}", at_least=TARGET)


def main() -> None:
    with scratch() as folder:
        dataset = write_table(folder)
        (plugin := folder / "squared.py").write_text(OWN_METHOD)
        time_a_step("a user's `loss`", dataset=dataset, method="squared", plugins=[str(plugin)])
        time_a_step("CPT", dataset=dataset, method="cpt")
        time_whole_trials(folder, dataset)


if __name__ == "__main__":
    main()
