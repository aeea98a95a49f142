"""The columns that sum up a table across datasets: each contender's mean, and its mean rank."""

from collections import defaultdict
from dataclasses import dataclass, replace
from statistics import fmean
from typing import TYPE_CHECKING, Self

from shortcutbench.analysis.columns import MetricColumn
from shortcutbench.analysis.ranking import AVERAGES
from shortcutbench.analysis.rows import ScoreCell
from shortcutbench.report.tables.arrangement import Arrangement
from shortcutbench.report.tables.cells import Cell, ShownColumn, Table
from shortcutbench.report.tables.scores import NOTHING, Differ, marked, with_interval

if TYPE_CHECKING:
    from shortcutbench.report.tables.uncertainty import Uncertainty

MEAN, MEAN_RANK = "Mean", "Mean rank"
LACKING = "A row that lacks a dataset or a seed has no mean, and is not ranked."


@dataclass(frozen=True)
class Means:
    headlines: dict[str, MetricColumn]
    """By block: its first column on the split that is reported."""
    terms: dict[int, list[ScoreCell]]
    """By line number, for the lines that have every seed of every block."""
    values: dict[int, list[float]]
    """Of those terms."""

    @classmethod
    def of(cls, table: Arrangement, summary: str) -> Self | None:
        """None if there is nothing to average, or the headlines differ in unit or direction."""
        if not table.is_across_tasks or len(table.blocks) < 2 or not all(table.blocks.values()):
            return None
        headlines = {}
        for block, metrics in table.blocks.items():
            row = next(entry.rows[block] for entry in table.entries if block in entry.rows)
            reported = [m for m in metrics if row.split_of(m) == row.reported_split]
            headlines[block] = (reported or [*metrics])[0]
        if len({(m.scale, m.declared.higher_is_better) for m in headlines.values()}) > 1:
            return None
        terms = {}
        for n, entry in enumerate(table.entries):
            own = [(entry.rows[b], metric) for b, metric in headlines.items() if b in entry.rows]
            whole = [row for row, metric in own if len(row.by_seed(metric)) == len(row.chosen)]
            if len(whole) == len(headlines):
                terms[n] = own
        average = AVERAGES[summary]
        values = {n: [average([*row.by_seed(m).values()]) for row, m in terms[n]] for n in terms}
        return cls(headlines, terms, values)

    @property
    def metric(self) -> MetricColumn:
        """For the unit and the direction, which all share."""
        return next(iter(self.headlines.values()))

    def added_to_scores(
        self, table: Table, shown: "Uncertainty | None", differ: Differ | None
    ) -> Table:
        """`shown` gives the intervals, and `differ` the ties."""
        metric, means = self.metric, {}
        for n, values in self.values.items():
            means[n] = Cell(metric.show(fmean(values)), numbers={"": fmean(values)})
            if shown:
                means[n] = with_interval(means[n], metric, shown.bounds(*self.terms[n]))
        rivals = defaultdict(list)
        for n, terms in self.terms.items():
            rivals[*(row.access for row, _ in terms),].append(n)
        for lines in (lines for lines in rivals.values() if lines[1:]):
            means |= marked({n: means[n] for n in lines}, self.terms, metric, differ)[0]
        ranks = {n: Cell(f"{rank:.1f}", numbers={"": rank}) for n, rank in self._ranks().items()}
        return self._appended(table, {MEAN: means, MEAN_RANK: ranks})

    def added_to_differences(
        self, table: Table, uncertainty: "Uncertainty", baselines: dict[int, int], comparisons: int
    ) -> Table:
        """`baselines` is from the method of that name."""
        cells = {n: Cell("baseline", numbers={"": None}) for n in {*baselines.values()}}
        for n, base in baselines.items():
            gain = fmean(self.values[n]) - fmean(self.values[base])
            cell = Cell(self.metric.show(gain, sign="+"), numbers={"": gain})
            lead = uncertainty.lead(self.terms[n], self.terms[base], comparisons)
            cell = with_interval(cell, self.metric, (lead.low, lead.high) if lead else None)
            cells[n] = replace(cell, bold=bool(lead and not lead.low <= 0 <= lead.high))
        return self._appended(table, {MEAN: cells})

    def baselines(self, against: dict[tuple[int, str], int]) -> dict[int, int]:
        """By line: the other line that is its baseline in every block, if both have a mean."""
        found = {}
        for n in self.terms:
            base, *others = {against.get((n, block), n) for block in self.headlines}
            if not others and base != n and base in self.terms:
                found[n] = base
        return found

    def _ranks(self) -> dict[int, float]:
        """Scores that are equal share their ranks."""
        sign = 1 if self.metric.declared.higher_is_better else -1

        def rank(n: int, at: int) -> float:
            gaps = [round(sign * (own[at] - self.values[n][at]), 9) for own in self.values.values()]
            return sum(gap > 0 for gap in gaps) + (gaps.count(0) + 1) / 2

        return {n: fmean(rank(n, at) for at in range(len(self.headlines))) for n in self.values}

    def _appended(self, table: Table, cells: dict[str, dict[int, Cell]]) -> Table:
        nothing = Cell(NOTHING, numbers={"": None})
        lines = [
            replace(line, cells=[*line.cells, *(own.get(n, nothing) for own in cells.values())])
            for n, line in enumerate(table.lines)
        ]
        phrases = " or ".join(dict.fromkeys(metric.phrase for metric in self.headlines.values()))
        return replace(
            table,
            caption=f"{table.caption} {MEAN}: of {phrases}, with equal weight for each dataset.",
            columns=[*table.columns, *(ShownColumn(t, numeric=True, role="score") for t in cells)],
            lines=lines,
            notes=table.notes + [LACKING] * (len(self.terms) < len(lines)),
        )
