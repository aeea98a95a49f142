"""The report's figures, one at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from shortcutbench.analysis.rows import read_rows
from shortcutbench.errors import InputError
from shortcutbench.records.folder import SweepFolder
from shortcutbench.report.build import check_choices, figures_layout
from shortcutbench.report.figures.figure_group import CaptionedFigure, figure_groups_of
from shortcutbench.report.figures.gallery import figures_of, render
from shortcutbench.report.figures.style import styled

SUFFIXES = (".png", ".pdf")
"""In the order in which `render` gives them."""


@dataclass(frozen=True)
class ResultFigure:
    """It is drawn only when it is shown or saved."""

    title: str
    caption: str = field(repr=False)
    _source: CaptionedFigure = field(repr=False)

    def draw(self) -> Figure:
        """A new Matplotlib figure, which you may change."""
        with styled():
            return self._source.draw()

    def save(self, path: str | Path) -> None:
        """As PNG or PDF, with the bytes that the report has."""
        if (suffix := Path(path).suffix.lower()) not in SUFFIXES:
            raise InputError(f"cannot save a figure as {path}. End its name in .png or .pdf.")
        Path(path).expanduser().write_bytes(self._rendered()[SUFFIXES.index(suffix)])

    def _repr_png_(self) -> bytes:
        return self._rendered()[0]

    def _rendered(self) -> tuple[bytes, bytes]:
        with styled():
            return render(self._source.draw(), self.title)


def figures(sweeps: Sequence[SweepFolder], choices: Mapping[str, Any]) -> dict[str, ResultFigure]:
    layout, rows = figures_layout(sweeps, choices), read_rows(sweeps)
    check_choices(layout, rows, choices)
    return {
        stem: ResultFigure(own.title, own.caption, own)
        for figure_group in figure_groups_of(rows, layout)
        for stem, own in figures_of(figure_group).items()
    }
