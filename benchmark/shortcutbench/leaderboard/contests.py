"""From a task and the protocol to a sweep: who can run in one track of it, and with what."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path

from shortcutbench.config.reading import read_mapping
from shortcutbench.config.sweep_file import Sweep, sweep_of
from shortcutbench.config.tree import Block, Options, merge
from shortcutbench.errors import InputError
from shortcutbench.leaderboard.entries import OTHER_TRACK
from shortcutbench.leaderboard.protocol import BASELINE, LOCATION, Contender, protocol
from shortcutbench.leaderboard.tasks import TRACKS, BenchmarkTask, Track
from shortcutbench.plugins import registry
from shortcutbench.plugins.base import Plugin
from shortcutbench.sweep.plan import Planner, try_model
from shortcutbench.train.method import Method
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
        entrants: list[Entrant] = []
        refusals: dict[str, str] = {}
        for contender in (own for name in names for own in protocol().named(name)):
            try:
                if self.track in contender.tracks and (own := self._entrant(contender, planner)):
                    entrants.append(own)
                else:
                    refusals.setdefault(contender.name, OTHER_TRACK)
            except InputError as error:
                if contender.name == BASELINE:
                    raise
                # It is stored, and so must hold no path.
                refusals[contender.name] = str(error).removeprefix(f"{self.task.location.source}: ")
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
        features = [*_features(method), *contender.like]
        shared = [{"method": contender.method}, protocol().group_methods if is_group_method else {}]
        layers = [
            *(read_mapping(layer, LOCATION) for layer in shared),
            *self.task.layers(self.track, self.domain, features),
            read_mapping(contender.run, LOCATION),
        ]
        return reduce(merge, layers)

    def _entrant(self, contender: Contender, planner: Planner) -> Entrant | None:
        """Each row stands in the tracks whose labels it uses, if only to select."""

        def planned(run: Block) -> list[Trial]:
            """A searched setting can change what a method reads."""
            draws = (replace(own, seeds=own.seeds[:1]) for own in self.sweep([run]).rows[0])
            return [planner.trials(draw)[0] for draw in draws]

        trials = planned(run := self.run_of(contender))
        if self.track == "none" and any(own.selects_on_groups(own.select[0]) for own in trials):
            raise self.task.location.error(
                f"select: {trials[0].select[0].name} reads attributes, and the track none has no "
                "such labels. Give that track a rule such as worst_class_acc."
            )
        tracks: tuple[Track, ...] = TRACKS if contender.name == BASELINE else ("none", "validation")
        if any(trial.trains_on_groups for trial in trials):
            if contender.name == BASELINE:
                raise self.task.location.error(f"train: it lets {BASELINE} read groups. Change it.")
            tracks = ("training",)
        elif any(trial.trains_on_validation_groups for trial in trials):
            tracks = ("validation",)
        if self.track not in tracks:
            return None
        if tracks == ("training",):
            trials = planned(run := self.run_of(contender, is_group_method=True))
        method = trials[0].method
        if type(method).adapt is not Method.adapt or method.needs_trained_features:
            try_model(trials[0])  # In the sweep, its refusal would stop all the others.
        return Entrant(contender.name, run, trials[0])


def _features(method: type[Plugin]) -> list[str]:
    """Its name and its bases', what it declares, and its settings.

    A setting does not count if an installed method has one of that name, but none of that type.
    """
    types = defaultdict(list)
    for installed in map(registry.load_all("methods").get, registry.installed("methods")):
        for key, field in installed.model_fields.items() if installed else ():
            types[key].append(field.annotation)
    fields = method.model_fields.items()
    return [
        *(vars(base)["name"] for base in method.__mro__ if "name" in vars(base)),
        *(key for key in dir(method) if getattr(method, key, None) is True),
        *(key for key, field in fields if key not in types or field.annotation in types[key]),
    ]


def contests_of(task: BenchmarkTask, plugins: Sequence[Path] = ()) -> list[Contest]:
    return [
        Contest(task, track, domain, plugins)
        for domain in task.domains
        for track in task.keys.tracks
    ]
