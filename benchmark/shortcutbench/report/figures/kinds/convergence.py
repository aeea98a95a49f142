"""The table that goes with the subset curves: each row's convergence ratio."""

from collections.abc import Sequence

from shortcutbench.evaluate.convergence import Convergence, convergence, median_ratio
from shortcutbench.report.figures.figure_group import FigureGroup
from shortcutbench.report.figures.series import Series
from shortcutbench.report.tables.cells import Cell, Line, ShownColumn, Table

LOSS = "train.subset_loss.unbiased"
NOT_REACHED = "not reached"
CAPTION = (
    "Steps until the loss on the unbiased subset first falls to the baseline's final loss, for "
    "each seed that both finished. The ratio is the baseline's steps divided by the row's, so "
    "above 1 is faster. The loss is only known at evaluations, which limits the precision."
)
MEDIAN = ShownColumn("Median ratio", numeric=True, role="score")
TRIVIAL = "* The baseline ended no better than at its first evaluation, so the ratio says little."


def convergence_table(figure_group: FigureGroup) -> Table | None:
    """A line for each row that has a baseline on the same model."""
    lines = []
    for series in figure_group.series if LOSS in figure_group.logged else ():
        model = series.row.config.model_block
        alike = [other for other in figure_group.series if other.row.config.model_block == model]
        if (baseline := figure_group.baseline_of(series, alike)) and baseline is not series:
            lines.append(_line(series, baseline))
    if not lines:
        return None
    return Table(
        f"The convergence ratio on {figure_group.title}. {CAPTION}",
        [ShownColumn("Row", role="name"), *map(ShownColumn, [*lines[0]][1:-1]), MEDIAN],
        [Line(line["Row"], [*map(Cell, line.values())]) for line in lines],
        [TRIVIAL] if any("*" in line["Ratio"] for line in lines) else [],
        title="Convergence ratio",
    )


def _line(series: Series, baseline: Series) -> dict[str, str]:
    baseline_curves, curves = _curves(baseline), _curves(series)
    seeds = sorted(baseline_curves.keys() & curves.keys())
    results = [convergence(baseline_curves[seed], curves[seed]) for seed in seeds]
    cells = {
        "Seeds": [str(seed) for seed in seeds],
        "Baseline steps": [str(result.baseline_steps) for result in results],
        "Steps": [str(result.steps or NOT_REACHED) for result in results],
        "Ratio": [_ratio(result.ratio, [result]) for result in results],
        "Median ratio": [_ratio(median_ratio(results), results)] if results else [],
    }
    numbers = {column: ", ".join(values) or "n/a" for column, values in cells.items()}
    return {"Row": series.legend, "Baseline": baseline.legend, **numbers}


def _curves(series: Series) -> dict[int, dict[int, float]]:
    """By seed. An evaluation before any step has no place in a ratio of steps."""
    curves = {
        seed: {int(line["step"]): line[LOSS] for line in history if LOSS in line and line["step"]}
        for seed, history in series.histories.items()
    }
    return {seed: curve for seed, curve in curves.items() if curve}


def _ratio(ratio: float | None, results: Sequence[Convergence]) -> str:
    mark = "*" if any(result.is_trivial for result in results) else ""
    return (NOT_REACHED if ratio is None else f"{ratio:.2f}") + mark
