"""What each row would reach by merely moving its class thresholds, beside the other rows."""

import logging
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from shortcutbench.errors import InputError
from shortcutbench.records.thresholds import Point, may_have_curve, threshold_curve
from shortcutbench.report.figures.figure_group import CaptionedFigure, FigureGroup
from shortcutbench.report.figures.kinds.front import OTHERS
from shortcutbench.report.figures.marks import draw_point
from shortcutbench.report.figures.series import Series, ranked_pages
from shortcutbench.report.figures.style import Style, add_legend, line_style, panels, point_style

logger = logging.getLogger(__name__)

MAX_ROWS = 6


def threshold_curves(figure_group: FigureGroup) -> Iterator[CaptionedFigure]:
    rows = [
        series
        for series in figure_group.series
        if all(may_have_curve(t.record, series.row.rule) for t in series.row.chosen)
    ]
    if not (rows and figure_group.is_about_groups):
        return
    pages, note = ranked_pages(rows, MAX_ROWS)
    caption = (
        f"At {figure_group.selected_step}. Each line is one row's model with other class "
        "thresholds, which were chosen on its validation groups, from the best average to the best "
        "worst group. A row gains more than a moved threshold only if it lies beyond the "
        f"baseline's line. Points and lines are means over seeds.{note}"
    )
    for page in pages:
        draw = partial(_figure, figure_group, page)
        yield CaptionedFigure("thresholds", "Moving the class thresholds", caption, draw)


def _figure(figure_group: FigureGroup, rows: Sequence[Series]) -> Figure:
    metrics = figure_group.average, f"{figure_group.split}.worst_group_acc"
    unnamed: Style = OTHERS | dict.fromkeys(("xerr", "yerr"))
    figure, (panel,) = panels(1, 1, 3.4)
    for series in (series for series in figure_group.series if series not in rows):
        draw_point(panel, *map(series.percentages, metrics), **unnamed)
    for index, series in enumerate(rows):
        curves = _curves(series)
        if points := [[[p.get(name) for name in metrics] for p in curve] for curve in curves]:
            means = 100 * np.array(points, float).mean(0)
            style: Style = line_style(index) | {"marker": ""}
            panel.plot(*means.T, **style)
        draw_point(panel, *map(series.percentages, metrics), **point_style(index))
    panel.set(xlabel=figure_group.axis(metrics[0]), ylabel=figure_group.axis(metrics[1]))
    entries = [(series.legend, line_style(index)) for index, series in enumerate(rows)]
    add_legend(figure, entries + [("other rows", OTHERS)] * (len(rows) < len(figure_group.series)))
    return figure


def _curves(series: Series) -> list[list[Point]]:
    """One for each seed. A damaged file costs the row its line, and not the reader the report."""
    try:
        curves = [threshold_curve(t.record) for t in series.row.chosen if t.result]
    except InputError as error:
        logger.warning("%s has no line of thresholds: %s", series.legend, error)
        return []
    return [curve for curve in curves if curve]
