"""Accuracy against the number of trainable parameters."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from statistics import fmean

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullFormatter

from shortcutbench.records.flat import Flat
from shortcutbench.report.figures.figure_group import CaptionedFigure, FigureGroup
from shortcutbench.report.figures.marks import POINT_KEY, draw_point
from shortcutbench.report.figures.series import Series, fit_to_legend
from shortcutbench.report.figures.style import add_legend, line_style, panels, point_style
from shortcutbench.report.naming import row_labels

SIZES = "model.tuning."


def accuracy_against_parameters(figure_group: FigureGroup) -> Iterator[CaptionedFigure]:
    counted = sorted((series for series in figure_group.leading if _count(series)), key=_count)
    counts = {_count(series) for series in counted}
    if len(counts) < 2 or len({repr(series.row.config.model_block) for series in counted}) < 2:
        return
    by_line = defaultdict(list)
    for series in counted:
        by_line[repr(_apart_from_size(series))].append(series)
    lines = sorted(by_line.values(), key=lambda line: min(s.index for s in line))
    # A line is named, or left out, with its best row.
    by_best = {max(line, key=lambda series: series.rank_key): line for line in lines}
    named, note = fit_to_legend([*by_best])
    caption = (
        f"At {figure_group.selected_step}. A line joins the sizes of one tuning, and counts "
        f"include the head. {POINT_KEY}{figure_group.leading_note}"
    )
    if note:
        caption += (
            f" Of {len(lines)} lines, {len(named)} are drawn: each method's best by validation."
        )
    draw = partial(_figure, figure_group, [by_best[series] for series in named])
    yield CaptionedFigure("parameters", "Accuracy against trainable parameters", caption, draw)


def _figure(figure_group: FigureGroup, lines: Sequence[Sequence[Series]]) -> Figure:
    counts = {_count(series) for line in lines for series in line}
    figure, axes = panels(len(figure_group.metrics), len(figure_group.metrics), 2.6, sharex=True)
    for panel, metric in zip(axes, figure_group.metrics, strict=True):
        for index, line in enumerate(lines):
            scored = [(_count(s), values) for s in line if (values := s.percentages(metric))]
            means = [fmean(values) for _, values in scored]
            panel.plot([count for count, _ in scored], means, **line_style(index))
            for count, values in scored:
                draw_point(panel, [count], values, **point_style(index))
        panel.set(xscale="log", xlabel="Trainable parameters", ylabel=figure_group.axis(metric))
        _count_parameters(panel, max(counts) / min(counts))
    labels = row_labels([_apart_from_size(line[0]) for line in lines], figure_group.layout)
    entries = []
    for index, (line, label) in enumerate(zip(lines, labels, strict=True)):
        mark = "" if all(series.is_complete for series in line) else " (seeds missing)"
        entries.append((label + mark, line_style(index) if len(line) > 1 else point_style(index)))
    add_legend(figure, entries)
    return figure


def _apart_from_size(series: Series) -> Flat:
    return {path: value for path, value in series.settings.items() if not path.startswith(SIZES)}


def _count_parameters(panel: Axes, span: float) -> None:
    """Label enough ticks to read the axis by, however few powers of ten it spans."""
    if span < 3:
        panel.xaxis.set_major_locator(MaxNLocator(4))
    else:
        within_decade = (1, 2, 5) if span < 100 else (1, 3) if span < 1000 else (1,)
        panel.xaxis.set_major_locator(LogLocator(subs=within_decade))
    panel.xaxis.set_major_formatter(EngFormatter(sep=""))
    panel.xaxis.set_minor_formatter(NullFormatter())


def _count(series: Series) -> int:
    return max((result.trainable_parameters or 0 for result in series.row.results), default=0)
