"""A leaderboard as one self-contained page, with a figure of each track's ranks."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from shortcutbench.leaderboard.board import Board, TrackBoard
from shortcutbench.leaderboard.tables import GAIN, TITLES, ranking_tables, settings_tables
from shortcutbench.report.figures.gallery import render
from shortcutbench.report.figures.style import (
    GREY,
    INK,
    LINE_HEIGHT,
    Style,
    add_legend,
    panels,
    point_style,
    styled,
)
from shortcutbench.report.html.folder import replace_report
from shortcutbench.report.html.frame import PAGE, template

CAPTION = (
    "Left: each method's rank on each task, and their mean. Right: its mean gain in points, with "
    "the 95% interval."
)


def write_page(board: Board, folder: Path) -> Path:
    files = {}
    with styled():
        for track in (own for own in board.tracks if any(row.means for row in own.rows)):
            stem = f"ranks-{track.track}"
            files[f"{stem}.png"], files[f"{stem}.pdf"] = render(_ranks(track), TITLES[track.track])
    names, tables = [track.track for track in board.tracks], ranking_tables(board)
    rankings, details = tables[: len(names)], [*tables[len(names) :], *settings_tables(board)]
    page = template(__package__).render(
        title="Leaderboard",
        tracks=[*zip(names, rankings, strict=True)],
        details=details,
        files=files,
        caption=CAPTION,
        anchors={},
    )
    replace_report(folder, {**files, PAGE: page.encode()}, "benchmark")
    return folder / PAGE


def _ranks(track: TrackBoard) -> Figure:
    rows = {row.method: row.means for row in track.rows if row.means}
    rows = dict(sorted(rows.items(), key=lambda item: item[1].rank))
    means, places = [*rows.values()], np.arange(len(rows))
    figure, (ranks, gains) = panels(2, 2, 0.6 + (LINE_HEIGHT + 0.03) * len(rows), sharey=True)
    styles: dict[str, Style] = {
        task: point_style(n + 1) | {"markersize": 3, "alpha": 0.7}
        for n, task in enumerate(track.counted)
    }
    for task, style in styles.items():
        ranks.plot([own.ranks[task] for own in means], places, **style)
    mean_style: Style = {"marker": "|", "color": INK, "linestyle": "none", "markersize": 9}
    mean_style["markeredgewidth"] = 2
    ranks.plot([own.rank for own in means], places, **mean_style)
    ranks.set(xlabel="Rank (1 is best)", xlim=(0, len(rows) + 1), ylim=(len(rows) - 0.4, -0.6))
    ranks.set_yticks(places, [*rows])
    gains.axvline(0, color=GREY, linewidth=0.8)
    gains.hlines(places, [own.gain.low for own in means], [own.gain.high for own in means], INK)
    gains.plot([own.gain.value for own in means], places, "o", color=INK)
    gains.set_xlabel(f"{GAIN} (points)")
    add_legend(figure, [("mean", mean_style), *styles.items()])
    return figure
