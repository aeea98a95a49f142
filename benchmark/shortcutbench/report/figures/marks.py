"""The two ways in which seeds are drawn: as a band along a curve, and as bars through a point."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator
from numpy.typing import NDArray

from shortcutbench.evaluate.statistics import summarize_seeds
from shortcutbench.report.figures.series import Series
from shortcutbench.report.figures.style import GREY, Look

CURVE_KEY = "Lines are means over seeds, and bands span the seeds."
POINT_KEY = "Points are means over seeds, and bars are ± one sample deviation."
MOST_MARKERS = 8


def aligned(series: Series, *metrics: str) -> NDArray[np.float64]:
    """By metric, seed and evaluation, with NaN for a gap. Evaluations that a seed lacks go.

    Seeds are matched by evaluation and not by step, since a curriculum's epochs differ in length.
    """
    runs = [run for run in series.runs if run.curve(metrics[-1])]
    length = min((len(run.history) for run in runs), default=0)
    values = [[[line.get(m) for line in run.history[:length]] for run in runs] for m in metrics]
    return np.array(values, dtype=np.float64).reshape(len(metrics), len(runs), length)


def draw_curve(panel: Axes, series: Series, metric: str, look: Look, scale: float = 1) -> None:
    steps, values = aligned(series, "step", metric)
    logged = np.isfinite(values).any(axis=0)
    if not logged.any():
        return
    x, values = steps.mean(axis=0)[logged], scale * values[:, logged]
    if len(values) > 1:
        low, high = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
        panel.fill_between(x, low, high, color=look.colour, alpha=0.14, linewidth=0)
    every = -(-len(x) // MOST_MARKERS)
    markers: dict[str, Any] = {"markevery": (look.index % every, every), "markersize": 3}
    panel.plot(x, np.nanmean(values, axis=0), **look.line, **markers)


def count_steps(panel: Axes) -> None:
    """Make x an axis of steps, once the curves are drawn."""
    panel.set_xlim(left=0)
    panel.xaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 2.5, 4, 5, 10]))
    panel.xaxis.set_major_formatter(EngFormatter(sep=""))


def draw_point(panel: Axes, xs: Sequence[float], ys: Sequence[float], **look: Any) -> None:
    if xs and ys:
        x, y = summarize_seeds(xs), summarize_seeds(ys)
        spread = {"xerr": x.deviation or None, "yerr": y.deviation or None, "elinewidth": 0.7}
        panel.errorbar(x.mean, y.mean, **{"markersize": 5, **spread, **look})


def say_if_empty(panel: Axes, text: str) -> None:
    if not panel.has_data():
        panel.text(0.5, 0.5, text, color=GREY, ha="center", transform=panel.transAxes)
