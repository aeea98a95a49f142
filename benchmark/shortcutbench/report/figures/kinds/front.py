"""Each row as a point between two accuracies, and the Pareto front across the rows."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from statistics import fmean

from matplotlib.figure import Figure

from shortcutbench.analysis.comparable import by_validation_groups
from shortcutbench.evaluate.statistics import pareto_front
from shortcutbench.report.figures.figure_group import CHALLENGE, KNOWN, CaptionedFigure, FigureGroup
from shortcutbench.report.figures.marks import GUIDE, POINT_KEY, draw_point
from shortcutbench.report.figures.series import Series, fit_to_legend
from shortcutbench.report.figures.style import Style, add_legend, panels, point_style

Metrics = tuple[str, str]
"""Those of the x and the y axis."""

OPTIMISTIC = " Validation accuracy is optimistic, because the same split chose the checkpoint."
HOLLOW = {"markerfacecolor": "white"}
OTHERS = {"color": "#a5a5a5", "marker": "o", "markersize": 3, "linestyle": "none", "zorder": 1}
"""The style of the rows that the legend does not name."""


def endpoints(figure_group: FigureGroup) -> Iterator[CaptionedFigure]:
    if figure_group.has_challenge_set:
        named, note = fit_to_legend(figure_group.leading)
        metrics = KNOWN, CHALLENGE
        lines = [_front(task, metrics) for task in figure_group.tasks]
        caption = (
            f"At {figure_group.selected_step}. {POINT_KEY} Any line is the Pareto front. It rests "
            f"on test scores, so it describes the rows and must not choose one.{OPTIMISTIC}{note}"
        )
        others = "other rows" if note else f"other values of {figure_group.grid_names}"
        styles = {series: point_style(index) for series, index in named.items()}
        shown = {metrics: figure_group.series}
        draw = partial(_figure, figure_group, shown, styles, lines, others)
        yield CaptionedFigure("challenge", "Test against validation accuracy", caption, draw)


def fronts(figure_group: FigureGroup) -> Iterator[CaptionedFigure]:
    """Validation finds the front, and the test panel shows how its rows hold up."""
    scored = [*chain(*figure_group.tasks)]
    if len(scored) < 2 or not figure_group.is_about_groups:
        return
    average = figure_group.average.partition(".")[2]
    validation, reported = (
        (f"{split}.{average}", f"{split}.worst_group_acc") for split in ("val", figure_group.split)
    )
    rivals = by_validation_groups(scored, Series.infos)[0]
    lines = [_front([s for s in task if s in rivals], validation) for task in figure_group.tasks]
    named, note = fit_to_legend(figure_group.series)
    caption = (
        f"At {figure_group.selected_step}. {POINT_KEY} The line joins the Pareto front on "
        "validation: the rows that no other beats there on both axes. The other rows are hollow."
    )
    if reported != validation:
        caption += " On the test split, it joins the same rows."
    if apart := len(scored) - len(rivals):
        caption += (
            f" The validation panel leaves out {apart} rows that were scored on other groups."
        )
    caption += OPTIMISTIC * (figure_group.rule != "last") + figure_group.c_note + note
    on_front = {*chain(*lines)}
    styles = {s: point_style(named[s]) | ({} if s in on_front else HOLLOW) for s in named}
    shown = {reported: scored} | {validation: rivals}
    draw = partial(_figure, figure_group, dict(reversed(shown.items())), styles, lines)
    yield CaptionedFigure("front", "Worst-group against average accuracy", caption, draw)


def _mean(series: Series, metrics: Metrics) -> tuple[float, float] | None:
    xs, ys = map(series.percentages, metrics)
    return (fmean(xs), fmean(ys)) if xs and ys else None


def _front(rows: Sequence[Series], metrics: Metrics) -> list[Series]:
    means = {series: mean for series in rows if (mean := _mean(series, metrics))}
    return pareto_front(means, means.__getitem__)[::-1]


def _figure(
    figure_group: FigureGroup,
    shown: Mapping[Metrics, Sequence[Series]],
    styles: Mapping[Series, Style],
    lines: Sequence[Sequence[Series]],
    others: str = "other rows",
) -> Figure:
    """A panel for each of `shown`, in which each of `lines` is joined."""
    # Hundreds of error bars would hide the front.
    unnamed = OTHERS | dict.fromkeys(("xerr", "yerr"))
    figure, axes = panels(len(shown), len(shown), 3, sharex=True, sharey=True)
    for panel, (metrics, rows) in zip(axes, shown.items(), strict=True):
        for series in rows:
            draw_point(panel, *map(series.percentages, metrics), **styles.get(series, unnamed))
        for line in lines:
            means = filter(None, (_mean(series, metrics) for series in line))
            panel.plot(*zip(*means, strict=True), zorder=1, **GUIDE)
        panel.set(xlabel=figure_group.axis(metrics[0]), ylabel=figure_group.axis(metrics[1]))
        panel.tick_params(labelleft=True)
    entries = [(series.legend, style) for series, style in styles.items()]
    if len(styles) < len(figure_group.series):
        entries.append((others, OTHERS))
    add_legend(figure, entries)
    return figure
