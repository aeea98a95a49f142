"""Every figure that a study's records allow."""

from dataclasses import dataclass

import matplotlib.style

from shortcutbench.report.figures.bars import bars
from shortcutbench.report.figures.challenge import endpoints, trajectories
from shortcutbench.report.figures.control import front, losses_against_c
from shortcutbench.report.figures.group_curves import group_accuracies, group_losses
from shortcutbench.report.figures.heat_map import heat_maps
from shortcutbench.report.figures.learning_curves import held_out_curves, subset_curves
from shortcutbench.report.figures.parameters import accuracy_against_parameters
from shortcutbench.report.figures.study import Study
from shortcutbench.report.figures.style import SETTINGS

KINDS = (
    bars,
    front,
    losses_against_c,
    heat_maps,
    endpoints,
    accuracy_against_parameters,
    subset_curves,
    held_out_curves,
    trajectories,
    group_accuracies,
    group_losses,
)
"""Each yields as many figures as the study has data for, which may be none."""


@dataclass(frozen=True)
class Picture:
    kind: str
    stem: str
    title: str
    caption: str
    png: bytes
    pdf: bytes


def draw_all(study: Study) -> list[Picture]:
    if not any(series.runs for series in study.series):
        return []
    pictures = []
    # Starting from the defaults keeps a user's matplotlibrc out of the files.
    with matplotlib.style.context(["default", SETTINGS]):
        for kind in KINDS:
            for number, plate in enumerate(kind(study), start=1):
                stem = f"{study.stem}-{plate.kind}" + (f"-{number}" if number > 1 else "")
                title = plate.title + (f" ({number})" if number > 1 else "")
                pictures.append(Picture(plate.kind, stem, title, plate.caption, *plate.render()))
    return pictures
