"""Trials that train a head on the same cached vectors, as one batched computation.

Each keeps its own loop, for its setup, its evaluations and its result. Between two evaluations the
pack takes the steps of all of them, by running the method's own `step` under `torch.vmap`.
"""

import math
import time
from collections.abc import Hashable, Sequence
from copy import deepcopy
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector

from shortcutbench.errors import DivergedError
from shortcutbench.fast_paths import fast_paths_on
from shortcutbench.inputs.features import FeatureStage
from shortcutbench.models.tunings.base import Head
from shortcutbench.stage import Context
from shortcutbench.train.batches.batch import Batch
from shortcutbench.train.checkpoint import Checkpoints
from shortcutbench.train.evaluator import Evaluator, OnEvaluation, Outcome
from shortcutbench.train.loop import Logits
from shortcutbench.train.packs.optimizer import StackedOptimizer
from shortcutbench.train.packs.packed_trainer import PackedHead, PackedTrainer
from shortcutbench.train.stages import data_of, start_loop
from shortcutbench.train.trial import Trial


def pack_key(trial: Trial) -> Hashable | None:
    """Equal for trials that can share a pack, and None for one that must train alone."""
    method, recipe = trial.method, trial.recipe
    # A subclass may do anything in its step, so it must vouch for itself.
    can_pack = "can_pack" in vars(type(method)) and method.can_pack(trial.card, recipe.sampler)
    is_head = type(trial.model.tuning) is Head and isinstance(trial.inputs, FeatureStage)
    is_special = (
        trial.variants or trial.model.head or trial.earlier_runs or recipe.uses_micro_batches
    )
    if not (can_pack and is_head and fast_paths_on()) or is_special:
        return None
    words = [(key, value) for key, value in method if not isinstance(value, float | tuple)]
    shared = recipe.model_dump(exclude={"lr", "weight_decay"})
    data = (trial.dataset, trial.inputs.key, trial.validation_groups)
    return type(method), repr([words, shared, data])


def bytes_in_pack(trial: Trial, device: str) -> int:
    """About what each such trial adds to a pack. Only its setup shows what a method keeps."""
    loop, card = start_loop(trial, device), trial.card
    state = [*(loop.method.__pydantic_private__ or {}).values(), *loop.model.head.parameters()]
    sizes = {name: len(split) for name, split in loop.data.splits.items()}
    codes = 8 * 5 * sum(sizes.values())
    logits = 4 * len(card.classes) * (sum(sizes.values()) - sizes["train"])
    # Its own copy and the pack's, of the state and of the logits at each kept step.
    kept = sum(t.nbytes for t in state if isinstance(t, Tensor)) + (1 + len(trial.select)) * logits
    return codes + 2 * kept


