"""Run one trial: train, select on validation, and only then score the test splits."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from torch import Tensor

from shortcutbench.data.dataset import Data, load_planned
from shortcutbench.evaluate.metrics import Metrics, compute_metrics
from shortcutbench.evaluate.selection import LastStep
from shortcutbench.stage import OnProgress
from shortcutbench.train.loop import Logits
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
    choices: dict[str, Choice]
    """By selection rule, `last` included."""
    steps: int
    train_seconds: float
    trainable_parameters: int
    trainable_share: float
    events: dict[str, int]

    @property
    def snapshots(self) -> list[Snapshot]:
        by_step = {choice.snapshot.step: choice.snapshot for choice in self.choices.values()}
        return [by_step[step] for step in sorted(by_step)]


def run_trial(
    trial: Trial,
    device: str,
    on_progress: OnProgress,
    on_evaluation: Callable[[int, Metrics], None],
) -> Outcome:
    data = load_planned(trial.dataset, trial.card.fingerprint)
    loop = start_loop(trial, device)
    rules = {rule.name: rule for rule in (*trial.select, LastStep())}

    def score(snapshot: Snapshot, split: str) -> Metrics:
        snapshot.logits[split] = loop.predict(split)
        metrics = score_split(data, split, snapshot.logits[split])
        snapshot.metrics |= _prefixed(split, metrics)
        return metrics

    choices: dict[str, Choice] = {}
    for train_means in loop.run(on_progress):
        snapshot = Snapshot(loop.trainer.step, loop.model.trained_state())
        validation = score(snapshot, "val")
        on_evaluation(snapshot.step, {**_prefixed("train", train_means), **snapshot.metrics})
        for name, rule in rules.items():
            value = rule.score(validation)
            assert value is not None, "planning refuses a rule that is undefined for the data"
            if name not in choices or rule.prefers(value, choices[name].score):
                choices[name] = Choice(value, snapshot)

    outcome = Outcome(
        data=data,
        choices=choices,
        steps=loop.trainer.step,
        train_seconds=loop.train_seconds,
        trainable_parameters=loop.model.trainable_parameters,
        trainable_share=loop.model.trainable_share,
        events=dict(loop.trainer.events),
    )
    for snapshot in outcome.snapshots:
        loop.model.load_trained_state(snapshot.weights)
        for split in data.splits:
            if split not in ("train", "val"):
                score(snapshot, split)
    return outcome


def score_split(data: Data, split: str, logits: Logits) -> Metrics:
    labels = data.splits[split].labels
    return compute_metrics(logits, labels, data.members(split), data.card.group_sizes["train"])


def _prefixed(split: str, metrics: Mapping[str, T]) -> dict[str, T]:
    return {f"{split}.{name}": value for name, value in metrics.items()}
