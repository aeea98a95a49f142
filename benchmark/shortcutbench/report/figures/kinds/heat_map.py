"""A heat map of the results over two numeric settings."""

from collections.abc import Iterator
from functools import partial
from statistics import fmean

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from shortcutbench.records.flat import show
from shortcutbench.report.figures.figure_group import CaptionedFigure, FigureGroup
from shortcutbench.report.figures.fonts import wrapped
from shortcutbench.report.figures.marks import mean_text
from shortcutbench.report.figures.series import Series
from shortcutbench.report.figures.style import GREY, INK, Style, add_legend, panels
from shortcutbench.report.labels import setting_name, slug, without
from shortcutbench.report.naming import row_labels

MAX_COLUMNS, MAX_COLUMNS_SIDE_BY_SIDE = 14, 5
SHADES = colormaps["RdBu"]
MIN_SPAN = 5
"""The points that the deepest colour stands for, at least. Noise then stays pale."""
CHOSEN: Style = {"color": INK, "linewidth": 1.8}
BASELINE: Style = {"color": INK, "linewidth": 1, "linestyle": (0, (2, 1.5))}


def heat_maps(figure_group: FigureGroup) -> Iterator[CaptionedFigure]:
    for paths, grids in figure_group.grids.items():
        names = [*map(setting_name, paths)]
        labels = row_labels([without(s.settings, *paths) for s, *_ in grids], figure_group.layout)
        for grid, label in zip(grids, labels, strict=True):
            rankings = figure_group.rankings(grid)
            can_choose = paths in figure_group.hyperparameter_grids and len(rankings) == 1
            chosen = rankings[0][0] if can_choose else None
            baseline = chosen and figure_group.baseline_of(chosen)
            caption = (
                f"{label}, at {figure_group.selected_step}: mean ± one standard deviation over "
                f"seeds. Blue is above {'the baseline' if baseline else 'the mean of the cells'}, "
                "and red is below. A colour is no test of significance."
            )
            if not all(series.is_complete for series in grid):
                caption += " A cell with * lacks some of its seeds."
            kind, title = slug("_".join(names)), f"Results by {' and '.join(names)}"
            draw = partial(_figure, figure_group, paths, grid, chosen, baseline)
            yield CaptionedFigure(kind, title, caption, draw)


def _figure(
    figure_group: FigureGroup,
    paths: tuple[str, str],
    grid: list[Series],
    chosen: Series | None,
    baseline: Series | None,
) -> Figure:
    (across, xs), (up, ys) = ((p, sorted({s.settings[p] for s in grid})) for p in paths)
    if len(xs) > max(MAX_COLUMNS, len(ys)):  # A figure can only grow down.
        across, xs, up, ys = up, ys, across, xs
    cells = {s: (xs.index(s.settings[across]), ys.index(s.settings[up])) for s in grid}
    columns = 2 if len(xs) <= MAX_COLUMNS_SIDE_BY_SIDE else 1
    figure, axes = panels(len(figure_group.metrics), columns, 0.85 + 0.32 * len(ys))
    for panel, metric in zip(axes, figure_group.metrics, strict=True):
        reference = baseline.percentages(metric) if baseline else []
        _draw(panel, cells, metric, reference)
        for series, style in ((chosen, CHOSEN), (baseline, BASELINE)):
            if series and series in cells:
                corner = [edge - 0.47 for edge in cells[series]]
                panel.add_patch(Rectangle((corner[0], corner[1]), 0.94, 0.94, fill=False, **style))
        for axis, path, values in ((panel.xaxis, across, xs), (panel.yaxis, up, ys)):
            axis.set_ticks(range(len(values)), [wrapped(show(value), 8) for value in values])
            axis.set_label_text(setting_name(path))
        panel.set(xlim=(-0.5, len(xs) - 0.5), ylim=(-0.5, len(ys) - 0.5))
        title = figure_group.axis(metric)
        if baseline and reference:
            title += "\n" + wrapped(
                f"Baseline ({baseline.legend}): {mean_text(reference, ' ')}", 45
            )
        panel.set_title(title)
        panel.grid(visible=False)
        panel.tick_params(length=0)
        panel.spines[:].set_visible(False)
    if chosen:
        keys = [("chosen by validation", CHOSEN), *[("baseline", BASELINE)] * (baseline in cells)]
        add_legend(figure, keys)
    return figure


def _draw(
    panel: Axes, cells: dict[Series, tuple[int, int]], metric: str, reference: list[float]
) -> None:
    means = [fmean(values) for series in cells if (values := series.percentages(metric))] or [0]
    centre = fmean(reference or means)
    span = 1.25 * max(MIN_SPAN, *(abs(mean - centre) for mean in means))
    depth = Normalize(centre - span, centre + span)
    for series, (x, y) in cells.items():
        text, fill, ink = "no\nresult", SHADES(0.5), GREY
        if values := series.percentages(metric):
            shade = float(depth(fmean(values)))
            text = mean_text(values, "\n", mark="" if series.is_complete else "*")
            fill, ink = SHADES(shade), "white" if abs(shade - 0.5) > 0.28 else INK
        panel.add_patch(Rectangle((x - 0.5, y - 0.5), 1, 1, facecolor=fill, edgecolor="white"))
        panel.text(x, y, text, color=ink, ha="center", va="center", size=7)
