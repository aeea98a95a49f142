"""Run one trial: train, select on validation, and only then score the test splits."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from shortcutbench.data.dataset import Data, load_planned
from shortcutbench.evaluate.metrics import Mask, Metrics, compute_metrics
from shortcutbench.evaluate.selection import LastStep
from shortcutbench.stage import Context
from shortcutbench.train.checkpoint import Checkpoints, StoppedError
from shortcutbench.train.examples import lent_validation_rows
from shortcutbench.train.loop import Logits, Loop
from shortcutbench.train.stages import start_loop
from shortcutbench.train.trial import Trial

T = TypeVar("T")


@dataclass
class Snapshot:
    """The model at one step, with its logits by split and its metrics as SPLIT.METRIC."""

    step: int
    weights: dict[str, Tensor]
    logits: dict[str, Logits] = field(default_factory=dict)
    metrics: Metrics = field(default_factory=dict)


@dataclass(frozen=True)
class Choice:
    score: float
    snapshot: Snapshot


@dataclass(frozen=True)
class Outcome:
    data: Data
    scored: dict[str, Mask]
    """By split, the examples that its metrics rest on."""
    choices: dict[str, Choice]
    """By selection rule, `last` included."""
    steps: int
    resumed_from_step: int
    train_seconds: float
    trainable_parameters: int
    trainable_share: float
    events: dict[str, int]
    measures: dict[str, float]
    warnings: list[str]

    @property
    def snapshots(self) -> list[Snapshot]:
        return _distinct(self.choices)


def run_trial(
    trial: Trial, context: Context, checkpoint: Path, on_evaluation: Callable[[int, Metrics], None]
) -> Outcome:
    """Resume from `checkpoint` if it exists; evaluations after its step are then reported again."""
    data = load_planned(trial.dataset, trial.card.fingerprint)
    scored = _scored_examples(trial, data)
    test_splits = [split for split in scored if split != "val"]
    loop = start_loop(trial, context.device)
    rules = {rule.name: rule for rule in (*trial.select, LastStep())}

    def score(snapshot: Snapshot, split: str) -> Metrics:
        snapshot.logits[split] = loop.predict(split)
        metrics = score_split(data, split, snapshot.logits[split], scored[split])
        snapshot.metrics |= _prefixed(split, metrics)
        return metrics

    choices: dict[str, Choice] = {}
    checkpoints = Checkpoints(checkpoint, context.checkpoint_seconds, context.device)
    if state := checkpoints.load():
        loop.load_state(state["loop"])
        choices = _load_choices(state["choices"])
    resumed_from_step = loop.trainer.step

    for train_means in loop.run():
        if train_means is not None:
            snapshot = Snapshot(loop.trainer.step, loop.model.trained_state())
            validation = score(snapshot, "val")
            for split in test_splits if trial.recipe.test_curves else ():
                score(snapshot, split)
            training = _prefixed("train", train_means | _score_subsets(data, loop))
            on_evaluation(snapshot.step, {**training, **snapshot.metrics})
            for name, rule in rules.items():
                value = rule.score(validation)
                assert value is not None, "planning refuses a rule that is undefined for the data"
                if name not in choices or rule.prefers(value, choices[name].score):
                    choices[name] = Choice(value, snapshot)
        goes_on = (
            train_means is None
            or loop.trainer.step == loop.trainer.total_steps
            or context.goes_on(loop.trainer.spent(), choices[next(iter(rules))].score)
        )
        if not goes_on:
            raise StoppedError
        if loop.trainer.step and checkpoints.is_due():
            checkpoints.save({"loop": loop.state(), "choices": _choices_state(choices)})
        context.on_progress(loop.trainer.step, loop.trainer.total_steps)

    for snapshot in _distinct(choices):
        loop.model.load_trained_state(snapshot.weights)
        for split in (split for split in test_splits if split not in snapshot.logits):
            score(snapshot, split)
    return Outcome(
        data=data,
        scored=scored,
        choices=choices,
        steps=loop.trainer.step,
        resumed_from_step=resumed_from_step,
        train_seconds=loop.train_seconds,
        trainable_parameters=loop.model.trainable_parameters,
        trainable_share=loop.model.trainable_share,
        events={name: int(count) for name, count in loop.trainer.events.items()},
        measures=loop.trainer.measures,
        warnings=loop.trainer.warnings,
    )


def score_split(
    data: Data, split: str, logits: NDArray[np.floating], rows: Mask | slice = slice(None)
) -> Metrics:
    members = {name: mask[rows] for name, mask in data.members(split).items()}
    examples, logits = data.splits[split], logits[rows]
    merged = examples.collapse.logits(logits) if examples.collapse else logits
    train_sizes, predictions = data.card.group_sizes["train"], examples.predictions(logits)
    return compute_metrics(merged, examples.labels[rows], members, train_sizes, predictions)


def _score_subsets(data: Data, loop: Loop) -> Metrics:
    scores: Metrics = {}
    for name, rows in data.subsets.items():
        labels, everyone = data.splits["train"].labels[rows], {name: np.ones(len(rows), bool)}
        metrics = compute_metrics(loop.predict("train", rows), labels, everyone, {name: 1})
        scores |= {f"subset_{metric}.{name}": metrics[metric] for metric in ("loss", "acc")}
    return scores


def _scored_examples(trial: Trial, data: Data) -> dict[str, Mask]:
    scored = {name: np.ones(len(split), bool) for name, split in data.splits.items()}
    del scored["train"]
    if trial.trains_on_validation:
        scored["val"][lent_validation_rows(data, trial.seed)] = False
    return scored


def _distinct(choices: Mapping[str, Choice]) -> list[Snapshot]:
    by_step = {choice.snapshot.step: choice.snapshot for choice in choices.values()}
    return [by_step[step] for step in sorted(by_step)]


def _choices_state(choices: Mapping[str, Choice]) -> dict[str, Any]:
    return {
        "snapshots": [vars(snapshot) for snapshot in _distinct(choices)],
        "rules": {name: (choice.score, choice.snapshot.step) for name, choice in choices.items()},
    }


def _load_choices(state: dict[str, Any]) -> dict[str, Choice]:
    snapshots = {fields["step"]: Snapshot(**fields) for fields in state["snapshots"]}
    return {name: Choice(score, snapshots[step]) for name, (score, step) in state["rules"].items()}


def _prefixed(split: str, metrics: Mapping[str, T]) -> dict[str, T]:
    return {f"{split}.{name}": value for name, value in metrics.items()}
