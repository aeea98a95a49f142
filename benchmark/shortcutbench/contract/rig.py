"""Plan and train trials in this process, leaving nothing behind."""

import math
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import torch
from torch import Tensor

from shortcutbench import registry
from shortcutbench.contract.toys import WRITERS, Plain, Toy
from shortcutbench.evaluate.metrics import Metrics
from shortcutbench.models.source import BackboneSource, find_backbone
from shortcutbench.stage import Context, OnProgress, Stage
from shortcutbench.sweep.plan import Planner
from shortcutbench.sweep.reading import read_mapping
from shortcutbench.sweep.resources import Machine
from shortcutbench.sweep.run_settings import RunReader
from shortcutbench.sweep.tree import Block, Place, lay_over
from shortcutbench.train.run import Outcome, run_trial
from shortcutbench.train.stages import stages_of
from shortcutbench.train.trial import Trial

STAND_INS = {"images": "vit", "texts": "bert"}
"""For any real backbone that a method asks for, such as a default auxiliary model."""


class Rig(ExitStack):
    """Its backbones and stages lie in a temporary folder, until its `with` block ends."""

    def __init__(self) -> None:
        super().__init__()
        self.folder = Path(self.enter_context(TemporaryDirectory(ignore_cleanup_errors=True)))
        self._planners = {
            holds: Planner(Machine(cpus=1, gpus=0, memory=0), partial(self._find, stand_in))
            for holds, stand_in in STAND_INS.items()
        }
        # More threads only slow such small models down.
        self.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)

    def plan(self, layers: Iterable[Mapping[str, Any]]) -> Trial:
        """The one trial of a sweep file's keys, each layer laid over those before it."""
        registry.add(Toy)
        registry.add(Plain)
        place = Place("the check's trial", Path.cwd())
        tree = Block(place, {})
        for layer in layers:
            tree = lay_over(tree, read_mapping(layer, place))
        run = RunReader().read(tree)
        assert isinstance(run.dataset, Toy)
        (trial,) = self._planners[run.dataset.holds].trials(run)
        return replace(trial, cache=self.folder / "cache")

    def _find(self, stand_in: str, reference: str, relative_to: Path) -> BackboneSource:
        name = reference if reference in WRITERS else stand_in
        if not (self.folder / name).exists():
            torch.manual_seed(0)
            WRITERS[name](self.folder / name)
        return find_backbone(name, self.folder)


class Run(NamedTuple):
    outcome: Outcome
    history: list[Metrics]


class _Killed(BaseException):
    pass


def train(trial: Trial, device: str = "cpu", killed_at: int | None = None) -> Run:
    """With `killed_at`, it saves a checkpoint after every step, dies at that one and runs again."""
    build_stages(stages_of(trial), device)
    history: dict[int, Metrics] = {}

    def run(on_progress: OnProgress, checkpoint_seconds: float) -> Outcome:
        context = Context(device, on_progress, checkpoint_seconds)
        return run_trial(trial, context, Path(scratch, "checkpoint"), history.__setitem__)

    def die(done: int, total: int) -> None:
        if done >= min(killed_at or 0, total):
            raise _Killed

    with TemporaryDirectory() as scratch:
        if killed_at is not None:
            with suppress(_Killed):
                run(die, checkpoint_seconds=0)
        outcome = run(_ignore, math.inf)
    return Run(outcome, [{"step": step, **metrics} for step, metrics in history.items()])


def quiet_context(device: str = "cpu") -> Context:
    return Context(device, _ignore, math.inf)


def build_stages(stages: Iterable[Stage], device: str = "cpu") -> None:
    for stage in stages:
        build_stages(stage.needs, device)
        stage.build(quiet_context(device))


def last_weights(trial: Trial, device: str = "cpu") -> dict[str, Tensor]:
    return train(trial, device).outcome.choices["last"].snapshot.weights


def same_weights(first: Mapping[str, Tensor], second: Mapping[str, Tensor]) -> bool:
    return first.keys() == second.keys() and all(first[k].equal(second[k]) for k in first)


def _ignore(done: int, total: int) -> None:
    pass
