"""How often the tables' 95% intervals hold the truth, and how often equal methods seem to differ.

A simulated model gets an example right if its skill on the group, its seed's effect, the example's
ease and some luck add up to more than 0. All but the first are normal, so the truth is known.
`--patients` simulates examples that come several to a patient, with and without `keep_together`.
"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from shortcutbench.evaluate.bootstrap import RESAMPLES, resample_metrics
from shortcutbench.evaluate.intervals import Sample, interval
from shortcutbench.evaluate.metrics import registered_metrics
from shortcutbench.evaluate.predictions import Groups, Predictions

RUNS = 1000
RUNS_AT_ONCE = 25
EASE_SHARE = 0.7
"""How much of an example's variance all models share."""


@dataclass(frozen=True)
class World:
    metric: str
    accuracies: tuple[float, ...]
    """Each group's, over all seeds and examples."""
    seed_spread: float = 0
    sizes: tuple[int, ...] = (150,) * 4
    photos: tuple[int, ...] = (1,)
    """Of each patient in turn."""
    patient_share: float = 0
    """How much of an example's ease, and of its luck, is its patient's."""
    mixed: bool = False
    """Whether a patient's photos lie in any groups, and not in one."""
    kept_together: bool = False

    @property
    def truth(self) -> float:
        if self.metric == "worst_group_acc":
            return min(self.accuracies)
        return float(
            np.average(self.accuracies, weights=self.sizes if self.metric == "acc" else None)
        )


WORLDS = {
    "Accuracy, steady seeds": World("acc", (0.7, 0.8, 0.9, 0.9), 0),
    "Accuracy, seeds spread by 3 points": World("acc", (0.7, 0.8, 0.9, 0.9), 0.125),
    "Worst group, seeds spread by 4 points": World("worst_group_acc", (0.7, 0.8, 0.9, 0.9), 0.125),
    "Worst of four tied groups, steady seeds": World("worst_group_acc", (0.8,) * 4, 0),
}
SMALL_WORLDS = {
    "Accuracy, 200 groups of one example": World("acc", (0.5,) * 200, 0, (1,) * 200),
    "Group mean, 100 groups of two": World("mean_group_acc", (0.8,) * 100, 0, (2,) * 100),
    "Group mean, 200 groups of one": World("mean_group_acc", (0.8,) * 200, 0, (1,) * 200),
    "Accuracy of 90% on 12 examples": World("acc", (0.9,), 0, (12,)),
    "Accuracy of 65% on 12 examples": World("acc", (0.65,), 0, (12,)),
    "Accuracy of 99.5% on 600 examples": World("acc", (0.995,) * 4),
    "Worst group of 12 at 85%, beside 600 at 92%": World(
        "worst_group_acc", (0.85, 0.92), 0, (12, 600)
    ),
    "Worst of two groups of 12 at 10%": World("worst_group_acc", (0.1, 0.1, 0.9), 0, (12, 12, 200)),
    "Worst of 40 tied groups of five": World("worst_group_acc", (0.8,) * 40, 0, (5,) * 40),
}

SPREAD = (0.7, 0.8, 0.9, 0.9)
TEN_PHOTOS = World("acc", SPREAD, photos=(10,), patient_share=0.7, kept_together=True)
TEN_WORST = replace(TEN_PHOTOS, metric="worst_group_acc")
PATIENT_WORLDS = {
    **{
        f"Accuracy, {4 * n} patients": replace(TEN_PHOTOS, sizes=(10 * n,) * 4) for n in (3, 10, 50)
    },
    "Accuracy, 200 patients whose photos are all alike": replace(
        TEN_PHOTOS, sizes=(500,) * 4, patient_share=1
    ),
    "Accuracy, 200 patients with photos in several groups": replace(
        TEN_PHOTOS, sizes=(900, 900, 100, 100), mixed=True
    ),
    "Accuracy, 100 patients with 1 to 43 photos": replace(
        TEN_PHOTOS, sizes=(250,) * 4, photos=(1, 1, 2, 3, 43)
    ),
    **{
        f"Worst group of {n} patients, beside 60": replace(TEN_WORST, sizes=(10 * n, 200, 200, 200))
        for n in (2, 5, 30)
    },
    "Group mean, 50 groups of one patient": replace(
        TEN_PHOTOS, metric="mean_group_acc", accuracies=(0.8,) * 50, sizes=(10,) * 50
    ),
}


