"""The configurations and seeds that a sweep runs in each round. A plain search has one."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from shortcutbench.analysis.ranking import configuration_rank, standing_of
from shortcutbench.config.axes import describe_axes, fill_in, searched_axes
from shortcutbench.config.run_settings import RunReader, RunSettings
from shortcutbench.config.sweep_file import Sweep
from shortcutbench.config.tree import Node
from shortcutbench.hashing import digest
from shortcutbench.records.folder import SEARCH, result_of
from shortcutbench.records.formats import RowSearch, SearchState, Selection, TrialInfo
from shortcutbench.stores.single_files import publish_file
from shortcutbench.sweep.plan import Planner
from shortcutbench.sweep.search.asha import Asha
from shortcutbench.sweep.search.inheritance import InheritingRow
from shortcutbench.sweep.search.optuna import propose


@dataclass
class _Row:
    tree: Node
    state: RowSearch
    configurations: list[RunSettings]


class Searcher:
    """What it decides goes into search.json at once, so that a later command carries on from it."""

    def __init__(self, sweep: Sweep, planner: Planner, out: Path) -> None:
        self._sweep = sweep
        self._search = sweep.search
        self._planner = planner
        self._out = out
        self._stored = SearchState.read(out / SEARCH) if (out / SEARCH).exists() else SearchState()
        self._rows: dict[int, _Row] = {}
        """By position in the sweep, the rows whose configurations depend on results."""
        self._pruners: dict[str, tuple[Asha, RowSearch]] = {}
        self._asked: list[list[RunSettings]] = []
        self._inheriting = {
            position: InheritingRow.of(sweep, position, planner.trials)
            for position, row in enumerate(sweep.rows)
            if row[0].inherit
        }
        self._has_searched = False
        """Whether every row but those that inherit has had all its rounds."""
        if self._search.is_adaptive or self._search.early_stopping or self._search.seeds:
            for position, (tree, configurations) in enumerate(
                zip(sweep.trees, sweep.rows, strict=True)
            ):
                if len(configurations) > 1 and position not in self._inheriting:
                    self._rows[position] = self._open_row(tree, configurations)
        fixed = [row for at, row in enumerate(sweep.rows) if self._rows and at not in self._rows]
        self._fixed = {key for row in fixed for run in row for key in self._keys(run)}
        """Trials that a row without a search asks for, which must finish whatever ASHA thinks."""

    @property
    def prunable(self) -> set[str]:
        """The keys of the trials that may be stopped early."""
        return self._pruners.keys() - self._fixed

    @property
    def stopped_early(self) -> set[str]:
        return {key for row in self._rows.values() for key in row.state.stopped_early} - self._fixed

    def disclose(self, infos: Mapping[str, TrialInfo]) -> None:
        """Add the labels behind the scores for which a trial exists, went on or has its values."""
        for position, runs in enumerate(self._asked):
            inheriting = self._inheriting.get(position)
            for run in runs if inheriting or position in self._rows else ():
                scored = infos[
                    self._keys(self._asked[inheriting.parent][0] if inheriting else run)[0]
                ]
                for trial in self._planner.trials(run):
                    for variant in trial.with_its_variants():
                        _add_access(infos[variant.key], scored)

    def rows(self) -> list[list[RunSettings]]:
        """This round's configurations. Under ASHA, other seeds wait for the first to finish."""
        self._asked = list(self._sweep.rows)
        for position, row in self._rows.items():
            runs = self._asked[position] = [*map(self._with_due_seeds, row.configurations)]
            if self._search.seeds and (best := self._winner(runs)) is not None:
                runs[best] = row.configurations[best]
            if self._search.early_stopping:
                pruner = (Asha(row.state.evaluations), row.state)
                self._pruners |= {self._keys(run)[0]: pruner for run in row.configurations}
        for position, inheriting in self._inheriting.items():
            self._asked[position] = self._inherited(inheriting)
        return self._asked

    def should_continue(self, key: str, spent: float, score: float) -> bool:
        asha, state = self._pruners[key]
        decision = asha.should_continue(key, spent, score)
        state.evaluations.append((key, spent, score))
        if not decision:
            state.stopped_early.append(key)
        self._save()
        return decision

    def advance(self) -> bool:
        """After a round: propose further configurations, and say if another round follows."""
        if not (self._rows or self._inheriting):
            return False
        asked = self._asked
        if self.rows() != asked:
            return True
        if self._rows and self._propose():
            return True
        self._has_searched = True
        return self.rows() != asked

    def _save(self) -> None:
        self._stored.write(self._out / SEARCH)
        publish_file(self._out / SEARCH)

    def _propose(self) -> bool:
        unfinished = [
            row for row in self._rows.values() if len(row.configurations) < self._search.draws
        ]
        for row in unfinished:
            count = min(self._search.per_round, self._search.draws - len(row.configurations))
            scores = [self._mean_score(self._searching(run)) for run in row.configurations]
            points = propose(
                searched_axes(row.tree), row.state.points, scores, count, self._search.seed
            )
            row.state.points += points
            row.configurations += [RunReader().read(fill_in(row.tree, point)) for point in points]
        self._save()
        return bool(unfinished)

    def _inherited(self, inheriting: InheritingRow) -> list[RunSettings]:
        """Nothing, until the parent's search has ended."""
        if (best := self._winner(self._asked[inheriting.parent])) is None:
            return []
        if adaptive := self._rows.get(inheriting.parent):
            return inheriting.configurations(adaptive.state.points[best], self._sweep)
        point = self._search.point(self._sweep.trees[inheriting.parent], best)
        return inheriting.configurations(point, self._sweep)

    def _winner(self, runs: list[RunSettings]) -> int | None:
        """The position of a row's best configuration, once its search has ended."""
        seeds = [[self._selection(run, key) for key in self._keys(run)] for run in runs]
        finished = [[*filter(None, own)] for own in seeds]
        if not (self._has_searched or (finished == seeds and len(runs) == self._search.draws)):
            return None
        rule = runs[0].select[0].name
        ranks = [configuration_rank([standing_of(seed, rule) for seed in own]) for own in finished]
        return ranks.index(max(ranks))

    def _open_row(self, tree: Node, configurations: list[RunSettings]) -> _Row:
        search = self._search
        # The first keys stand for all that is not searched: settings, seeds, data and versions.
        identity = [
            self._keys(configurations[0]),
            describe_axes(tree),
            search.values() | {"draws": 0},
        ]
        state = self._stored.rows.setdefault(digest(identity), RowSearch())
        drawn = search.per_round if search.is_adaptive else search.draws
        state.points += [search.point(tree, n) for n in range(len(state.points), drawn)]
        reader = RunReader()
        return _Row(
            tree, state, [reader.read(fill_in(tree, p)) for p in state.points[: search.draws]]
        )

    def _keys(self, run: RunSettings) -> list[str]:
        return [trial.key for trial in self._planner.trials(run)]

    def _with_due_seeds(self, run: RunSettings) -> RunSettings:
        if not self._search.early_stopping or self._selection(run, self._keys(run)[0]):
            return self._searching(run)
        return replace(run, seeds=run.seeds[:1])

    def _searching(self, run: RunSettings) -> RunSettings:
        return replace(run, seeds=run.seeds[: self._search.seeds])

    def _selection(self, run: RunSettings, key: str) -> Selection | None:
        """Of a finished trial. Only its validation metrics are read here."""
        result = result_of(self._out, key)
        if result is None or result.status != "finished":
            return None
        return result.selections[run.select[0].name]

    def _mean_score(self, run: RunSettings) -> float | None:
        seeds = [self._selection(run, key) for key in self._keys(run)]
        return fmean(own.score for own in seeds if own) if all(seeds) else None


def _add_access(info: TrialInfo, scored: TrialInfo) -> None:
    """Under every rule, `info` rests on all that shaped the first rule's scores in `scored`."""
    if scored.selects_on_groups[scored.first_rule]:
        info.selects_on_groups = dict.fromkeys([*info.selects_on_groups, "last"], True)
    info.trains_on_groups |= scored.trains_on_groups
    if scored.trains_on_validation_groups:
        info.trains_on_validation_groups = True
