"""Each group's accuracy and loss during training, with the selected step."""

from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

from matplotlib.figure import Figure

from shortcutbench.report.figures.marks import CURVE_KEY, count_steps, draw_curve, say_if_empty
from shortcutbench.report.figures.plate import Plate
from shortcutbench.report.figures.study import Study, pages
from shortcutbench.report.figures.style import COLOURS, Look, add_legend, small_multiples

MOST_PANELS = 20
MOST_GROUPS = len(COLOURS) - 1
SELECTED: dict[str, Any] = {"color": "#999999", "linewidth": 0.5, "marker": "v", "markersize": 3.5}


def group_accuracies(study: Study) -> Iterator[Plate]:
    for plate in _plates(study, "val.group_acc", 100, "Validation accuracy (%)"):
        yield Plate("group_accuracy", "Each group's validation accuracy", *plate)


def group_losses(study: Study) -> Iterator[Plate]:
    for plate in _plates(study, "train.group_loss", 1, "Training loss"):
        yield Plate("group_loss", "Each group's training loss", *plate)


def _plates(study: Study, prefix: str, scale: float, axis: str) -> Iterator[tuple[str, Figure]]:
    logged = [g for g in study.info.groups if study.logs(f"{prefix}.{g}")]
    if not study.is_about_groups or len(logged) < 2:
        return
    groups = _hardest(study, logged)
    caption = f"{CURVE_KEY} Each seed's selected step is marked: {study.selected_step}."
    if len(groups) < len(logged):
        caption += (
            f" Of {len(logged)} groups, these {len(groups)} have the lowest validation accuracy."
        )
    for page in pages(study.series, MOST_PANELS):
        figure, axes = small_multiples([series.curve_legend for series in page], "Step", axis)
        for panel, series in zip(axes, page, strict=True):
            for group in groups:
                draw_curve(panel, series, f"{prefix}.{group}", _look(groups, group), scale)
            if panel.has_data():
                for run in series.runs:
                    step = run.result.selections[study.rule].step
                    panel.axvline(step, markevery=[1], clip_on=False, zorder=1, **SELECTED)
            say_if_empty(panel, "not logged" if series.runs else "no result")
        count_steps(axes[0])
        entries = [(group, _look(groups, group).line) for group in groups]
        add_legend(figure, [*entries, ("selected step", SELECTED | {"linestyle": "none"})])
        yield caption, figure


def _look(groups: Sequence[str], group: str) -> Look:
    return Look(1 + groups.index(group))


def _hardest(study: Study, groups: Sequence[str]) -> list[str]:
    """As many as can be told apart, in their own order."""

    def accuracy(group: str) -> float:
        metric = f"val.group_acc.{group}"
        return fmean([v for series in study.series for v in series.percentages(metric)] or [100])

    kept = sorted(groups, key=accuracy)[:MOST_GROUPS]
    return [group for group in groups if group in kept]
