"""A pack's whole run, with its evaluations and its checkpoints."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from shortcutbench.errors import DivergedError
from shortcutbench.stage import Context
from shortcutbench.train.checkpoint import Checkpoints
from shortcutbench.train.evaluator import Evaluator, OnEvaluation, Outcome
from shortcutbench.train.loop import Logits
from shortcutbench.train.packs.pack import Pack, trying
from shortcutbench.train.stages import data_of, start_loop
from shortcutbench.train.trial import Trial


class PackSelector:
    """Evaluates a pack's trials, with all their logits computed at once."""

    def __init__(self, pack: Pack, evaluators: Sequence[Evaluator]) -> None:
        self.evaluators, self._pack = evaluators, pack
        self.diverged: dict[int, DivergedError] = {}
        self._inputs = cache(pack.loops[0].inputs)

    def evaluate(self) -> None:
        self._pack.hand_back()
        logits = self._logits(self._pack.model.stacks, "val")
        for index, evaluator in self._living():
            evaluator.loop.known_logits = {"val": logits[index].copy()}
            with self._noting_divergence(index):
                evaluator.evaluate(evaluator.loop.training_means())

    def score_kept_steps(self) -> None:
        kept = [(n, own, snapshot) for n, own in self._living() for snapshot in own.snapshots]
        if not kept:
            return
        stacks = {
            name: torch.stack([s.weights.get(name, stack[n]).to(stack) for n, _, s in kept])
            for name, stack in self._pack.model.stacks.items()
        }
        logits = {s: self._logits(stacks, s) for s in self.evaluators[0].scored if s != "val"}
        for position, (index, evaluator, snapshot) in enumerate(kept):
            evaluator.loop.model.load_trained_state(snapshot.weights)  # For a head's evidence.
            evaluator.loop.known_logits = {split: own[position] for split, own in logits.items()}
            with self._noting_divergence(index):
                evaluator.score_test_splits(snapshot)

    def state(self) -> dict[str, Any]:
        return {
            "choices": [evaluator.state() for evaluator in self.evaluators],
            "diverged": {index: str(error) for index, error in self.diverged.items()},
        }

    def load_state(self, state: dict[str, Any]) -> None:
        for evaluator, saved in zip(self.evaluators, state["choices"], strict=True):
            evaluator.load_state(saved)
        self.diverged = {index: DivergedError(text) for index, text in state["diverged"].items()}

    def _living(self) -> list[tuple[int, Evaluator]]:
        return [(n, own) for n, own in enumerate(self.evaluators) if n not in self.diverged]

    @contextmanager
    def _noting_divergence(self, index: int) -> Iterator[None]:
        try:
            yield
        except DivergedError as error:  # Its tensors stay in the stacks, and touch no other's.
            self.diverged[index] = error

    def _logits(self, stacks: dict[str, Tensor], split: str) -> Logits:
        with trying():
            return self._pack.model.logits(stacks, self._inputs(split)).cpu().numpy()


def run_pack(
    trials: Sequence[Trial], context: Context, checkpoint: Path, writers: Sequence[OnEvaluation]
) -> list[Outcome | DivergedError]:
    with trying():
        pack = Pack([start_loop(trial, context.device) for trial in trials])
    data, _ = data_of(trials[0])
    parts = zip(trials, pack.loops, writers, strict=True)
    selector = PackSelector(pack, [Evaluator(t, data, loop, context, w) for t, loop, w in parts])
    members = [trial.key for trial in trials]
    checkpoints = Checkpoints(checkpoint, context, members)
    if state := checkpoints.load():
        pack.load_state(state)
        selector.load_state(state)
        context.cost.seconds += pack.seconds
    trainer, resumed_from_step = pack.trainer, pack.trainer.step
    while trainer.step < trainer.total_steps:
        pack.take_step()
        if trainer.step in pack.loops[0].batches.evaluation_steps:
            selector.evaluate()
        if checkpoints.is_due():
            pack.hand_back()  # It refuses what a checkpoint cannot hold.
            checkpoints.save(pack.state() | selector.state())
        context.on_progress(trainer.step, trainer.total_steps)
    pack.finish(selector.diverged)
    selector.score_kept_steps()
    pairs = enumerate(selector.evaluators)
    return [selector.diverged.get(n) or own.outcome(resumed_from_step) for n, own in pairs]
