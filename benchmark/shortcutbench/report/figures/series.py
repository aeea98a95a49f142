"""A table's row as the figures see it: its finished trials, with their histories."""

import logging
import math
from dataclasses import dataclass

from shortcutbench.errors import InputError, summarize
from shortcutbench.report.figures.style import Look
from shortcutbench.report.labels import Flat
from shortcutbench.report.rows import Row
from shortcutbench.store.formats import Result
from shortcutbench.store.record import HISTORY, Record

logger = logging.getLogger(__name__)

Evaluation = dict[str, float]


@dataclass(frozen=True)
class Run:
    """A finished trial."""

    seed: int
    result: Result
    history: list[Evaluation]

    def curve(self, metric: str) -> dict[int, float]:
        return {int(line["step"]): line[metric] for line in self.history if metric in line}


@dataclass(frozen=True, eq=False)
class Series:
    row: Row
    label: str
    look: Look
    runs: list[Run]

    @property
    def settings(self) -> Flat:
        return self.row.compared

    @property
    def is_complete(self) -> bool:
        return len(self.runs) == len(self.row.chosen)

    @property
    def legend(self) -> str:
        return self._marked(len(self.runs))

    @property
    def curve_legend(self) -> str:
        """A trial with a damaged history still has its result, but no curve."""
        return self._marked(sum(bool(run.history) for run in self.runs))

    @property
    def gaps(self) -> list[str]:
        lost = [trial for trial in self.row.chosen if trial.status != "finished"]
        return [
            *(f"seed {trial.info.config['seed']} {trial.status}" for trial in lost),
            *(f"seed {run.seed} has no readable history" for run in self.runs if not run.history),
        ]

    @property
    def merit(self) -> tuple[int, float]:
        """As among tuned draws: the fewest lost seeds, and then the best validation score."""
        scores = [run.result.selections[self.row.rule].score for run in self.runs]
        return len(scores), sum(scores)

    def percentages(self, metric: str, rule: str | None = None) -> list[float]:
        """For each seed that has the metric, at the step that the rule kept."""
        kept = (run.result.selections[rule or self.row.rule] for run in self.runs)
        values = (selection.metrics.get(metric) for selection in kept)
        return [100 * value for value in values if value is not None]

    def logs(self, metric: str) -> bool:
        return any(metric in line for run in self.runs for line in run.history)

    def _marked(self, seeds: int) -> str:
        asked = len(self.row.chosen)
        return self.label if seeds == asked else f"{self.label} ({seeds} of {asked} seeds)"


def read_runs(row: Row) -> list[Run]:
    return [
        Run(trial.info.config["seed"], trial.result, _history(trial.record))
        for trial in row.chosen
        if trial.record and trial.result and trial.status == "finished"
    ]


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
