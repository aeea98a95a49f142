"""Curves that compare rows: on the biased and unbiased subsets, and on the held-out sets."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure

from shortcutbench.report.figures.marks import CURVE_KEY, count_steps, draw_curve, say_if_empty
from shortcutbench.report.figures.plate import Plate
from shortcutbench.report.figures.series import Series
from shortcutbench.report.figures.study import CHALLENGE, KNOWN, Study, pages
from shortcutbench.report.figures.style import COLOURS, Look, add_legend, panels

MOST_LINES = len(COLOURS)
SUBSET_LOSS, SUBSET_ACC = "train.subset_loss.", "train.subset_acc."


def subset_curves(study: Study) -> Iterator[Plate]:
    metrics = {
        f"{prefix}{subset}": f"{quantity} on the {subset} subset{unit}"
        for prefix, quantity, unit in ((SUBSET_LOSS, "Loss", ""), (SUBSET_ACC, "Accuracy", " (%)"))
        for subset in ("biased", "unbiased")
    }
    if not any(map(study.logs, metrics)):
        return
    for page in _comparisons(study):
        caption = (
            "Training examples on which the shortcut gives the right label (biased) and the wrong "
            f"one (unbiased). {CURVE_KEY}{study.leading_note}"
        )
        figure = _curves(page, metrics, columns=2, sharey="row")
        yield Plate("subsets", "The biased and unbiased training subsets", caption, figure)


def held_out_curves(study: Study) -> Iterator[Plate]:
    titles = {metric: study.axis(metric) for metric in (KNOWN, CHALLENGE)}
    titles["val.loss"] = "In-distribution loss"
    metrics = {metric: title for metric, title in titles.items() if study.logs(metric)}
    if not study.has_challenge_set or not metrics:
        return
    for page in _comparisons(study):
        figure = _curves(page, metrics, columns=len(metrics))
        yield Plate("held_out", "The held-out sets", CURVE_KEY + study.leading_note, figure)


def _comparisons(study: Study) -> list[Sequence[Series]]:
    """Few enough lines for a panel. Too many are parted by tuning, and then keep their baseline."""
    if len(study.leading) <= MOST_LINES:
        return [study.leading]
    by_tuning = defaultdict(list)
    for series in study.leading:
        by_tuning[series.settings.get("model.tuning")].append(series)
    # A tuning with one row, such as full tuning, is a reference for the others.
    lone = [rows[0] for rows in by_tuning.values() if len(rows) == 1]
    parts = [rows for rows in by_tuning.values() if len(rows) > 1]
    if len(lone) == 1:
        parts = [[*lone, *rows] if len(rows) < MOST_LINES else rows for rows in parts]
    if lone and not any(lone[0] in rows for rows in parts):
        parts.insert(0, lone)
    return [
        [first, *page] for first, *rest in parts for page in pages(rest, MOST_LINES - 1) or [[]]
    ]


def _curves(
    page: Sequence[Series], metrics: Mapping[str, str], columns: int, **shared: Any
) -> Figure:
    figure, axes = panels(len(metrics), columns, 2.1, sharex=True, **shared)
    looks = [series.look for series in page]
    if len({look.colour for look in looks}) < len(looks):
        looks = [Look(index) for index in range(len(page))]
    for panel, (metric, title) in zip(axes, metrics.items(), strict=True):
        for series, look in zip(page, looks, strict=True):
            draw_curve(panel, series, metric, look, scale=1 if "loss" in metric else 100)
        say_if_empty(panel, "not logged")
        panel.set_title(title)
    count_steps(axes[0])
    for lowest in axes[-columns:]:
        lowest.set_xlabel("Step")
    add_legend(figure, [(s.curve_legend, look.line) for s, look in zip(page, looks, strict=True)])
    return figure
