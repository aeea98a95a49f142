"""Rows' confidence intervals, their ties, and their differences from baselines."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shortcutbench.analysis.columns import MetricColumn
from shortcutbench.analysis.ranking import AVERAGES
from shortcutbench.analysis.rows import ScoreCell
from shortcutbench.analysis.samples import resample_cells
from shortcutbench.evaluate.intervals import Interval, interval_of_sum
from shortcutbench.report.tables.arrangement import Arrangement, Entry
from shortcutbench.report.tables.cells import Cell
from shortcutbench.report.tables.scores import NOTHING, Scores, with_interval

ONE_SEED = (
    "With one seed, an interval is about that trained model. It cannot show how much another "
    "seed of the method would differ."
)
NO_INTERVAL = f"[{NOTHING}]: the records give no interval."


class Uncertainty:
    def __init__(self, cells: Sequence[ScoreCell], summary: str, warn: bool = False) -> None:
        """With `warn`, the log names the files that cost a row its interval."""
        self._summary = summary
        self._average = np.mean if summary == "mean" else np.median
        self._samples, reasons = resample_cells(cells, warn)
        seeds = {len(row.selections) for row, _ in cells}
        self.notes = [ONE_SEED] * (1 in seeds)
        if reasons:
            self.notes.append(" ".join([NO_INTERVAL, *reasons]))

    @property
    def is_empty(self) -> bool:
        return not self._samples

    def bounds(self, *cells: ScoreCell) -> tuple[float, float] | None:
        """Of the mean of these cells."""
        if not (found := self._interval(cells, (), 1)):
            return None
        lowest, highest = _widest_bounds(cells)
        return max(found.low, lowest), min(found.high, highest)

    def lead(
        self, cells: Sequence[ScoreCell], others: Sequence[ScoreCell], comparisons: int
    ) -> Interval | None:
        """Of the mean of some cells over that of others."""
        found = self._interval(cells, others, comparisons)
        lowest, highest = _widest_bounds(cells)
        return found and found.within(lowest - highest, highest - lowest)

    def differ(
        self, cells: Sequence[ScoreCell], others: Sequence[ScoreCell], comparisons: int
    ) -> bool | None:
        found = self.lead(cells, others, comparisons)
        return None if found is None else not found.low <= 0 <= found.high

    def _interval(
        self, added: Sequence[ScoreCell], taken: Sequence[ScoreCell], comparisons: int
    ) -> Interval | None:
        if not self._samples.keys() >= {*added, *taken}:
            return None
        sides = [self._samples[cell] * (1 / len(added)) for cell in added]
        sides += [self._samples[cell] * (-1 / len(taken)) for cell in taken]
        return interval_of_sum(sides, self._average, comparisons)

    def differences(
        self, table: Arrangement, against: dict[tuple[int, str], int], further: int
    ) -> tuple[Scores, int]:
        """The cells, and how many comparisons they and `further` ones make.

        `against` is from `find_baselines`.
        """
        cells: Scores = {}
        pairs, entries, average = {}, table.entries, AVERAGES[self._summary]
        for (n, block), base_n in against.items():
            row, base = entries[n].rows[block], entries[base_n].rows[block]
            for metric in table.blocks[block]:
                own, other = ([*r.by_seed(metric).values()] for r in (row, base))
                if n == base_n or not (own and other):
                    text = "baseline" if n == base_n else NOTHING
                    cells[n, block, metric] = Cell(text, numbers={"": None})
                    continue
                lead = _lead(metric, average(own) - average(other))
                cells[n, block, metric] = with_interval(lead, metric, None)
                if (row, metric) in self._samples and (base, metric) in self._samples:
                    pairs[n, block, metric] = (lead, row, base)
            cells |= _published_leads(table, block, entries[n], entries[base_n])
        for (n, block, metric), (lead, row, base) in pairs.items():
            if found := self.lead([(row, metric)], [(base, metric)], len(pairs) + further):
                cell = with_interval(lead, metric, (found.low, found.high))
                cells[n, block, metric] = replace(cell, bold=not found.low <= 0 <= found.high)
        return cells, len(pairs) + further


def _widest_bounds(cells: Sequence[ScoreCell]) -> tuple[float, float]:
    lows, highs = zip(*(metric.bounds for _, metric in cells), strict=True)
    return min(lows), max(highs)


def _published_leads(table: Arrangement, block: str, ours: Entry, base: Entry) -> Scores:
    own, other = ((e.published.figures or {}) if e.published else {} for e in (ours, base))
    if ours is base or block not in own or block not in other:
        return {}
    n = next(n for n, entry in enumerate(table.entries) if entry is ours.published)
    return {
        (n, block, metric): _lead(metric, float(a.split()[0]) - float(b.split()[0]))
        for metric, a, b in zip(table.blocks[block], own[block], other[block], strict=True)
    }


def _lead(metric: MetricColumn, value: float) -> Cell:
    return Cell(metric.show(value, sign="+"), numbers={"": value})
