"""Results against one numeric setting, such as the share of known attributes."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, pairwise
from statistics import fmean

from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from shortcutbench.records.flat import show
from shortcutbench.report.figures.figure_group import CaptionedFigure, FigureGroup
from shortcutbench.report.figures.marks import POINT_KEY, draw_point
from shortcutbench.report.figures.series import Series, pages
from shortcutbench.report.figures.style import COLOURS, add_legend, line_style, panels, point_style
from shortcutbench.report.labels import setting_name, slug, without
from shortcutbench.report.naming import row_labels

MIN_POINTS, MAX_TICKS = 3, 8
LOG_SPAN = 20
"""The ratio of the highest value to the lowest from which the axis is logarithmic."""


def setting_curves(figure_group: FigureGroup) -> Iterator[CaptionedFigure]:
    left = sorted({*figure_group.varied} - {*chain(*figure_group.hyperparameter_grids)})
    for path in (path for path in [*left] if path in left):
        tied = [other for other in left if _are_tied(figure_group.series, path, other)]
        left[:] = [other for other in left if other not in tied]
        lines = [line for line in figure_group.families(*tied) if len(line) >= MIN_POINTS]
        name = setting_name(path)
        labels = row_labels([without(s.settings, *tied) for s, *_ in lines], figure_group.layout)
        for page in pages([*zip(lines, labels, strict=True)], len(COLOURS)):
            caption = f"At {figure_group.selected_step}. {POINT_KEY}"
            draw = partial(_figure, figure_group, path, name, page)
            yield CaptionedFigure(f"curve_{slug(name)}", f"Results by {name}", caption, draw)


def _are_tied(rows: Sequence[Series], path: str, other: str) -> bool:
    """As the two shares that `known_attributes: 0.1` sets are."""
    has_same_block = path.rpartition(".")[0] == other.rpartition(".")[0]
    return has_same_block and all(s.settings.get(path) == s.settings.get(other) for s in rows)


def _figure(
    figure_group: FigureGroup, path: str, name: str, lines: Sequence[tuple[list[Series], str]]
) -> Figure:
    xs = sorted({series.settings[path] for line, _ in lines for series in line})
    figure, axes = panels(len(figure_group.metrics), len(figure_group.metrics), 2.6, sharex=True)
    for panel, metric in zip(axes, figure_group.metrics, strict=True):
        for index, (line, _) in enumerate(lines):
            points = sorted((s.settings[path], own) for s in line if (own := s.percentages(metric)))
            panel.plot([x for x, _ in points], [fmean(y) for _, y in points], **line_style(index))
            for x, values in points:
                draw_point(panel, [x], values, **point_style(index))
        if 0 < LOG_SPAN * xs[0] <= xs[-1]:
            panel.set_xscale("log")
        if len(xs) <= MAX_TICKS:
            is_crowded = min(b - a for a, b in pairwise(xs)) < (xs[-1] - xs[0]) / MAX_TICKS
            is_turned = is_crowded and panel.get_xscale() == "linear"
            panel.set_xticks(xs, [*map(show, xs)], rotation=90 * is_turned)
            panel.xaxis.set_minor_locator(NullLocator())
        panel.set(xlabel=name[0].upper() + name[1:], ylabel=figure_group.axis(metric))
    entries = [
        (label + " (seeds missing)" * (not all(s.is_complete for s in line)), line_style(index))
        for index, (line, label) in enumerate(lines)
    ]
    add_legend(figure, entries)
    return figure
