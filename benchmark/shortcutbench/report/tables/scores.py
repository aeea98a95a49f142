"""The cells under a table's metrics."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from shortcutbench.analysis.columns import MetricColumn
from shortcutbench.analysis.ranking import AVERAGES
from shortcutbench.analysis.rows import ResultRow, ScoreCell
from shortcutbench.evaluate.statistics import sample_deviation
from shortcutbench.report.tables.arrangement import Arrangement
from shortcutbench.report.tables.cells import Cell

NOTHING = "n/a"

Scores = dict[tuple[int, str, MetricColumn], Cell]
"""By line number, block and metric."""
Bounds = Callable[[ScoreCell], tuple[float, float] | None]
"""Gives a cell's confidence interval, if the records allow one."""
Differ = Callable[[Sequence[ScoreCell], Sequence[ScoreCell], int], bool | None]
"""Whether two means of cells differ, as one of so many comparisons. None if nothing can tell."""


def score_cells(table: Arrangement, summary: str, bounds: Bounds | None) -> Scores:
    """Each row's average over its seeds, and the published figures."""
    cells: Scores = {}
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
                cells[n, block, metric] = _cell(row, metric, summary, bounds)
    return cells


@dataclass(frozen=True)
class Contest:
    """The cells of one column that compete for bold type."""

    block: str
    metric: MetricColumn
    rows: dict[int, ResultRow]
    """By line number."""


def contests_of(table: Arrangement) -> list[Contest]:
    rivals: dict[tuple[str, MetricColumn, object], dict[int, ResultRow]] = defaultdict(dict)
    for n, entry in enumerate(table.entries):
        for block, row in entry.rows.items():
            for metric in table.blocks[block]:
                # A row's surviving seeds can be its better ones.
                if len(row.by_seed(metric)) == len(row.chosen):
                    groups = row.info.validation_groups if _on_val_groups(row, metric) else ""
                    rivals[block, metric, (row.task, row.access, groups)][n] = row
    return [Contest(b, metric, rows) for (b, metric, _), rows in rivals.items() if len(rows) > 1]


def mark_best(cells: Scores, contest: Contest, differ: Differ | None) -> bool:
    """Make the best cell bold, and mark its ties. Returns whether all the others were tested."""
    block, metric = contest.block, contest.metric
    rivals = {n: cells[n, block, metric] for n in contest.rows}
    terms = {n: [(row, metric)] for n, row in contest.rows.items()}
    found, is_tested = marked(rivals, terms, metric, differ)
    cells |= {(n, block, metric): cell for n, cell in found.items()}
    return is_tested


def marked(
    cells: dict[int, Cell],
    terms: Mapping[int, Sequence[ScoreCell]],
    metric: MetricColumn,
    differ: Differ | None,
) -> tuple[dict[int, Cell], bool]:
    """Rivals by line number, each of which is the mean of its `terms`; and if all were tested."""
    values = {n: cell.numbers[""] or 0 for n, cell in cells.items()}
    best = (max if metric.declared.higher_is_better else min)(values, key=values.__getitem__)
    found, is_tested = {}, True
    for n, cell in cells.items():
        # Figures that look equal are treated alike.
        if metric.show(values[n]) == metric.show(values[best]):
            found[n] = replace(cell, bold=True)
        else:
            differs = differ(terms[best], terms[n], len(cells) - 1) if differ else None
            found[n] = replace(cell, tied=differs is False)
            is_tested = is_tested and differs is not None
    return found, is_tested


def _on_val_groups(row: ResultRow, metric: MetricColumn) -> bool:
    return row.split_of(metric) == "val" and getattr(metric.declared, "needs_groups", True)


def _cell(row: ResultRow, metric: MetricColumn, summary: str, bounds: Bounds | None) -> Cell:
    values = [*row.by_seed(metric).values()]
    if not values:
        return Cell(NOTHING, numbers={"": None})
    average = AVERAGES[summary](values)
    text = metric.show(average)
    numbers: dict[str, float | None] = {"": average}
    if summary == "mean":
        numbers["sd"] = deviation = sample_deviation(values)
        if deviation is not None and not bounds:
            text += f" ± {metric.show(deviation)}"
    cell = Cell(text, numbers=numbers)
    return with_interval(cell, metric, bounds((row, metric))) if bounds else cell


def with_interval(cell: Cell, metric: MetricColumn, bounds: tuple[float, float] | None) -> Cell:
    low, high = bounds or (None, None)
    text = ", ".join(map(metric.show, bounds)) if bounds else NOTHING
    return replace(
        cell, text=f"{cell.text} [{text}]", numbers={**cell.numbers, "low": low, "high": high}
    )
