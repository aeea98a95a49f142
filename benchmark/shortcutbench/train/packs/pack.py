"""Small trials on the same vectors, as one batched computation.

Each keeps its own loop, for its setup, its evaluations and its result. Between two evaluations the
pack takes the steps of all of them, by running the method's own `step` under `torch.vmap`.
"""

import random
import time
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor

from shortcutbench import migrations
from shortcutbench.errors import summarize
from shortcutbench.train.batches.batch import Batch
from shortcutbench.train.loop import Loop
from shortcutbench.train.packs.packed_model import PackedModel
from shortcutbench.train.packs.packed_trainer import PackedTrainer
from shortcutbench.train.packs.stacking import CannotPackError, Stacked, is_numeric, is_plain
from shortcutbench.train.sampler import Indices

SCALES = ("lr_scale", "decay_scale")


@contextmanager
def trying() -> Iterator[None]:
    """An error may come from `vmap` alone. If it does not, the trials will meet it again."""
    try:
        yield
    except CannotPackError:
        raise
    except Exception as error:
        raise CannotPackError(f"{summarize(error):.150}") from error


class Pack:
    def __init__(self, loops: Sequence[Loop]) -> None:
        self.loops, first = loops, loops[0]
        self.seconds = 0.0
        self.model = PackedModel([loop.model for loop in loops])
        self._sums = torch.stack([loop.monitor.sums for loop in loops])
        for loop, sums in zip(loops, self._sums, strict=True):
            loop.monitor.sums = sums
        trainers = [loop.trainer for loop in loops]
        parts = (self.model.model, self.model.trainable, copy(first.monitor))
        self.trainer = PackedTrainer(trainers, *parts)
        vars(self.trainer).update(Stacked.of([_scales(own) for own in trainers]).shared)
        # The seed alone decides the batches, so trials with one seed draw them once.
        seeds = [trainer._seed for trainer in trainers]
        self._draws = [loops[seeds.index(seed)].batches for seed in dict.fromkeys(seeds)]
        self._draw_of = [[*dict.fromkeys(seeds)].index(seed) for seed in seeds]
        methods = [loop.method for loop in loops]
        self._method = methods[0].model_copy()
        self._settings = {
            key: torch.tensor([getattr(own, key) for own in methods], device=self.trainer.device)
            for key, value in methods[0]
            if is_numeric(value) and any(getattr(own, key) != value for own in methods)
        }
        self._kept = {
            "method": Stacked.of([own.__pydantic_private__ or {} for own in methods]),
            "events": Stacked.of([own.events for own in trainers]),
        }
        self._random = _global_random_state()

    def take_step(self) -> None:
        started, trainer = time.perf_counter(), self.trainer
        with trying():
            draws = [batches.next_batch() for batches in self._draws]
            indices = np.stack(draws)[self._draw_of] if draws[1:] else draws[0]
            batch = trainer.train.batch(indices)
            own = {k: part for k, part in vars(batch).items() if draws[1:] and part is not None}
            kept = {name: stacked.tensors for name, stacked in self._kept.items()}
            # Copies, since `weight *= 0.5` changes a tensor and would leave a float alone.
            settings = {key: stack.clone() for key, stack in self._settings.items()}
            arguments = (self.model.stacks, settings, kept, self._sums, own)
            found = torch.vmap(self._step)(*arguments, batch=batch, indices=indices)
        for name, stacked in self._kept.items():
            stacked.tensors = found[name]
        trainer.step += 1
        self.seconds += time.perf_counter() - started

    def hand_back(self) -> None:
        """Bring each trial's own loop up to date."""
        trainer = self.trainer
        if not is_plain((*_scales(trainer).values(), *trainer.measures.values())):
            raise CannotPackError("it gives the trainer a tensor for a number")
        if _global_random_state() != self._random:
            raise CannotPackError("it draws from a global generator")
        self.model.hand_back()
        for index, loop in enumerate(self.loops):
            loop.trainer.step, loop.train_seconds = trainer.step, self.seconds / len(self.loops)
            vars(loop.trainer).update(_scales(trainer))
            loop.trainer.events = Counter(self._kept["events"].of_trial(index))
            for name, value in self._kept["method"].of_trial(index).items():
                setattr(loop.method, name, value)

    def finish(self, diverged: Container[int]) -> None:
        self.hand_back()
        for loop in (own for index, own in enumerate(self.loops) if index not in diverged):
            loop.trainer.measures |= self.trainer.measures
            loop.trainer.warnings += self.trainer.warnings
            loop.method.finish(loop.trainer)

    def state(self) -> dict[str, Any]:
        trainer = self.trainer
        return {
            "step": trainer.step,
            "seconds": self.seconds,
            "model": self.model.stacks,
            "sums": self._sums,
            "optimizer": trainer.optimizer.state_dict()["state"],
            **{name: stacked.tensors for name, stacked in self._kept.items()},
            "shared": {name: stacked.shared for name, stacked in self._kept.items()},
            "trainer": _scales(trainer)
            | {"measures": trainer.measures, "warnings": trainer.warnings},
            "batches": [batches.state() for batches in self._draws],
        }

    def load_state(self, state: dict[str, Any]) -> None:
        trainer, optimizer = self.trainer, self.trainer.optimizer
        shapes = {name: self.model.stacks[name].shape for name in trainer.model.trainable}
        state = migrations.pack_state(state, shapes)
        trainer.step, self.seconds = state["step"], state["seconds"]
        vars(trainer).update(state["trainer"])
        for name, saved in state["model"].items():
            self.model.stacks[name].detach().copy_(saved)
        self._sums.copy_(state["sums"])
        optimizer.load_state_dict(optimizer.state_dict() | {"state": state["optimizer"]})
        for name, stacked in self._kept.items():
            stacked.tensors = state[name]
            stacked.shared |= state["shared"].get(name, {})
        for batches, saved in zip(self._draws, state["batches"], strict=True):
            batches.load_state(saved)

    def _step(
        self,
        tensors: dict[str, Tensor],
        settings: dict[str, Tensor],
        kept: dict[str, dict[str, Tensor]],
        sums: Tensor,
        own_batch: dict[str, Tensor],
        *,
        batch: Batch,
        indices: Indices,
    ) -> dict[str, dict[str, Tensor]]:
        """Of one trial, as it seems."""
        trainer, method = self.trainer, self._method.model_copy(update=settings)
        values = {name: self._kept[name].shared | kept[name] for name in kept}
        for name, value in values["method"].items():
            setattr(method, name, value)
        trainer.events, trainer._monitor.sums = Counter(values["events"]), sums
        if own_batch:
            trainer.drawn = (batch := Batch(**own_batch)), indices
        self.model.holding(tensors, lambda: method.step(trainer, batch))
        left = {"method": method.__pydantic_private__ or {}, "events": trainer.events}
        return {name: self._kept[name].keep(left[name]) for name in left}


def _scales(trainer: object) -> dict[str, Any]:
    return {name: getattr(trainer, name) for name in SCALES}


def _global_random_state() -> object:
    _, keys, *others = np.random.get_state()
    return random.getstate(), bytes(keys), others  # type: ignore[arg-type]
