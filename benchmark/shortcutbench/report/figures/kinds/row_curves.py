"""A panel for each row, with its groups or its two accuracies during training."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from shortcutbench.report.figures import marks
from shortcutbench.report.figures.figure_group import CHALLENGE, KNOWN, CaptionedFigure, FigureGroup
from shortcutbench.report.figures.series import Series, ranked_pages
from shortcutbench.report.figures.style import Style, add_legend, line_style, small_multiples

MAX_GROUP_PANELS, MAX_TRAJECTORIES = 20, 12
STEP, BLUE = "Step", "#0072b2"
SELECTED: Style = {"color": "#999999", "linewidth": 0.5, "marker": "v", "markersize": 3.5}
TRAJECTORY: dict[str, Style] = {
    "one seed": {"color": "#b5b5b5", "linewidth": 0.6},
    "mean": {"color": BLUE, "marker": "o", "markersize": 2},
    "first evaluation": {"color": BLUE, "marker": "o", "mfc": "white", "linestyle": "none"},
    "last evaluation": {"color": "black", "marker": "s", "linestyle": "none"},
}
GROUP_CURVES = (
    ("group_accuracy", "val.group_acc", "validation accuracy", "Validation accuracy (%)"),
    ("group_loss", "train.group_loss", "training loss", "Training loss"),
)


def group_curves(figure_group: FigureGroup) -> Iterator[CaptionedFigure]:
    if not figure_group.is_about_groups:
        return
    infos = [series.row.info for series in figure_group.series]
    names = dict.fromkeys(name for i in infos for name in i.seen_groups + i.evaluation_groups)
    pages, page_note = ranked_pages(figure_group.series, MAX_GROUP_PANELS)
    marked = f"Each seed's selected step is marked: {figure_group.selected_step}."
    for kind, prefix, quantity, axis in GROUP_CURVES:
        logged = [group for group in names if f"{prefix}.{group}" in figure_group.logged]
        if len(logged) < 2:
            continue
        groups, note = figure_group.hardest(logged)
        draw_panel = partial(_draw_groups, [f"{prefix}.{group}" for group in groups])
        keys = [(group, line_style(index)) for index, group in enumerate(groups, 1)]
        keys.append(("selected step", SELECTED | {"linestyle": "none"}))
        caption = (
            f"{marks.CURVE_KEY} {marked}{marks.level_key(figure_group.series)}{note}{page_note}"
        )
        for page in pages:
            draw = partial(_figure, page, draw_panel, (STEP, axis), keys)
            yield CaptionedFigure(kind, f"Each group's {quantity}", caption, draw)


def _draw_groups(metrics: Sequence[str], panel: Axes, series: Series) -> None:
    for index, metric in enumerate(metrics, 1):
        marks.draw_curve(panel, series, metric, index)
    if panel.has_data() and not series.takes_no_steps:
        for kept in series.row.selections.values():
            panel.axvline(kept.step, markevery=[1], clip_on=False, zorder=1, **SELECTED)


def trajectories(figure_group: FigureGroup) -> Iterator[CaptionedFigure]:
    if not figure_group.has_challenge_set or CHALLENGE not in figure_group.logged:
        return
    tracked = [s for s in figure_group.leading if CHALLENGE in s.logged or not s.histories]
    pages, note = ranked_pages(tracked, MAX_TRAJECTORIES)
    caption = (
        "A point for each evaluation. Test accuracy is only logged, and plays no part in "
        f"selection.{figure_group.leading_note}{note}"
    )
    labels = figure_group.axis(KNOWN), figure_group.axis(CHALLENGE)
    for page in pages:
        draw = partial(_figure, page, _draw_trajectory, labels, [*TRAJECTORY.items()])
        yield CaptionedFigure("trajectory", "Both accuracies during training", caption, draw)


def _draw_trajectory(panel: Axes, series: Series) -> None:
    known, challenge = 100 * marks.aligned(series, KNOWN, CHALLENGE)
    if known.size:
        x, y = known.mean(axis=0), challenge.mean(axis=0)
        parts = (known.T, challenge.T), (x, y), (x[0], y[0]), (x[-1], y[-1])
        for part, style in zip(parts, TRAJECTORY.values(), strict=True):
            panel.plot(*part, **style)


def _figure(
    page: Sequence[Series],
    draw_panel: Callable[[Axes, Series], None],
    labels: tuple[str, str],
    keys: Sequence[tuple[str, Style]],
) -> Figure:
    figure, axes = small_multiples([series.curve_legend for series in page], *labels)
    # Otherwise each band and mark would scale the shared axes of all the panels again.
    for panel in axes:
        panel.set_autoscale_on(False)
    for panel, series in zip(axes, page, strict=True):
        draw_panel(panel, series)
        reason = "none of these logged" if series.histories else "no result"
        marks.say_if_empty(panel, marks.NO_STEPS if series.takes_no_steps else reason)
    for panel in axes:
        panel.autoscale()
    if labels[0] == STEP:
        marks.count_steps(axes[0])
    add_legend(figure, keys)
    return figure
