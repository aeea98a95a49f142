"""A table's rows: each compared setting, at the configuration that validation prefers."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from shortcutbench.analysis.access import Access, access
from shortcutbench.analysis.columns import MetricColumn
from shortcutbench.analysis.comparable import Task
from shortcutbench.analysis.ranking import Rank, configuration_rank, row_rank, standing_of
from shortcutbench.evaluate.selection import Standing
from shortcutbench.records.config import TrialConfig
from shortcutbench.records.flat import Flat
from shortcutbench.records.folder import SweepFolder
from shortcutbench.records.formats import Result, Selection, TrialInfo
from shortcutbench.records.naming.labels import settings_of
from shortcutbench.records.trials import TrialState

Configuration = list[TrialState]
"""One setting of the searched axes, with a trial for each seed."""


@dataclass(frozen=True, eq=False)
class ResultRow:
    configurations: list[Configuration]
    rule: str
    chosen: Configuration
    compared: Flat
    """The settings that all its configurations share."""
    searched: Flat
    """The chosen configuration's other settings."""

    @property
    def info(self) -> TrialInfo:
        return self.chosen[0].info

    @property
    def sweep(self) -> str:
        return self.chosen[0].sweep

    @cached_property
    def settings(self) -> Flat:
        return self.compared | self.searched

    @property
    def access(self) -> Access:
        return access(self.info, self.rule)

    @property
    def config(self) -> TrialConfig:
        return self.info.config

    @cached_property
    def task(self) -> Task:
        return Task.of(self.info)

    @property
    def results(self) -> list[Result]:
        """Of the seeds that finished."""
        return [t.result for t in self.chosen if t.result and t.status == "finished"]

    @property
    def reported_split(self) -> str:
        return "test" if "test" in self.info.splits else "val"

    def split_of(self, metric: MetricColumn) -> str:
        return metric.split or self.reported_split

    def by_seed(self, metric: MetricColumn) -> dict[int, float]:
        """In a table's units, for the seeds that have a value."""
        name = f"{self.split_of(metric)}.{metric.name}"
        values = {seed: selection.metrics.get(name) for seed, selection in self.selections.items()}
        return {seed: metric.scale * value for seed, value in values.items() if value is not None}

    @cached_property
    def selections(self) -> dict[int, Selection]:
        return selections_of(self.chosen, self.rule)

    @cached_property
    def standings(self) -> dict[int, Standing]:
        """By seed."""
        return {seed: standing_of(own, self.rule) for seed, own in self.selections.items()}

    @property
    def best_seed(self) -> int:
        return max(self.standings, key=self.standings.__getitem__)

    def rank(self, summary: str) -> Rank:
        is_complete = len(self.standings) == len(self.chosen)
        return row_rank([*self.standings.values()], is_complete, summary)


ScoreCell = tuple[ResultRow, MetricColumn]


def read_rows(sweeps: Sequence[SweepFolder]) -> list[list[Configuration]]:
    def read(sweep: SweepFolder, key: str) -> TrialState:
        return replace(TrialState.read(sweep.record(key)), sweep=sweep.manifest.name)

    return merge_rows(
        [[read(sweep, key) for key in keys] for keys in row]
        for sweep in sweeps
        for row in sweep.manifest.rows
    )


def merge_rows(rows: Iterable[list[Configuration]]) -> list[list[Configuration]]:
    """Pool the rows that differ only in their seeds, and put those of each task together."""
    blocks: dict[Task, list[list[Configuration]]] = defaultdict(list)
    alike: dict[str, list[list[Configuration]]] = defaultdict(list)
    for row in rows:
        firsts = [seeds[0].info for seeds in row]
        settings = [(settings_of(own), access(own, own.first_rule)) for own in firsts]
        pools = alike[repr(settings)]
        if not any(_pool(earlier, row) for earlier in pools):
            pools.append([[*seeds] for seeds in row])
            blocks[Task.of(firsts[0])].append(pools[-1])
    return [row for block in blocks.values() for row in block]


def _pool(earlier: list[Configuration], row: list[Configuration]) -> bool:
    """Add its other seeds. If a seed of both is another trial, the rows differ after all."""
    keys = [{trial.info.seed: trial.info.key for trial in seeds} for seeds in earlier]
    trials = [(n, t, t.info.seed) for n, seeds in enumerate(row) for t in seeds]
    if any(keys[n].get(seed, trial.info.key) != trial.info.key for n, trial, seed in trials):
        return False
    for n, trial, seed in trials:
        earlier[n] += [trial] * (seed not in keys[n])
    return True


def by_access(rows: Sequence[ResultRow]) -> list[ResultRow]:
    """Within each task, those that read the fewest attributes come first."""
    tasks = [*dict.fromkeys(row.task for row in rows)]
    return sorted(rows, key=lambda row: (tasks.index(row.task), row.access))


def choose(configurations: list[Configuration], rule: str) -> ResultRow:
    chosen = max(configurations, key=lambda configuration: rank_key(configuration, rule))
    settings = settings_of(chosen[0].info)
    rivals = [settings_of(configuration[0].info) for configuration in configurations]
    compared = {k: v for k, v in settings.items() if all(rival.get(k) == v for rival in rivals)}
    searched = {k: v for k, v in settings.items() if k not in compared}
    return ResultRow(configurations, rule, chosen, compared, searched)


def rank_key(configuration: Configuration, rule: str) -> Rank:
    selections = selections_of(configuration, rule).values()
    return configuration_rank([standing_of(selection, rule) for selection in selections])


def selections_of(configuration: Configuration, rule: str) -> dict[int, Selection]:
    """By seed, for the trials that finished."""
    return {
        trial.info.seed: trial.result.selections[rule]
        for trial in configuration
        if trial.result and trial.status == "finished"
    }
