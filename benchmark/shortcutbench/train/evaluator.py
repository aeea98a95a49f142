"""Score a trial's model while it trains, select its steps, and sum up its outcome."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from shortcutbench import migrations
from shortcutbench.data.splits import Data
from shortcutbench.evaluate.metrics import Metrics, compute_metrics
from shortcutbench.evaluate.predictions import Mask
from shortcutbench.evaluate.selection import LastStep, Rule, Standing, split_of
from shortcutbench.evaluate.splits import ScoredRows
from shortcutbench.evaluate.standard_metrics import Accuracy, Loss
from shortcutbench.models.heads import GroupLogits
from shortcutbench.stage import Context
from shortcutbench.train.batches.examples import selecting_validation_rows
from shortcutbench.train.checkpoint import StoppedError
from shortcutbench.train.loop import Logits, Loop
from shortcutbench.train.sources.assignment import agreement
from shortcutbench.train.stages import assignment_of
from shortcutbench.train.trial import Trial

T = TypeVar("T")
OnEvaluation = Callable[[int, Metrics], None]

MAX_EVALUATED_BYTES = 128 * 2**20
"""A trial keeps its weights at every evaluation, for a later rule, if they all take no more."""


@dataclass
class Snapshot:
    """The model at one step, with its logits by split and its metrics as SPLIT.METRIC."""

    step: int
    weights: dict[str, Tensor]
    logits: dict[str, Logits] = field(default_factory=dict)
    metrics: Metrics = field(default_factory=dict)
    evidence: dict[str, Logits] = field(default_factory=dict)
    """By split, if the head has a logit for each group."""


@dataclass(frozen=True)
class KeptStep:
    snapshot: Snapshot
    standing: Standing
    ties: int | None = 0
    """How many other steps had its score. None once any step had another."""


@dataclass(frozen=True)
class Outcome:
    data: Data
    seen: Data
    """With the groups that training and selection saw."""
    scored: dict[str, Mask]
    """By split, the examples that its metrics rest on."""
    choices: dict[str, KeptStep]
    """By selection rule, `last` included."""
    steps: int
    resumed_from_step: int
    train_seconds: float
    trainable_parameters: int
    trainable_share: float | None
    events: dict[str, int]
    measures: dict[str, float]
    warnings: list[str]
    gradient_strategy: str | None
    """None if the method took no group gradients."""

    @property
    def snapshots(self) -> list[Snapshot]:
        return _distinct(self.choices)


@dataclass
class Evaluator:
    """Scores a trial's model at each evaluation, and keeps each selection rule's best step."""

    trial: Trial
    data: Data
    loop: Loop
    context: Context
    on_evaluation: OnEvaluation
    choices: dict[str, KeptStep] = field(default_factory=dict)

    @cached_property
    def scored(self) -> dict[str, Mask]:
        splits = self.data.splits.items()
        scored = {name: np.ones(len(split), bool) for name, split in splits if name != "train"}
        if self.trial.trains_on_validation:
            scored["val"] = selecting_validation_rows(self.loop.data, self.trial.seed)
        return scored

    @cached_property
    def _scored_rows(self) -> dict[str, ScoredRows]:
        return {
            split: ScoredRows(
                self.loop.data if split == "val" else self.data, split, np.flatnonzero(own)
            )
            for split, own in self.scored.items()
        }

    @cached_property
    def rules(self) -> dict[str, Rule]:
        return {rule.name: rule for rule in (*self.trial.select, LastStep())}

    @property
    def snapshots(self) -> list[Snapshot]:
        return _distinct(self.choices)

    def snapshot(self, step: int) -> Snapshot:
        """Of the model as it is, with its metrics on the splits that the rules read."""
        snapshot = Snapshot(step, self.loop.model.trained_state())
        for split in dict.fromkeys(["val", *map(split_of, self.rules)]):
            self._score(snapshot, split)
        return snapshot

    def evaluate(self, train_means: dict[str, float]) -> None:
        trainer, choices = self.loop.trainer, self.choices
        snapshot = self.snapshot(trainer.step)
        if self.trial.recipe.test_curves:
            self.score_test_splits(snapshot)
        training = _prefixed("train", train_means | _score_subsets(self.data, self.loop))
        if self.context.on_weights and self._keeps(snapshot):
            self.context.on_weights(self.trial.key, snapshot.step, snapshot.weights)
        self.on_evaluation(snapshot.step, {**training, **snapshot.metrics})
        for name, rule in self.rules.items():
            choice = KeptStep(snapshot, Standing.of(rule, snapshot.metrics))
            choices[name] = _better(choices[name], choice, rule) if name in choices else choice
        is_last = trainer.step == trainer.total_steps
        best = choices[next(iter(self.rules))].standing.score
        if not (is_last or self.context.should_continue(trainer.spent(), best)):
            raise StoppedError

    def score_test_splits(self, snapshot: Snapshot) -> None:
        for split in (split for split in self.scored if split not in snapshot.logits):
            self._score(snapshot, split)

    def score_kept_steps(self) -> None:
        for snapshot in self.snapshots:
            self.loop.model.load_trained_state(snapshot.weights)
            self.score_test_splits(snapshot)

    def outcome(self, resumed_from_step: int) -> Outcome:
        loop, trainer = self.loop, self.loop.trainer
        measures, warnings = trainer.measures, trainer.warnings
        if assignment := assignment_of(self.trial):
            # Only now, when nothing is left to choose, are the true training groups looked at.
            match = agreement(self.data.splits["train"], loop.data.splits["train"])
            measures = measures | assignment.measures | match
            warnings = assignment.warnings + warnings
        return Outcome(
            data=self.data,
            seen=loop.data,
            scored=self.scored,
            choices=self.choices,
            steps=trainer.step,
            resumed_from_step=resumed_from_step,
            train_seconds=loop.train_seconds,
            trainable_parameters=loop.model.trainable_parameters,
            trainable_share=loop.model.trainable_share,
            events={name: int(count) for name, count in trainer.events.items()},
            measures=measures,
            warnings=warnings,
            gradient_strategy=trainer._strategy_name,
        )

    def state(self) -> dict[str, Any]:
        return {
            "snapshots": [vars(snapshot) for snapshot in _distinct(self.choices)],
            "rules": {n: (c.standing.score, c.snapshot.step) for n, c in self.choices.items()},
            "ties": {name: choice.ties for name, choice in self.choices.items()},
        }

    def load_state(self, state: dict[str, Any]) -> None:
        state = migrations.evaluator_state(state)
        snapshots = {fields["step"]: Snapshot(**fields) for fields in state["snapshots"]}
        for snapshot in snapshots.values():  # A metric may have been added or edited since.
            for split in snapshot.logits:
                self._score(snapshot, split)
        for name, (_, step) in state["rules"].items():
            standing = Standing.of(self.rules[name], snapshots[step].metrics)
            self.choices[name] = KeptStep(snapshots[step], standing, state["ties"][name])

    def _keeps(self, snapshot: Snapshot) -> bool:
        size = sum(tensor.nbytes for tensor in snapshot.weights.values())
        evaluations = len(self.loop.batches.evaluation_steps)
        return not self.trial.variants and size * evaluations <= MAX_EVALUATED_BYTES

    def _score(self, snapshot: Snapshot, split: str) -> None:
        if split not in snapshot.logits:
            snapshot.logits[split] = self.loop.predict(split)
            if isinstance(head := self.loop.model.head, GroupLogits):
                with torch.no_grad():
                    snapshot.evidence[split] = (
                        head.evidence(self.loop.features(split)).cpu().numpy()
                    )
        metrics = self._scored_rows[split].score(snapshot.logits[split], self.trial.metrics)
        snapshot.metrics |= _prefixed(split, metrics)


def _better(earlier: KeptStep, later: KeptStep, rule: Rule) -> KeptStep:
    is_tie = later.standing.ties(earlier.standing)
    ties = earlier.ties + 1 if is_tie and earlier.ties is not None else None
    return replace(later if later.standing.replaces(earlier.standing, rule) else earlier, ties=ties)


def _score_subsets(data: Data, loop: Loop) -> Metrics:
    scores: Metrics = {}
    for name, rows in data.subsets.items():
        predictions = ScoredRows(data, "train", rows).predictions(loop.predict("train", rows))
        metrics = compute_metrics(predictions, [Loss(), Accuracy()])
        scores |= {f"subset_{metric}.{name}": metrics[metric] for metric in ("loss", "acc")}
    return scores


def _distinct(choices: Mapping[str, KeptStep]) -> list[Snapshot]:
    by_step = {choice.snapshot.step: choice.snapshot for choice in choices.values()}
    return [by_step[step] for step in sorted(by_step)]


def _prefixed(split: str, metrics: Mapping[str, T]) -> dict[str, T]:
    return {f"{split}.{name}": value for name, value in metrics.items()}
