"""Plan and train trials in this process, leaving nothing behind."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import torch
from torch import Tensor

from shortcutbench.config.reading import read_mapping
from shortcutbench.config.run_settings import RunReader
from shortcutbench.config.tree import Block, Location, merge
from shortcutbench.errors import DivergedError
from shortcutbench.evaluate.metrics import Metrics
from shortcutbench.models.backbones.pretrained import PretrainedSource, find_backbone
from shortcutbench.plugins import registry
from shortcutbench.stage import Context, Stage
from shortcutbench.sweep.machine import Machine
from shortcutbench.sweep.plan import Planner
from shortcutbench.testing.fixtures import (
    CLASSIFIER_WRITERS,
    WRITERS,
    FixtureDataset,
    FixtureMethod,
)
from shortcutbench.train.evaluator import Outcome
from shortcutbench.train.loop import Loop
from shortcutbench.train.run import run_trials
from shortcutbench.train.stages import stages_of, start_loop
from shortcutbench.train.trial import Trial

DEVICES = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]
STAND_INS = {"images": "vit", "texts": "bert", "vectors": "vit"}
"""For any real backbone that a method asks for, such as a default auxiliary model."""


class Harness(ExitStack):
    """Its backbones and stages lie in a temporary folder, until its `with` block ends."""

    def __init__(self) -> None:
        super().__init__()
        self.folder = Path(self.enter_context(TemporaryDirectory(ignore_cleanup_errors=True)))
        # More threads only slow such small models down.
        self.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)

    def plan(self, layers: Iterable[Mapping[str, Any]]) -> Trial:
        """The one trial of a sweep file's keys, each layer laid over those before it."""
        registry.add(FixtureDataset)
        registry.add(FixtureMethod)
        location = Location("the check's trial", Path.cwd())
        tree = Block(location, {})
        for layer in layers:
            tree = merge(tree, read_mapping(layer, location))
        run = RunReader().read(tree)
        assert isinstance(run.dataset, FixtureDataset)
        find = partial(self._find, STAND_INS[run.dataset.holds])
        (trial,) = Planner(Machine(cpus=1, gpus=0, memory=0), find, self.folder / "cache").trials(
            run
        )
        return trial

    def _find(self, stand_in: str, reference: str, relative_to: Path) -> PretrainedSource:
        writers = WRITERS | CLASSIFIER_WRITERS
        name = reference if reference in writers else stand_in
        if not (self.folder / name).exists():
            torch.manual_seed(0)
            writers[name](self.folder / name)
        return find_backbone(name, self.folder)


class TrainedTrial(NamedTuple):
    outcome: Outcome
    history: list[Metrics]


class _Killed(BaseException):
    pass


def train(trial: Trial, device: str = "cpu", killed_at: int | None = None) -> TrainedTrial:
    return train_together([trial], device, killed_at)[0]


def train_together(
    trials: Sequence[Trial], device: str = "cpu", killed_at: int | None = None
) -> list[TrainedTrial]:
    """With `killed_at`, their run saves at every step, dies at that one and starts again."""
    build_stages((stage for trial in trials for stage in stages_of(trial)), device)
    histories: list[dict[int, Metrics]] = [{} for _ in trials]
    writers = [history.__setitem__ for history in histories]

    def die(done: int, total: int) -> None:
        if done >= min(killed_at or 0, total):
            raise _Killed

    with TemporaryDirectory() as scratch:
        checkpoint = Path(scratch, "checkpoint")
        if killed_at is not None:
            with suppress(_Killed):
                run_trials(trials, Context(device, die, checkpoint_seconds=0), checkpoint, writers)
        outcomes = run_trials(trials, quiet_context(device), checkpoint, writers)
    return [*map(_trained, outcomes, histories)]


def _trained(outcome: Outcome | DivergedError, history: Mapping[int, Metrics]) -> TrainedTrial:
    if isinstance(outcome, DivergedError):
        raise outcome
    return TrainedTrial(outcome, [{"step": step, **metrics} for step, metrics in history.items()])


def quiet_context(device: str = "cpu") -> Context:
    return Context(device, lambda *_: None, math.inf)


def build_stages(stages: Iterable[Stage], device: str = "cpu") -> None:
    for stage in stages:
        build_stages(stage.needs, device)
        stage.build(quiet_context(device))


def started(trial: Trial, device: str = "cpu") -> Loop:
    """The trial's loop, at step 0."""
    build_stages(stages_of(trial), device)
    return start_loop(trial, device)


def last_weights(trial: Trial, device: str = "cpu") -> dict[str, Tensor]:
    return train(trial, device).outcome.choices["last"].snapshot.weights


def same_weights(first: Mapping[str, Tensor], second: Mapping[str, Tensor]) -> bool:
    return first.keys() == second.keys() and all(first[k].equal(second[k]) for k in first)
