"""Rewrite the table of reproductions.md from the records in results/."""

import math
import re
from pathlib import Path
from statistics import fmean, stdev
from typing import NamedTuple

from shortcutbench import open_results

PAGE = Path(__file__).with_name("reproductions.md")
RESULTS = PAGE.parents[1] / "results"
MARKER = "<!-- reproductions -->\n"
HEADER = (
    "| Figure | Source | Published | Ours | Seeds | Difference | Allowed | Verdict |\n"
    "|---|---|---|---|---|---|---|---|\n"
)


class Comparison(NamedTuple):
    ours: list[float]
    difference: float
    allowed: float

    @property
    def reproduced(self) -> bool:
        return abs(self.difference) < self.allowed


class Figure(NamedTuple):
    """A published test accuracy in %, and the sweep and method that should give it."""

    title: str
    sweep: str
    method: str
    source: str
    mean: float
    deviation: float
    seeds: int = 10
    split: str = "test"

    def compare(self, results: Path = RESULTS) -> Comparison:
        trials = open_results(results / self.sweep).trials()
        own = trials[(trials["method"] == self.method) & trials["chosen"]]
        ours = [100 * acc for acc in own[f"{self.split}.acc"]]
        error = math.sqrt(stdev(ours) ** 2 / len(ours) + self.deviation**2 / self.seeds)
        return Comparison(ours, fmean(ours) - self.mean, max(1, 2 * error))


GREY = Figure("Grey oracle", "irm_grey_mnist", "erm", "Arjovsky et al.", 73.01, 0.47)
TABLESHIFT = "tableshift_readmission"
SPLITS = {"test": "in distribution", "test_ood": "emergencies"}
READMISSION = [
    ("MLP", "erm", (64.8, 61.2)),
    ("GroupDRO", "group_dro", (63.9, 60.0)),
    ("Boosted trees", "boosted_trees", (65.9, 61.8)),
]
FIGURES = [
    Figure("ERM", "irm_colored_mnist", "erm", "Ramé et al.", 14.0, 0.7),
    Figure("IRM", "irm_colored_mnist", "irm", "Ramé et al.", 65.6, 1.8),
    Figure("V-REx", "vrex_colored_mnist", "vrex", "Ramé et al.", 67.2, 1.5),
    Figure("Fishr", "irm_colored_mnist", "fishr", "Ramé et al.", 69.5, 1.0),
    Figure(
        "Spectral decoupling",
        "spectral_decoupling",
        "spectral_decoupling",
        "Pezeshki et al.",
        68.4,
        1.24,
    ),
    GREY,
    *(
        Figure(f"{title}, {where}", TABLESHIFT, method, "Gardner et al.", mean, 0, 1, split)
        for title, method, means in READMISSION
        for (split, where), mean in zip(SPLITS.items(), means, strict=True)
    ),
]


def rewritten(page: str) -> str:
    before, _, after = page.partition(MARKER)
    table = HEADER + "".join(map(_row, FIGURES))
    return before + MARKER + table + re.sub(r"\A(\|.*\n)*", "", after)


def _row(figure: Figure) -> str:
    spread = f" ± {figure.deviation:.1f}" if figure.seeds > 1 else ""
    published = [figure.title, figure.source, f"{figure.mean:.1f}{spread}"]
    if not (RESULTS / figure.sweep).exists():
        return f"| {' | '.join(published)} | | | | | not run yet |\n"
    found = figure.compare()
    cells = [
        *published,
        f"{fmean(found.ours):.1f} ± {stdev(found.ours):.1f}",
        str(len(found.ours)),
        f"{found.difference:+.2f}",
        f"{found.allowed:.2f}",
        "reproduced" if found.reproduced else "**not reproduced**",
    ]
    return f"| {' | '.join(cells)} |\n"


if __name__ == "__main__":
    PAGE.write_text(rewritten(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
