"""How often `bench compare` fails a model, and how often a verdict accepts a fix.

A simulated model gets an example right if its skill on the group, the example's ease and some luck
add up to more than 0. The last two are normal, so the true accuracies are known.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from shortcutbench.evaluate.comparison import Change, Comparison
from shortcutbench.evaluate.group_columns import GroupColumns
from shortcutbench.evaluate.metrics import registered_metrics
from shortcutbench.evaluate.predictions import Groups, Predictions
from shortcutbench.markup import markdown_table
from shortcutbench.preprocessing.columns.names import Names

GATE_RUNS = 1000
VERDICT_RUNS = 300
PATIENT_SHARE = 0.6
"""How much of a photo's ease, and of its luck, is its patient's."""


@dataclass(frozen=True)
class World:
    """Group n has the class n % 2 and the attribute n // 2."""

    old: Sequence[float]
    new: Sequence[float]
    sizes: Sequence[int] = (1000, 300, 300, 1000)
    ease_share: float = 0.7
    """How much of an example's variance the models share."""
    photos: int = 1
    kept_together: bool = True

    @cached_property
    def codes(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    def groups(self, with_margins: bool) -> Groups:
        values = [*map(str, range(len(self.sizes)))]
        names = {"y": Names(values, self.codes % 2), "a": Names(values, self.codes // 2)}
        members = GroupColumns("y", ["a"], False, with_margins=with_margins).members(names)
        rows = np.arange(len(self.codes))
        masks = {", ".join(terms): np.isin(rows, own) for terms, own in members.items()}
        return Groups.of_masks(masks, len(rows))

    def draw(self, random: np.random.Generator, groups: Groups, fixes: int) -> list[Predictions]:
        """The old model, and then the new ones."""
        labels, patients = self.codes % 2, np.arange(len(self.codes)) // self.photos
        own, shared = random.standard_normal((2, 2 + fixes, len(labels)))
        ease, *lucks = (1 - PATIENT_SHARE) ** 0.5 * own + PATIENT_SHARE**0.5 * shared[:, patients]
        clusters = patients if self.photos > 1 and self.kept_together else None
        models = []
        for accuracies, luck in zip([self.old, *[self.new] * fixes], lucks, strict=True):
            noise = self.ease_share**0.5 * ease + (1 - self.ease_share) ** 0.5 * luck
            predicted = labels ^ (ndtri(accuracies)[self.codes] + noise < 0)
            models.append(
                Predictions(labels, predicted, 2, None, groups, groups, clusters=clusters)
            )
        return models


USUAL = (0.95, 0.9, 0.9, 0.95)
EQUAL, LOSS = World(USUAL, USUAL), World(USUAL, (0.95, 0.8, 0.9, 0.95))
GATES = {
    "Equal, 4 groups": EQUAL,
    "Equal, 40 groups of 25": World((0.8,) * 40, (0.8,) * 40, (25,) * 40),
    "Equal, unrelated errors": replace(EQUAL, ease_share=0),
    "Equal, ten photos a patient": replace(EQUAL, photos=10),
    "The same without keep_together": replace(EQUAL, photos=10, kept_together=False),
    "90% to 80% in a group of 300": LOSS,
    "The same, in both classes of an attribute's 300": World(
        (0.95, 0.95, 0.9, 0.9), (0.95, 0.95, 0.8, 0.8), (1000, 1000, 150, 150)
    ),
    "The same, unrelated errors": replace(LOSS, ease_share=0),
    "The same, ten photos a patient": replace(LOSS, photos=10),
    "70% to 60% in a group of 300": World((0.95, 0.7, 0.9, 0.95), (0.95, 0.6, 0.9, 0.95)),
}
WEAK, MENDED = (0.95, 0.4, 0.7, 0.95), (0.85, 0.8, 0.8, 0.85)
VERDICTS = {
    "No gain, smallest group 100": World(WEAK, WEAK, (300, 100, 100, 300)),
    "No gain, four tied groups of 200": World((0.8,) * 4, (0.8,) * 4, (200,) * 4),
    "40% to 80%, smallest group 100": World(WEAK, MENDED, (300, 100, 100, 300)),
    "40% to 80%, smallest group 30": World(WEAK, MENDED, (300, 30, 30, 300)),
}


def gate_rates(world: World, runs: int = GATE_RUNS) -> dict[str, float]:
    random, groups = np.random.default_rng(0), world.groups(with_margins=True)
    gains = np.subtract(world.new, world.old)[world.codes]
    truths = [gains.mean(), *(groups.members @ gains / groups.sizes)]
    failed, covered, disagreed = [], [], []
    for _ in range(runs):
        old, new = world.draw(random, groups, 1)
        comparison = Comparison.of(old, new)
        found = [change.difference for change in (comparison.overall, *comparison.groups)]
        failed.append(comparison.is_worse)
        covered.append(
            [own.low <= truth <= own.high for own, truth in zip(found, truths, strict=True)]
        )
        disagreed.append((old.correct != new.correct).mean())
    return {
        "Answers that differ": float(np.mean(disagreed)),
        "Fails": float(np.mean(failed)),
        "Lowest coverage": float(np.mean(covered, axis=0).min()),
    }


def acceptance(world: World, tried: int, runs: int = VERDICT_RUNS) -> float:
    """How often the best of so many fixes, by its worst group, is called clearly better."""
    random, groups = np.random.default_rng(0), world.groups(with_margins=False)
    metric, accepted = registered_metrics()["worst_group_acc"], 0
    for _ in range(runs):
        old, *fixes = world.draw(random, groups, tried)
        best = max(fixes, key=lambda fix: fix.group_acc.min())
        change = Change.of_metric(metric, metric.name, old, best, tried)
        accepted += bool(change and change.is_gain)
    return accepted / runs


def main() -> None:
    rows = [
        {"Models": name} | {title: f"{rate:.1%}" for title, rate in gate_rates(world).items()}
        for name, world in GATES.items()
    ]
    print(markdown_table(rows), end="\n\n", flush=True)
    rows = [
        {"Fixes": name} | {f"Best of {n}": f"{acceptance(world, n):.1%}" for n in (10, 200)}
        for name, world in VERDICTS.items()
    ]
    print(markdown_table(rows))


if __name__ == "__main__":
    main()
