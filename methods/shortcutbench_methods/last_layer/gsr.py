from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from shortcutbench import (
    Batch,
    Classifier,
    DataCard,
    EarlierRun,
    InfluenceSolver,
    InputError,
    Moments,
    Trainer,
    Tuning,
)
from shortcutbench_methods.first_stage import unused_with_new_head
from shortcutbench_methods.last_layer.full_batch import FullBatch, due_updates
from shortcutbench_methods.last_layer.held_out import PartialERM, held_out_examples

MAX_STEP_NORM = 1.0
DECAY_EVERY = 0.3
"""The share of the rounds after which the weights' rate falls tenfold."""
LIGHTEST = 1e-3
"""Of an even weight. A class with no weight at all would get a bias of minus infinity."""


class Problem(NamedTuple):
    """`setup` rebuilds it, so it stays out of checkpoints."""

    solver: InfluenceSolver
    features: Tensor
    """Of the lent validation examples."""


class GSR(FullBatch):
    """Group-robust sample reweighting: weigh held-out examples by how they help the worst groups.

    ERM first trains without the share `held_out` of the training split. Each round then solves a
    weighted logistic head on that share. A validation group's weight is multiplied by
    exp(its error rate / temperature). The examples' weights take a step against the gradient of the
    groups' weighted loss, which influence functions give with the exact Hessian. The step is
    divided by the number of examples and clipped to a norm of 1. Its rate `weight_lr` falls tenfold
    after each 30% of the rounds. The temperature cancels in the authors' code, so the default is 1.

    Trains on half of the validation split and its groups, and the other half selects the round.
    Needs no training groups. Deviations: the authors take the error rates from the half that
    selects, which would flatter its scores. They validate every round; here the rounds are spread
    evenly over the trial's steps or epochs, and validated at its evaluations. The penalty is
    relative, and spares the bias. For that reason a weight stops just above 0.
    """

    name = "gsr"
    citation = "Qiao, Wu, Wang, Koh and Low, ICLR 2025, arXiv 2503.07315"
    trains_on_validation = True
    search_space = {
        "penalty": {"loguniform": [1e-4, 3e-2]},
        "weight_lr": {"loguniform": [0.3, 3.0]},
    }

    penalty: PositiveFloat = 1e-3
    """On |W|^2 / 2, in units of the features' total variance, so that it suits any scale."""
    weight_lr: PositiveFloat = 1.0
    temperature: PositiveFloat = 1.0
    rounds: PositiveInt = 100
    held_out: float = Field(default=0.1, gt=0, lt=1)
    first_stage_budget: NonNegativeFloat = 1.0
    """0 skips ERM, and fits the head to the pretrained features."""
    first_stage_train: dict[str, Any] = {}

    _problem: Problem
    _weights: Tensor
    _summed_errors: Tensor

    def unused(self) -> set[str]:
        return set() if self.first_stage_budget else {"first_stage_train"}

    def unused_with(self, train: Mapping[str, Any], tuning: Tuning) -> set[str]:
        unused = unused_with_new_head(
            self.first_stage_budget, self.first_stage_train, train, tuning
        )
        return unused - {"train.steps", "train.epochs", "train.eval_every"}

    def resolve(self, data: DataCard) -> Self:
        if len(data.classes) < 2:
            raise InputError("gsr needs two classes. Check the label column.")
        return self

    def stages(self) -> Mapping[str, EarlierRun]:
        if not self.first_stage_budget:
            return {}
        budget, train = self.first_stage_budget, self.first_stage_train
        return {
            "erm": EarlierRun(PartialERM(held_out=self.held_out), budget, train, continued=True)
        }

    def adapt(self, model: Classifier, data: DataCard) -> None:
        model.head = nn.Linear(model.width, len(data.classes))

    def setup(self, trainer: Trainer) -> None:
        lent, head = trainer.validation, _head(trainer.model)
        if not len(lent):
            raise InputError("gsr needs two validation examples of a group. Add some.")
        features, labels = held_out_examples(trainer, self.held_out)
        if len(labels.unique()) < len(trainer.train.labels.unique()):
            trainer.warnings.append("its head saw no example of some class. Raise held_out.")
        penalty = self.penalty * (float(Moments.of(features).variance.sum()) or 1.0)
        solver = InfluenceSolver(features, labels, head.out_features, penalty)
        self._problem = Problem(solver, trainer.infer(lent).features)
        self._weights = features.new_full((len(labels),), 1 / len(labels))
        self._summed_errors = features.new_zeros(len(lent.groups.bincount()))
        _install(head, solver.solve(self._weights))

    @torch.no_grad()
    def step(self, trainer: Trainer, batch: Batch) -> None:
        for index in due_updates(trainer, self.rounds):
            self._take_round(trainer, self.weight_lr * 0.1 ** (index / self.rounds // DECAY_EVERY))

    def _take_round(self, trainer: Trainer, rate: float) -> None:
        (solver, features), lent, head = self._problem, trainer.validation, _head(trainer.model)
        sizes, is_wrong = lent.groups.bincount(), head(features).argmax(1) != lent.labels
        self._summed_errors += lent.groups[is_wrong].bincount(minlength=len(sizes)) / sizes
        targets = ((self._summed_errors / self.temperature).softmax(0) / sizes)[lent.groups]
        solved = torch.cat([head.weight, head.bias[:, None]], dim=1)
        slopes = solver.influences(solved, self._weights, features, lent.labels, targets)
        self._weights = stepped(self._weights, slopes, rate)
        _install(head, solver.solve(self._weights, start=solved))


def stepped(weights: Tensor, slopes: Tensor, rate: float) -> Tensor:
    """Weights that are positive and add up to 1, after a clipped step downhill."""
    step = slopes / len(weights)
    step /= (step.norm() / MAX_STEP_NORM).clamp(min=1)
    moved = (weights - rate * step).clamp(min=LIGHTEST / len(weights))
    return moved / moved.sum()


def _head(model: Classifier) -> nn.Linear:
    assert isinstance(model.head, nn.Linear)
    return model.head


def _install(head: nn.Linear, solved: Tensor) -> None:
    head.load_state_dict({"weight": solved[:, :-1], "bias": solved[:, -1]})
