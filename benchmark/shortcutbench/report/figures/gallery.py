"""The figures that the records allow, and the files of those that a report has room for."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from shortcutbench.report.figures.figure_group import CaptionedFigure, FigureGroup
from shortcutbench.report.figures.fonts import choose_fonts
from shortcutbench.report.figures.kinds.bars import bars
from shortcutbench.report.figures.kinds.control import losses_against_c
from shortcutbench.report.figures.kinds.front import endpoints, fronts
from shortcutbench.report.figures.kinds.heat_map import heat_maps
from shortcutbench.report.figures.kinds.learning_curves import held_out_curves, subset_curves
from shortcutbench.report.figures.kinds.parameters import accuracy_against_parameters
from shortcutbench.report.figures.kinds.row_curves import group_curves, trajectories
from shortcutbench.report.figures.kinds.setting_curves import setting_curves
from shortcutbench.report.figures.kinds.thresholds import threshold_curves
from shortcutbench.report.figures.series import interleave
from shortcutbench.report.labels import numbered

KINDS = (
    bars,
    fronts,
    threshold_curves,
    losses_against_c,
    heat_maps,
    setting_curves,
    endpoints,
    accuracy_against_parameters,
    subset_curves,
    held_out_curves,
    trajectories,
    group_curves,
)
"""Most important first. Each yields as many figures as there is data for, which may be none."""

DOTS_PER_INCH = 200
MAX_ARTISTS = 6000
"""A report stops once it has drawn more. The time grows with these lines, ticks and texts."""
ARTISTS_FOR_FILES = 200
"""Writing a figure's two files takes about as long as drawing this many."""


def figures_of(figure_group: FigureGroup) -> dict[str, CaptionedFigure]:
    """By the name of their files, without the suffix. None is drawn yet."""
    if not any(series.histories for series in figure_group.series):
        return {}
    figures = [captioned for kind in KINDS for captioned in kind(figure_group)]
    stems = numbered([f"{figure_group.stem}-{captioned.kind}" for captioned in figures], "{}-{}")
    titles = numbered([captioned.title for captioned in figures], "{} ({})")
    return {
        stem: replace(captioned, title=title)
        for stem, title, captioned in zip(stems, titles, figures, strict=True)
    }


def render_figures(
    sections: Sequence[Mapping[str, CaptionedFigure]], all_figures: bool
) -> dict[str, bytes]:
    """By file name. The sections take turns, so that a large one leaves room for the others."""
    files: dict[str, bytes] = {}
    artists = 0
    for stem, captioned in interleave(map(_by_priority, sections)):
        if artists > MAX_ARTISTS and not all_figures:
            break
        figure = captioned.draw()
        artists += ARTISTS_FOR_FILES + len(figure.findobj())
        files[f"{stem}.png"], files[f"{stem}.pdf"] = render(figure, captioned.title)
    return files


def _by_priority(figures: Mapping[str, CaptionedFigure]) -> list[tuple[str, CaptionedFigure]]:
    """Every kind's first figure comes before any kind's second."""
    by_kind = groupby(figures.items(), key=lambda item: item[1].kind)
    return interleave([*own] for _, own in by_kind)


def render(figure: Figure, title: str) -> tuple[bytes, bytes]:
    """As PNG and as PDF, with the same bytes on every run."""
    png, pdf = io.BytesIO(), io.BytesIO()
    figure.set_dpi(DOTS_PER_INCH)
    FigureCanvasAgg(figure)
    for panel in figure.axes:
        _pin_texts(panel)
    choose_fonts(figure)
    # The layout's solver is slow, and its last digits differ from run to run.
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    figure.set_layout_engine(None)
    for panel in figure.axes:
        left, bottom, width, height = (round(edge, 4) for edge in panel.get_position().bounds)
        panel.set_position((left, bottom, width, height))
    figure.savefig(png, format="png", dpi=DOTS_PER_INCH, metadata={"Software": None})
    unstamped = dict.fromkeys(("CreationDate", "Creator", "Producer"))
    figure.savefig(pdf, format="pdf", metadata={"Title": title, **unstamped})
    return png.getvalue(), pdf.getvalue()


def _pin_texts(panel: Axes) -> None:
    """Those that need not move. To place them, each drawing would measure a whole row's ticks."""
    for axis in (panel.xaxis, panel.yaxis):
        if not axis.get_label_text():
            axis.set_label_coords(0.5, 0.5)
    formatter = panel.yaxis.get_major_formatter()
    formatter.format_ticks([*panel.get_yticks()])
    if panel.get_title() and not formatter.get_offset():  # A title must avoid a scale such as 1e7.
        panel.set_title(panel.get_title(), y=1)
