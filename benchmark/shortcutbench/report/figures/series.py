"""A table's rows as the figures see them, with their histories, and which share a figure."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from typing import TypeVar

from shortcutbench.analysis.ranking import Rank
from shortcutbench.analysis.rows import ResultRow, rank_key
from shortcutbench.errors import InputError, summarize
from shortcutbench.records.flat import Flat
from shortcutbench.records.formats import TrialInfo
from shortcutbench.records.record import HISTORY, Record

logger = logging.getLogger(__name__)

Evaluation = dict[str, float]
T = TypeVar("T")

MAX_LEGEND_ROWS = 20
C = "method.c"


@dataclass(frozen=True, eq=False)
class Series:
    row: ResultRow
    label: str
    index: int
    """That of its line style."""

    @cached_property
    def histories(self) -> dict[int, list[Evaluation]]:
        """By seed, for the trials that finished. A damaged history is empty."""
        finished = [trial for trial in self.row.chosen if trial.status == "finished"]
        return {t.info.seed: _history(t.record) for t in finished}

    @property
    def settings(self) -> Flat:
        return self.row.compared

    def infos(self) -> list[TrialInfo]:
        return [trial.info for trial in self.row.chosen]

    @property
    def is_complete(self) -> bool:
        return len(self.histories) == len(self.row.chosen)

    @property
    def takes_no_steps(self) -> bool:
        return {line["step"] for history in self.histories.values() for line in history} == {0}

    @property
    def legend(self) -> str:
        return self._marked(len(self.histories))

    @property
    def curve_legend(self) -> str:
        """A trial with a damaged history still has its result, but no curve."""
        return self._marked(sum(map(bool, self.histories.values())))

    @property
    def gaps(self) -> list[str]:
        lost = [trial for trial in self.row.chosen if trial.status != "finished"]
        unread = [seed for seed, history in self.histories.items() if not history]
        return [
            *(f"seed {trial.info.seed} {trial.status}" for trial in lost),
            *(f"seed {seed} has no readable history" for seed in unread),
        ]

    @property
    def rank_key(self) -> Rank:
        return rank_key(self.row.chosen, self.row.rule)

    def percentages(self, metric: str) -> list[float]:
        """For each seed that has the metric, at the step that the rule kept."""
        kept = self.row.selections.values()
        return [100 * value for one in kept if (value := one.metrics.get(metric)) is not None]

    def has_c_for(self, groups: Sequence[str]) -> bool:
        """A plugin's setting may be called c and mean something else."""
        c = self.settings.get(C)
        is_vector = isinstance(c, list) and len(c) == len(groups)
        return is_vector and all(type(x) in (int, float) and x > 0 for x in c or ())

    @cached_property
    def logged(self) -> set[str]:
        """The metrics in its histories."""
        return {name for history in self.histories.values() for line in history for name in line}

    def _marked(self, seeds: int) -> str:
        asked = len(self.row.chosen)
        return self.label if seeds == asked else f"{self.label} ({seeds} of {asked} seeds)"


def best_first(rows: Sequence[Series]) -> list[Series]:
    """Each method's best row by validation, then each one's second best, and so on."""
    by_method = defaultdict(list)
    for series in sorted(rows, key=lambda series: series.rank_key, reverse=True):
        by_method[series.row.config.method].append(series)
    return interleave(by_method.values())


def ranked_pages(rows: Sequence[Series], max_size: int) -> tuple[list[list[Series]], str]:
    """With a caption's note if there are several. A large report may draw only the first."""
    parts = [sorted(page, key=rows.index) for page in pages(best_first(rows), max_size)]
    note = (
        f" The {len(rows)} rows fill {len(parts)} such figures, and the first has each method's "
        "best rows by validation score."
    )
    return parts, note if len(parts) > 1 else ""


def fit_to_legend(rows: Sequence[Series]) -> tuple[dict[Series, int], str]:
    """The rows that a legend names, with their styles' indices, and a note if it is not all."""
    if len(rows) <= MAX_LEGEND_ROWS:
        return {series: series.index for series in rows}, ""
    kept = sorted(best_first(rows)[:MAX_LEGEND_ROWS], key=rows.index)
    note = f" Of {len(rows)} rows, the legend names each method's best by validation score."
    return {series: index for index, series in enumerate(kept)}, note


def interleave(lists: Iterable[Sequence[T]]) -> list[T]:
    """The first item of each, then the second of each, and so on."""
    return [item for turn in zip_longest(*lists) for item in turn if item is not None]


def pages(items: Sequence[T], max_size: int) -> list[Sequence[T]]:
    """As few parts as hold them, of about equal size."""
    count = -(-len(items) // max_size)
    return [items[i * len(items) // count : (i + 1) * len(items) // count] for i in range(count)]


def _history(record: Record) -> list[Evaluation]:
    try:
        return [
            {"step": int(line["step"])}
            | {k: v for k, v in line.items() if v is not None and math.isfinite(v)}
            for line in record.history()
        ]
    except (InputError, KeyError, OSError, OverflowError, TypeError, ValueError) as error:
        path = record.folder / HISTORY
        logger.warning("%s is damaged (%s). Its curves are left out.", path, summarize(error))
        return []
