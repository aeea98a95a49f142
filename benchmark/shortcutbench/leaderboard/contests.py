"""From a task and the protocol to a sweep: who can run in one track of it, and with what."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

from shortcutbench.config.reading import read_mapping
from shortcutbench.config.sweep_file import Sweep, sweep_of
from shortcutbench.config.tree import Block, Options, merge
from shortcutbench.errors import InputError
from shortcutbench.leaderboard.protocol import BASELINE, LOCATION, Contender, protocol
from shortcutbench.leaderboard.tasks import BenchmarkTask, Track
from shortcutbench.plugins import registry
from shortcutbench.sweep.plan import Planner
from shortcutbench.train.trial import Trial


@dataclass(frozen=True)
class Entrant:
    """A contender that can run in a contest."""

    name: str
    run: Block
    first_trial: Trial


@dataclass(frozen=True)
class Contest:
    """One track of one task, with one domain held out if it has any."""

    task: BenchmarkTask
    track: Track
    domain: str
    plugins: Sequence[Path] = ()

    @property
    def name(self) -> str:
        return " ".join(filter(None, [self.task.name, self.domain, f"({self.track})"]))

    def entrants(
        self, names: Iterable[str], planner: Planner
    ) -> tuple[list[Entrant], dict[str, str]]:
        """Those that belong in this track, and by name why others cannot run on the task."""
        entrants, refusals = [], {}
        for contender in (own for name in names for own in protocol().named(name)):
            try:
                if self.track in contender.tracks and (own := self._entrant(contender, planner)):
                    entrants.append(own)
            except InputError as error:
                if contender.name == BASELINE:
                    raise
                refusals[contender.name] = str(error)
        return entrants, refusals

    def sweep(self, runs: Sequence[Block]) -> Sweep:
        keys = {
            "plugins": [*map(str, self.plugins)],
            **protocol().model_dump(include={"search", "seeds"}),
        }
        top = read_mapping(keys, LOCATION)
        top.entries["runs"] = Options(LOCATION, tuple(runs), searched=False)
        return sweep_of([top], "benchmark")

    def run_of(self, contender: Contender, is_group_method: bool = False) -> Block:
        method = registry.load("methods", contender.method)
        needs = [key for key in dir(method) if getattr(method, key, None) is True]
        features = [*method.model_fields, *needs, *contender.like]
        shared = [{"method": contender.method}, protocol().group_methods if is_group_method else {}]
        layers = [
            *(read_mapping(layer, LOCATION) for layer in shared),
            *self.task.layers(self.track, self.domain, features),
            read_mapping(contender.run, LOCATION),
        ]
        return reduce(merge, layers)

    def _entrant(self, contender: Contender, planner: Planner) -> Entrant | None:
        def planned(run: Block) -> Entrant:
            first = self.sweep([run]).rows[0][0]
            return Entrant(contender.name, run, planner.trials(first)[0])

        entrant = planned(self.run_of(contender))
        trial = entrant.first_trial
        if self.track == "none" and trial.selects_on_groups(trial.select[0]):
            raise self.task.location.error(
                f"select: {trial.select[0].name} reads attributes, and the track none has no such "
                "labels. Give that track a rule such as worst_class_acc."
            )
        if contender.name == BASELINE:
            if trial.trains_on_groups:
                raise self.task.location.error(f"train: it lets {BASELINE} read groups. Change it.")
            return entrant
        # Each row stands in the tracks whose labels it uses, if only to select.
        if trial.trains_on_groups:
            return planned(self.run_of(contender, True)) if self.track == "training" else None
        if trial.trains_on_validation_groups:
            return entrant if self.track == "validation" else None
        return None if self.track == "training" else entrant


def contests_of(task: BenchmarkTask, plugins: Sequence[Path] = ()) -> list[Contest]:
    return [
        Contest(task, track, domain, plugins)
        for domain in task.domains
        for track in task.keys.tracks
    ]