def experiments(
    world: World, seeds: int, methods: int, runs: int, resamples: int
) -> Iterator[list[Sample]]:
    """For each run, on examples of its own: the samples of equally good methods."""
    random = np.random.default_rng(seeds)
    groups = np.repeat(np.arange(len(world.sizes)), world.sizes)
    labels, scored = np.ones_like(groups), np.ones(len(groups), bool)
    named = Groups.of_codes([*map(str, range(len(world.sizes)))], groups)
    metrics = [registered_metrics()[world.metric]]
    skills = ndtri(world.accuracies) * np.hypot(1, world.seed_spread)
    patients = np.arange(len(groups)).repeat(np.resize(world.photos, len(groups)))[: len(groups)]

    def draw(variance: float, shape: tuple[int, ...]) -> np.ndarray:
        own = random.normal(0, (variance * (1 - world.patient_share)) ** 0.5, shape)
        if not world.patient_share:
            return own
        return own + random.normal(0, (variance * world.patient_share) ** 0.5, shape)[..., patients]

    for _ in range(runs // RUNS_AT_ONCE):
        patients = random.permutation(patients) if world.mixed else patients
        shape = (RUNS_AT_ONCE, methods * seeds, len(groups))
        margins = (
            skills[groups]
            + random.normal(0, world.seed_spread, (*shape[:2], 1))
            + draw(EASE_SHARE, (shape[0], 1, shape[2]))
            + draw(1 - EASE_SHARE, shape)
        )
        answers = margins.reshape(-1, len(groups)) > 0
        clusters = patients if world.kept_together else None
        models = [
            Predictions(labels, own.astype(np.int64), 2, None, named, named, clusters=clusters)
            for own in answers
        ]
        samples = resample_metrics([(m, scored) for m in models], metrics, resamples)[world.metric]
        for first in range(0, len(models), methods * seeds):
            yield [samples[at : at + seeds] for at in range(first, first + methods * seeds, seeds)]


def simulate(
    world: World, seeds: int, runs: int, rivals: int = 1, resamples: int = RESAMPLES
) -> tuple[float, float]:
    """The share of intervals that hold the truth, and of runs in which any rival differs."""
    held, alarms = [], []
    for baseline, *others in experiments(world, seeds, 1 + rivals, runs, resamples):
        own = interval(baseline)
        leads = [interval(other, baseline, comparisons=rivals) for other in others]
        held.append(own.low <= world.truth <= own.high)
        alarms.append(any(not lead.low <= 0 <= lead.high for lead in leads))
    return float(np.mean(held)), float(np.mean(alarms))


def _shown(rates: list[tuple[float, float]]) -> str:
    return " | ".join(f"{held:.0%}, {alarms:.0%}" for held, alarms in rates)


def with_patients() -> None:
    print("| Coverage, false positives | Kept together | Rows alone |")
    for name, world in PATIENT_WORLDS.items():
        worlds = world, replace(world, kept_together=False)
        print(f"| {name} | {_shown([simulate(own, 1, RUNS) for own in worlds])} |")


def main() -> None:
    counts = (1, 2, 3, 5, 10)
    print(f"| Coverage, false positives | {' | '.join(f'n = {n}' for n in counts)} |")
    cases = [(name, world, 1) for name, world in WORLDS.items()]
    cases.append(("Accuracy, seeds spread by 3 points, any of 10 comparisons", cases[1][1], 10))
    cases += [(name, world, 1) for name, world in SMALL_WORLDS.items()]
    for name, world, rivals in cases:
        rates = [simulate(world, seeds, RUNS, rivals) for seeds in counts]
        print(f"| {name} | {_shown(rates)} |")


if __name__ == "__main__":
    with_patients() if "--patients" in sys.argv else main()
