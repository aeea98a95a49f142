"""`bench benchmark`: the stored leaderboard, with whatever else was asked for."""

import logging
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from shortcutbench.errors import InputError, suggest
from shortcutbench.files import absolute
from shortcutbench.hashing import digest, sha256_of
from shortcutbench.leaderboard.board import Board
from shortcutbench.leaderboard.entries import (
    TaskRecords,
    joined_refusals,
    read_records,
    records_file,
    write_records,
)
from shortcutbench.leaderboard.protocol import BASELINE, protocol
from shortcutbench.leaderboard.tasks import BenchmarkTask
from shortcutbench.plugins import registry
from shortcutbench.sweep.display import Display

STORED = Path(__file__).with_name("stored")
BOARD = "leaderboard.json"
ALL = "all"

Refusals = dict[str, dict[str, str]]
"""By task and contender, why it cannot run."""

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Benchmark:
    tasks: Sequence[BenchmarkTask]
    methods: Sequence[str] = ()
    plugins: Sequence[Path] = ()
    out: Path = Path("runs", "benchmark")
    stored: Path = STORED
    retrain: bool = False
    save: bool = False
    inline: bool = False
    address: str | None = None
    _unsaved: set[str] = field(default_factory=set, init=False)
    """The tasks whose rows are not those that are stored."""

    def run(self, open_display: Callable[[], AbstractContextManager[Display]]) -> Board:
        asked = self.asked
        is_plain = not (asked or self.save) and all(task.is_shipped for task in self.tasks)
        if is_plain and (board := self._stored_board()):
            return board
        records = {task.name: read_records(task, self.stored) for task in self.tasks}
        wanted = {task.name: self._wanted(task, asked, records[task.name]) for task in self.tasks}
        refusals = {
            task: joined_refusals(contest.index.refusals for contest in own.values())
            for task, own in records.items()
        }
        if any(wanted.values()):
            with open_display() as display:
                refusals |= self._train(wanted, records, display)
        self._check_all_ran(records, refusals)
        from shortcutbench.leaderboard.standings import board_of

        board = board_of(self.tasks, records, () if ALL in asked else asked)
        if self.save and not asked and not self._unsaved:
            board.sources = self._sources()
            board.write(self.stored / BOARD)
        return board

    @cached_property
    def asked(self) -> list[str]:
        """Without `--method`, the methods of the plugin files."""
        if self.plugins:
            registry.use_only(self.plugins)
        own = [name for name in registry.names("methods") if name not in protocol().names()]
        known = [*protocol().names(), *own]
        for name in self.methods:
            if name not in (*known, ALL):
                raise InputError(f"unknown method {name!r}. {suggest(name, known)}")
        if self.retrain and not (self.methods or own):
            raise InputError("--retrain needs a method. Add --method NAME, or --method all.")
        return [*dict.fromkeys(self.methods or own)]

    def _wanted(self, task: BenchmarkTask, asked: Sequence[str], stored: TaskRecords) -> list[str]:
        """All that was asked for, if any of it needs training. Only then is the data read."""
        everyone, shipped = task.keys.baselines or protocol().names(), {*protocol().names()}
        if ALL in asked or not (task.is_shipped or asked or stored):
            asked = [*dict.fromkeys([*everyone, *(name for name in asked if name != ALL)])]
        elif task.is_shipped and stored and not self.retrain:
            asked = [name for name in asked if name in everyone or name not in shipped]
        indices = [contest.index for contest in stored.values()]
        known = {name for index in indices for name in (*index.entries, *index.refusals)}
        known -= {name for own in indices for name, entry in own.entries.items() if entry.problem}
        is_whole = len(stored) == len(task.domains) * len(task.keys.tracks)
        if is_whole and {*asked} <= known & shipped and not self.retrain:
            # The files of a user's task may have changed, which the baseline's key shows.
            return [] if task.is_shipped else [*dict.fromkeys([BASELINE, *asked])]
        return [*asked]

    def _train(
        self, wanted: dict[str, list[str]], records: dict[str, TaskRecords], display: Display
    ) -> Refusals:
        from shortcutbench.leaderboard.training import Training

        shared = ([*map(absolute, self.plugins)], self.out, self.inline, self.address)
        trainings = [Training(task, *shared) for task in self.tasks if wanted[task.name]]
        for training in trainings:  # A download that fails should do so before hours of training.
            training.get_data()
        refusals = {}
        while trainings:  # Each holds its data for as long as it lives.
            training = trainings.pop(0)
            name = training.task.name
            records[name] = training.run(wanted[name], records[name], self.retrain, display)
            refusals[name] = training.refusals
            if self.save and training.differs and not (self.retrain and ALL in self.asked):
                logger.warning("%s: nothing is stored. --method all --retrain replaces it.", name)
                self._unsaved.add(name)
            elif self.save:
                write_records(training.task, records[name], self.stored)
        return refusals

    def _check_all_ran(self, records: dict[str, TaskRecords], refusals: Refusals) -> None:
        for name in (name for name in self.asked if name != ALL):
            lacking = [
                task
                for task, own in records.items()
                if not any(name in contest.index.entries for contest in own.values())
            ]
            for task in lacking:
                reason = refusals[task].get(name, "it is no baseline there. --retrain trains it.")
                logger.info("%s has no row on %s: %s", name, task, reason)
            if len(lacking) == len(records):
                raise InputError(f"{name} can run on none of these tasks.")

    def _stored_board(self) -> Board | None:
        """If it was computed from just these tasks and records."""
        path = self.stored / BOARD
        board = Board.read(path) if path.exists() else None
        return board if board and [*board.sources.items()] == [*self._sources().items()] else None

    def _sources(self) -> dict[str, str]:
        files = {task.stem: (task, records_file(task, self.stored)) for task in self.tasks}
        return {
            stem: digest([task.keys.model_dump(), path.exists() and sha256_of(path)])
            for stem, (task, path) in files.items()
        }
