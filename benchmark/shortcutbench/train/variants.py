"""One training run that yields a model for each value of a setting."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from torch import nn

from shortcutbench.evaluate.selection import Standing
from shortcutbench.stage import Context
from shortcutbench.train.evaluator import Evaluator, KeptStep, OnEvaluation, Outcome
from shortcutbench.train.stages import data_of, start_loop
from shortcutbench.train.trial import Trial


class VariantSelector:
    """Selects a step for each of the given variants.

    Where they share their features, each selects its own. Otherwise every variant would cost a
    pass over the validation split at each evaluation, so the middle one selects for all.
    """

    def __init__(
        self, trials: Sequence[Trial], context: Context, writers: Sequence[OnEvaluation]
    ) -> None:
        first = trials[0]
        self.loop = start_loop(first, context.device)
        model = self.loop.model
        # Even where the tuning leaves the features alone, a method's own front or neck may not.
        is_bare = all(isinstance(part, nn.Identity) for part in (model.front, model.neck))
        is_head_only = bool(first.variants and first.variants.head_only)
        self._shares_features = first.variants_share_features and (is_head_only or is_bare)
        data, _ = data_of(first)
        self.evaluators = [
            Evaluator(trial, data, self.loop, context, writer)
            for trial, writer in zip(trials, writers, strict=True)
        ]
        self._selectors = self.evaluators
        if not first.variants_share_features:
            middle = first.selecting_variant
            own = (e for e in self.evaluators if e.trial.variant == middle.variant)
            unrecorded = Evaluator(middle, data, self.loop, context, lambda *_: None)
            self._selectors = [next(own, unrecorded)]

    def evaluate(self, train_means: dict[str, float]) -> None:
        trained = self.loop.model.trained_state()
        with self._sharing():
            for evaluator in self._selectors:
                self.loop.use_variant(evaluator.trial)
                evaluator.evaluate(train_means)
        self.loop.model.load_trained_state(trained)

    def state(self) -> dict[str, Any]:
        return {"variants": [evaluator.state() for evaluator in self._selectors]}

    def load_state(self, state: dict[str, Any]) -> None:
        for evaluator, saved in zip(self._selectors, state["variants"], strict=True):
            evaluator.load_state(saved)

    def score_test_splits(self) -> None:
        for follower in (e for e in self.evaluators if not e.choices):
            self._follow(follower, self._selectors[0])
        kept = [(snapshot, e) for e in self.evaluators for snapshot in e.snapshots]
        for step in {snapshot.step for snapshot, _ in kept}:
            with self._sharing():
                for snapshot, evaluator in (pair for pair in kept if pair[0].step == step):
                    self.loop.model.load_trained_state(snapshot.weights)
                    evaluator.score_test_splits(snapshot)

    def _follow(self, follower: Evaluator, leader: Evaluator) -> None:
        for led in leader.snapshots:
            self.loop.model.load_trained_state(led.weights)
            self.loop.use_variant(follower.trial)
            snapshot = follower.snapshot(led.step)
            follower.on_evaluation(snapshot.step, snapshot.metrics)
            for name, rule in follower.rules.items():
                if (choice := leader.choices[name]).snapshot is led:
                    standing = Standing.of(rule, snapshot.metrics)
                    follower.choices[name] = KeptStep(snapshot, standing, choice.ties)

    @contextmanager
    def _sharing(self) -> Iterator[None]:
        with self.loop.keeping_features() if self._shares_features else nullcontext():
            yield


def run_variants(
    trials: Sequence[Trial], context: Context, checkpoint: Path, writers: Sequence[OnEvaluation]
) -> list[Outcome]:
    selector = VariantSelector(trials, context, writers)
    resumed_from_step = selector.loop.run_resumably(checkpoint, context, selector)
    selector.score_test_splits()
    return [evaluator.outcome(resumed_from_step) for evaluator in selector.evaluators]
