"""The cells under a table's metrics."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from statistics import fmean, median
from typing import TYPE_CHECKING

from shortcutbench.evaluate.statistics import summarize_seeds
from shortcutbench.report.arrangement import Arrangement
from shortcutbench.report.cells import Cell
from shortcutbench.report.columns import Metric
from shortcutbench.report.facts import by_seed
from shortcutbench.report.rows import Row

if TYPE_CHECKING:
    from shortcutbench.report.uncertainty import Uncertainty

NOTHING = "n/a"
AVERAGES: dict[str, Callable[[list[float]], float]] = {"mean": fmean, "median": median}

Scores = dict[tuple[int, str, Metric], Cell]
"""By line number, block and metric."""


def score_cells(table: Arrangement, summary: str, uncertainty: "Uncertainty | None") -> Scores:
    """Each row's average over its seeds, and the published figures."""
    cells: Scores = {}
    contests = defaultdict(list)
    for n, entry in enumerate(table.entries):
        for block, figures in (entry.figures or {}).items():
            for metric, figure in zip(table.blocks[block], figures, strict=True):
                numbers = zip(("", "sd"), map(float, figure.split("±")), strict=False)
                cells[n, block, metric] = Cell(figure, numbers=dict(numbers))
        for block in table.blocks.keys() - entry.rows.keys() if entry.rows else ():
            cells |= {
                (n, block, metric): Cell("not run", numbers={"": None})
                for metric in table.blocks[block]
            }
        for block, row in entry.rows.items():
            for metric in table.blocks[block]:
                cells[n, block, metric] = _cell(row, metric, summary, uncertainty)
                # A row's surviving seeds can flatter it.
                if len(by_seed(row, metric)) == len(row.chosen):
                    peers = (row.info.identity["data"], row.settings["model.backbone"])
                    contests[block, metric, peers].append(n)
    for (block, metric, _), lines in contests.items():
        # As printed, so that figures which look equal are treated alike.
        shown = {n: float(metric.show(cells[n, block, metric].numbers[""] or 0)) for n in lines}
        best = (min if metric.lower_is_better else max)(shown.values())
        for n in (n for n in lines if shown[n] == best and len(lines) > 1):
            cells[n, block, metric] = replace(cells[n, block, metric], bold=True)
    return cells


def _cell(row: Row, metric: Metric, summary: str, uncertainty: "Uncertainty | None") -> Cell:
    values = [*by_seed(row, metric).values()]
    if not values:
        return Cell(NOTHING, numbers={"": None})
    average = AVERAGES[summary](values)
    text = metric.show(average)
    numbers: dict[str, float | None] = {"": average}
    if summary == "mean":
        numbers["sd"] = deviation = summarize_seeds(values).deviation
        if deviation is not None and not uncertainty:
            text += f" ± {metric.show(deviation)}"
    if uncertainty:
        return with_interval(Cell(text, numbers=numbers), metric, uncertainty.bounds(row, metric))
    return Cell(text, numbers=numbers)


def with_interval(cell: Cell, metric: Metric, bounds: tuple[float, float] | None) -> Cell:
    low, high = bounds or (None, None)
    text = ", ".join(map(metric.show, bounds)) if bounds else NOTHING
    return replace(
        cell, text=f"{cell.text} [{text}]", numbers={**cell.numbers, "low": low, "high": high}
    )
