from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.nn.utils import clip_grad_norm_, parameters_to_vector

from shortcutbench import Batch, Classifier, EarlierRun, Trainer, Tuning
from shortcutbench_methods.first_stage import unused_first_stage_keys
from shortcutbench_methods.last_layer.full_batch import FullBatch, due_updates
from shortcutbench_methods.last_layer.held_out import PartialERM, held_out_examples, held_out_rows

MAX_GRADIENT_NORM = 1.0
OPTIMIZER_KEYS = {"optimizer", "lr", "momentum", "weight_decay", "schedule", "warmup", "clip_norm"}


class Problem(NamedTuple):
    """What the head is retrained on. `setup` rebuilds it, so it stays out of checkpoints."""

    features: Tensor
    labels: Tensor
    weights: Tensor
    start: Tensor


class AFR(FullBatch):
    """Automatic feature reweighting: retrain the head on held-out examples that ERM finds hard.

    ERM first trains without the share `held_out` of the training split. Each example of that
    share then weighs exp(-gamma * p) / (its class's count), normalised, where p is ERM's
    probability of its label. The head alone minimises the weighted cross-entropy plus
    penalty * |head - ERM's head|^2, by `head_steps` full-batch updates of plain gradient descent at
    the rate `head_lr`, with the gradient's norm clipped to 1. The defaults are the authors' for
    Waterbirds. The optimiser in `train` is ERM's alone.

    Needs no training groups. Deviation: the authors validate after every update. Here the updates
    are spread evenly over the trial's steps or epochs, and validated at its evaluations.
    """

    name = "afr"
    version = 2
    citation = "Qiu, Potapczynski, Izmailov and Wilson, ICML 2023, arXiv 2306.11074"
    needs_head = "linear"
    search_space = {
        "gamma": {"loguniform": [1.0, 20.0]},
        "penalty": {"loguniform": [1e-3, 0.3]},
        # Ours: on features other than the authors', their rate can stop short of the best head.
        "head_lr": {"loguniform": [0.01, 0.3]},
    }

    gamma: NonNegativeFloat = 10.0
    penalty: NonNegativeFloat = 0.0
    held_out: float = Field(default=0.2, gt=0, lt=1)
    head_lr: PositiveFloat = 0.01
    head_steps: PositiveInt = 500
    first_stage_budget: PositiveFloat = 1.0
    first_stage_train: dict[str, Any] = {}

    _problem: Problem
    _optimizer: torch.optim.Optimizer

    def unused_with(self, train: Mapping[str, Any], tuning: Tuning) -> set[str]:
        overridden = {f"train.{key}" for key in OPTIMIZER_KEYS & self.first_stage_train.keys()}
        return overridden | unused_first_stage_keys(self.first_stage_train, train)

    def stages(self) -> Mapping[str, EarlierRun]:
        erm = PartialERM(held_out=self.held_out)
        budget, train = self.first_stage_budget, self.first_stage_train
        return {"erm": EarlierRun(erm, budget, train, continued=True)}

    def setup(self, trainer: Trainer) -> None:
        rows = torch.from_numpy(held_out_rows(trainer, self.held_out))
        features, labels = held_out_examples(trainer, self.held_out)
        weights = example_weights(trainer.stage_logits["erm"][rows], labels, self.gamma)
        self._problem = Problem(features, labels, weights, _flat_head(trainer.model).detach())
        self._optimizer = torch.optim.SGD(trainer.model.head.parameters(), self.head_lr)

    def step(self, trainer: Trainer, batch: Batch) -> None:
        for _ in due_updates(trainer, self.head_steps):
            self._optimizer.zero_grad()
            self.loss(trainer, batch).backward()
            clip_grad_norm_(trainer.model.head.parameters(), MAX_GRADIENT_NORM)
            self._optimizer.step()

    def loss(self, trainer: Trainer, batch: Batch) -> Tensor:
        features, labels, weights, start = self._problem
        losses = cross_entropy(trainer.model.head(features), labels, reduction="none")
        return weights @ losses + self.penalty * (_flat_head(trainer.model) - start).square().sum()


def example_weights(logits: Tensor, labels: Tensor, gamma: float) -> Tensor:
    """One weight for each row of ERM's logits. They add up to 1."""
    right = cross_entropy(logits, labels, reduction="none").neg().exp()
    return (-gamma * right - labels.bincount()[labels].log()).softmax(0)


def _flat_head(model: Classifier) -> Tensor:
    return parameters_to_vector(model.head.parameters())