class Pack:
    def __init__(
        self, trials: Sequence[Trial], context: Context, writers: Sequence[OnEvaluation]
    ) -> None:
        self.loops = [start_loop(trial, context.device) for trial in trials]
        data, _ = data_of(trials[0])
        self.evaluators = [
            Evaluator(trial, data, loop, context, writer)
            for trial, loop, writer in zip(trials, self.loops, writers, strict=True)
        ]
        self.diverged: dict[int, DivergedError] = {}
        self.trainer = self.loops[0].trainer
        """The first trial's, which counts the steps of all."""
        self.seconds = 0.0
        self._groups = len(self.loops[0].data.card.train_groups)
        self._rows = torch.stack(
            [parameters_to_vector(o.model.head.parameters()) for o in self.loops]
        )
        self._rows = self._rows.detach()
        self._model: Any = deepcopy(self.loops[0].model)
        self._shape = (len(trials[0].card.classes), self._model.width)
        self._model.head = PackedHead()
        self._features = cache(self.loops[0].features)
        self._optimizer = StackedOptimizer([t.recipe for t in trials], self._rows, self._shape[0])
        # The seed alone decides the batches, so trials with one seed draw them once.
        seeds = [trial.seed for trial in trials]
        self._draws = [self.loops[seeds.index(seed)].batches for seed in dict.fromkeys(seeds)]
        self._block = math.gcd(*(len([*same]) for _, same in groupby(seeds)))
        """The trials form blocks of this size, each of which reads one batch."""
        self._draw_of = [[*dict.fromkeys(seeds)].index(seed) for seed in seeds[:: self._block]]
        methods = [loop.method for loop in self.loops]
        self._method = methods[0].model_copy()
        self._numbers = {
            key: self._rows.new_tensor([getattr(method, key) for method in methods])
            for key, value in methods[0]
            if isinstance(value, float) and any(getattr(m, key) != value for m in methods)
        }
        self._state = {
            name: torch.stack([getattr(method, name) for method in methods])
            for name, value in (methods[0].__pydantic_private__ or {}).items()
            if isinstance(value, Tensor)
        }
        self._events: dict[str, Tensor] = {}
        self._sums = torch.stack([loop.monitor.sums for loop in self.loops])

    def take_step(self) -> None:
        started, trainer = time.perf_counter(), self.trainer
        draws = [batches.next_batch() for batches in self._draws]
        batch = trainer.train.batch(draws[0] if len(draws) == 1 else np.stack(draws)[self._draw_of])
        parts = {name: part for name, part in vars(batch).items() if part is not None}
        rows = self._rows.detach().requires_grad_()
        noted, state, events = self._step_of_all(rows, parts)
        gradients = noted.get("gradient")
        if gradients is None:
            (gradients,) = torch.autograd.grad(noted["loss"].sum(), rows)
        self._optimizer.update(self._rows, gradients, trainer.step, trainer.total_steps)
        self._state |= state
        self._events |= {name: self._events.get(name, 0) + n.long() for name, n in events.items()}
        groups = self.loops[0].monitor.groups[batch.indices].view(len(self._draw_of), -1)
        groups = groups.repeat_interleave(self._block, 0)
        losses = noted["losses"].detach().double()
        self._sums[:, 0].scatter_add_(1, groups, losses)
        self._sums[:, 1].scatter_add_(1, groups, torch.ones_like(losses))
        if "weights" in noted:
            self._sums[:, 2] += noted["weights"]
        trainer.step += 1
        self.seconds += time.perf_counter() - started

    def evaluate(self) -> None:
        self.hand_back()
        logits = self._logits(self._rows, "val")
        for index, (loop, evaluator) in enumerate(zip(self.loops, self.evaluators, strict=True)):
            loop.known_logits = {"val": logits[index].copy()}
            loop.monitor.sums.copy_(self._sums[index])
            if index not in self.diverged:
                try:
                    evaluator.evaluate(loop.training_means())
                except DivergedError as error:  # Its rows stay in the pack, and touch no other.
                    self.diverged[index] = error
        self._sums.zero_()

    def score_kept_steps(self) -> None:
        living = [(n, own) for n, own in enumerate(self.evaluators) if n not in self.diverged]
        kept = [(n, own, snapshot) for n, own in living for snapshot in own.snapshots]
        if not kept:
            return
        names = ("head.weight", "head.bias")
        rows = torch.stack([parameters_to_vector(s.weights[n] for n in names) for *_, s in kept])
        splits = self.evaluators[0].scored.keys() - {"val"}
        logits = {split: self._logits(rows.to(self._rows), split) for split in splits}
        for position, (index, evaluator, snapshot) in enumerate(kept):
            evaluator.loop.known_logits = {split: logits[split][position] for split in splits}
            try:
                evaluator.score_test_splits(snapshot)
            except DivergedError as error:
                self.diverged[index] = error

    def _logits(self, rows: Tensor, split: str) -> Logits:
        """Of shape (rows, examples, classes), by one matrix product."""
        classes, width = self._shape
        products = rows[:, :-classes].reshape(-1, width) @ self._features(split).T
        logits = products.view(len(rows), classes, -1) + rows[:, -classes:, None]
        return logits.mT.contiguous().cpu().numpy()

    def hand_back(self) -> None:
        """Bring each trial's own loop up to date."""
        parts = self._rows.tensor_split([-self._shape[0]], dim=1)
        for index, loop in enumerate(self.loops):
            for parameter, values in zip(loop.model.head.parameters(), parts, strict=True):
                parameter.detach().copy_(values[index].view_as(parameter))
            loop.trainer.step, loop.train_seconds = (
                self.trainer.step,
                self.seconds / len(self.loops),
            )
            for name, counts in self._events.items():
                loop.trainer.events[name] = counts[index]
            for name, stack in self._state.items():
                setattr(loop.method, name, stack[index])

    def state(self) -> dict[str, Any]:
        return {
            "step": self.trainer.step,
            "seconds": self.seconds,
            "tensors": [self._rows, self._sums, *self._optimizer.moments],
            "method": self._state,
            "events": self._events,
            "batches": [batches.state() for batches in self._draws],
            "choices": [evaluator.state() for evaluator in self.evaluators],
            "diverged": {index: str(error) for index, error in self.diverged.items()},
        }

    def load_state(self, state: dict[str, Any]) -> None:
        self.trainer.step, self.seconds = state["step"], state["seconds"]
        for own, saved in zip(self.state()["tensors"], state["tensors"], strict=True):
            own.copy_(saved)
        self._state, self._events = state["method"], state["events"]
        parts = zip(
            [*self._draws, *self.evaluators], state["batches"] + state["choices"], strict=True
        )
        for part, saved in parts:
            part.load_state(saved)  # type: ignore[attr-defined]
        self.diverged = {index: DivergedError(text) for index, text in state["diverged"].items()}

    def _step_of_all(self, rows: Tensor, batch: Any) -> tuple[dict[str, Tensor], ...]:
        of_block = torch.vmap(self._step_of_one, (0, 0, 0, None))
        if len(self._draws) == 1:
            return of_block(rows, self._numbers, self._state, batch)
        shape = (-1, self._block)
        numbers, state = (
            {name: stack.unflatten(0, shape) for name, stack in own.items()}
            for own in (self._numbers, self._state)
        )
        found = torch.vmap(of_block)(rows.unflatten(0, shape), numbers, state, batch)
        return (*({name: stack.flatten(0, 1) for name, stack in own.items()} for own in found),)

    def _step_of_one(
        self, row: Tensor, numbers: dict[str, Tensor], state: dict[str, Tensor], batch: Any
    ) -> tuple[dict[str, Tensor], ...]:
        head, method = self._model.head, self._method.model_copy(update=numbers)
        head.weight, head.bias = row[: -self._shape[0]].view(self._shape), row[-self._shape[0] :]
        for name, value in state.items():
            setattr(method, name, value)
        trainer: Any = PackedTrainer(self.trainer, self._model, self._groups)
        method.step(trainer, Batch(**batch))
        del head.weight, head.bias
        changed = {name: new for name in state if (new := getattr(method, name)) is not state[name]}
        return trainer.noted, changed, dict(trainer.events)


def run_pack(
    trials: Sequence[Trial], context: Context, checkpoint: Path, writers: Sequence[OnEvaluation]
) -> list[Outcome | DivergedError]:
    pack = Pack(trials, context, writers)
    members = [trial.key for trial in trials]
    checkpoints = Checkpoints(checkpoint, context.checkpoint_seconds, context.device, members)
    if state := checkpoints.load():
        pack.load_state(state)
        context.cost.seconds += pack.seconds
    trainer, resumed_from_step = pack.trainer, pack.trainer.step
    while trainer.step < trainer.total_steps:
        pack.take_step()
        if trainer.step in pack.loops[0].batches.evaluation_steps:
            pack.evaluate()
        if checkpoints.is_due():
            checkpoints.save(pack.state())
        context.on_progress(trainer.step, trainer.total_steps)
    pack.hand_back()
    pack.score_kept_steps()
    for loop in pack.loops:
        loop.method.finish(loop.trainer)
    pairs = enumerate(pack.evaluators)
    return [pack.diverged.get(index) or own.outcome(resumed_from_step) for index, own in pairs]
