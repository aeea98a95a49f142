from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from shortcutbench import (
    Classifier,
    DataCard,
    EarlierRun,
    InputError,
    Method,
    Moments,
    Trainer,
    Tuning,
    solve_linear,
)
from shortcutbench_methods.first_stage import unused_with_new_head
from shortcutbench_methods.reweighting.erm import ERM
from shortcutbench_methods.reweighting.subsample import Indices, balanced_subset

MIN_PER_GROUP = 4
"""Half of a validation group is lent, and tuning halves that again."""


class DFR(Method):
    """Deep feature reweighting: refit an ERM model's head on group-balanced validation data.

    Features are standardised with the training split's statistics. The new head is the mean of
    `refits` L1 logistic regressions, each on its own balanced subset. Their inverse strength C is
    the one of `inverse_strengths` with the best cross-validated worst-group accuracy.

    Trains on validation examples and their groups; needs no training groups. Deviations: it sees
    half of the validation split, not all, so that the other half can score it fairly. To make up
    for that in choosing C, both folds take a turn at being held out, where the authors use one.
    Their solver, liblinear, also penalises the bias.
    """

    name = "dfr"
    version = 2
    citation = "Kirichenko, Izmailov and Wilson, ICLR 2023, arXiv 2204.02937"
    trains_on_validation = True
    takes_steps = False
    uses_sampler = False

    inverse_strengths: tuple[PositiveFloat, ...] = Field(
        default=(1.0, 0.7, 0.3, 0.1, 0.07, 0.03, 0.01), min_length=1
    )
    refits: PositiveInt = 20
    first_stage_budget: NonNegativeFloat = 1.0
    """0 skips ERM, and refits on the pretrained features."""
    first_stage_train: dict[str, Any] = {}

    def unused(self) -> set[str]:
        return set() if self.first_stage_budget else {"first_stage_train"}

    def resolve(self, data: DataCard) -> Self:
        for group, size in data.group_sizes["val"].items():
            if size < MIN_PER_GROUP and (size or group in data.train_groups):
                raise InputError(
                    f"dfr needs {MIN_PER_GROUP} validation examples of each group, but "
                    f"{group} has {size}. Add some, or choose another method."
                )
        return self

    def unused_with(self, train: Mapping[str, Any], tuning: Tuning) -> set[str]:
        return unused_with_new_head(self.first_stage_budget, self.first_stage_train, train, tuning)

    def stages(self) -> Mapping[str, EarlierRun]:
        if not self.first_stage_budget:
            return {}
        erm = EarlierRun(ERM(), self.first_stage_budget, self.first_stage_train, continued=True)
        return {"erm": erm}

    def adapt(self, model: Classifier, data: DataCard) -> None:
        # The tuning's own head need not be linear: CLIP's compares features with texts.
        model.head = nn.Linear(model.width, len(data.classes))

    def setup(self, trainer: Trainer) -> None:
        head, lent, rng = trainer.model.head, trainer.validation, trainer.rng("dfr")
        assert isinstance(head, nn.Linear)
        moments = Moments.of(trainer.infer(trainer.train).features)
        features = moments.standardized(trainer.infer(lent).features)
        pool = Pool(features, lent.labels, lent.groups.cpu().numpy(), head.out_features)
        c = best_inverse_strength(pool, self.inverse_strengths, rng)
        fits = fit_balanced(pool, [np.arange(len(lent))] * self.refits, [c], rng)
        mean = moments.on_raw_features(fits.mean((0, 1)))
        head.load_state_dict({"weight": mean[:, :-1], "bias": mean[:, -1]})


class Pool(NamedTuple):
    """Examples to fit a head on."""

    features: Tensor
    labels: Tensor
    groups: Indices
    classes: int


def fit_balanced(
    pool: Pool, parts: Sequence[Indices], cs: Sequence[float], rng: np.random.Generator
) -> Tensor:
    """Heads of shape (parts, cs, classes, width + 1), each from a balanced subset of its part."""
    masks = np.zeros((len(parts), len(pool.groups)), np.float32)
    for mask, rows in zip(masks, parts, strict=True):
        mask[rows[balanced_subset(pool.groups[rows], rng)]] = 1
    used = np.flatnonzero(masks.any(0))
    features, labels, weights = pool.features[used], pool.labels[used], torch.tensor(masks[:, used])

    def against_rest(label: int) -> Tensor:
        is_own = (labels == label).long()
        return solve_linear(features, is_own, 2, weights, [1 / c for c in cs], l1=True)

    if pool.classes == 2:
        return against_rest(1)
    return torch.cat([against_rest(label).diff(dim=2) for label in range(pool.classes)], dim=2)


def best_inverse_strength(
    pool: Pool, candidates: Sequence[float], rng: np.random.Generator
) -> float:
    """The C with the best worst-group accuracy over two folds; the first, on ties."""
    shuffled = rng.permutation(len(pool.groups))
    by_group = shuffled[pool.groups[shuffled].argsort(kind="stable")]
    folds = by_group[0::2], by_group[1::2]
    right = np.empty((len(candidates), len(pool.groups)))
    for heads, rows in zip(fit_balanced(pool, folds, candidates, rng), folds[::-1], strict=True):
        logits = heads[..., :-1] @ pool.features[rows].T + heads[..., -1:]
        right[:, rows] = (logits.argmax(1) == pool.labels[rows]).cpu().numpy()
    worst = [(np.bincount(pool.groups, own) / np.bincount(pool.groups)).min() for own in right]
    return candidates[worst.index(max(worst))]
