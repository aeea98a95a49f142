"""The table that goes with the subset curves: each row's convergence ratio."""

from collections.abc import Sequence

from shortcutbench.evaluate.convergence import Convergence, convergence, median_ratio
from shortcutbench.report.cells import Cell, Column, Line, Table
from shortcutbench.report.figures.series import Run, Series
from shortcutbench.report.figures.study import Study

PLAIN = "erm"
LOSS = "train.subset_loss.unbiased"
NOT_REACHED = "not reached"
CAPTION = (
    "Steps until the loss on the unbiased subset first falls to the plain run's final one, for "
    "each seed that both runs finished. The ratio is the plain run's steps over the row's, so "
    "above 1 is faster. Steps are only as fine as the evaluations."
)
TRIVIAL = "* The plain run ended no better than at its first evaluation, so the ratio says little."


def convergence_table(study: Study) -> Table | None:
    """A line for each row that has a plain run on the same model."""
    lines = []
    for series in study.series:
        if series.settings.get("method") != PLAIN and (plain := _plain_twin(series, study)):
            lines.append(_line(series, plain))
    if not lines:
        return None
    return Table(
        f"The convergence ratio on {study.title}. {CAPTION}",
        [Column(title, numeric=title == "Median ratio") for title in lines[0]],
        [Line(line["Row"], [*map(Cell, line.values())]) for line in lines],
        [TRIVIAL] if any("*" in line["Ratio"] for line in lines) else [],
    )


def _plain_twin(series: Series, study: Study) -> Series | None:
    """Of several, that with the most alike recipe, and then the best validation score."""
    own = series.row.settings

    def likeness(other: Series) -> tuple[int, tuple[int, float]]:
        theirs = other.row.settings
        recipe = [path for path in own.keys() | theirs.keys() if path.startswith("train.")]
        return -sum(own.get(path) != theirs.get(path) for path in recipe), other.merit

    twins = [
        other
        for other in study.series
        if other.settings.get("method") == PLAIN
        and other.row.info.config["model"] == series.row.info.config["model"]
    ]
    return max(twins, key=likeness, default=None) if study.logs(LOSS) else None


def _line(series: Series, plain: Series) -> dict[str, str]:
    plain_curves, curves = _curves(plain.runs), _curves(series.runs)
    seeds = sorted(plain_curves.keys() & curves.keys())
    races = [convergence(plain_curves[seed], curves[seed]) for seed in seeds]
    cells = {
        "Seeds": [str(seed) for seed in seeds],
        "Plain steps": [str(race.plain_steps) for race in races],
        "Steps": [str(race.steps or NOT_REACHED) for race in races],
        "Ratio": [_ratio(race.ratio, [race]) for race in races],
        "Median ratio": [_ratio(median_ratio(races), races)] if races else [],
    }
    numbers = {column: ", ".join(values) or "n/a" for column, values in cells.items()}
    return {"Row": series.legend, "Plain run": plain.legend, **numbers}


def _curves(runs: Sequence[Run]) -> dict[int, dict[int, float]]:
    """By seed. An evaluation before any step has no place in a ratio of steps."""
    curves = {run.seed: {s: loss for s, loss in run.curve(LOSS).items() if s} for run in runs}
    return {seed: curve for seed, curve in curves.items() if curve}


def _ratio(ratio: float | None, races: Sequence[Convergence]) -> str:
    mark = "*" if any(race.is_trivial for race in races) else ""
    return (NOT_REACHED if ratio is None else f"{ratio:.2f}") + mark
