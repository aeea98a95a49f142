from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import cross_entropy

from shortcutbench import Classifier, DataCard, EarlierRun, InputError, Method, Trainer, Tuning
from shortcutbench_methods.first_stage import unused_with_new_head
from shortcutbench_methods.last_layer.held_out import PartialERM, held_out_examples
from shortcutbench_methods.last_layer.prototypes import (
    SHARPNESS,
    PrototypeEnsemble,
    directions,
    distances,
)
from shortcutbench_methods.reweighting.erm import ERM
from shortcutbench_methods.reweighting.subsample import Indices

BATCH_SIZE = 256
MOMENTUM = 0.9
LENGTH_PENALTY = 10.0
START_LENGTH = 0.45
"""That of the authors' random prototypes, which have 2,048 entries."""
FEWEST_PER_GROUP = 16
MIN_WIDTH = 3


class DPE(Method):
    """Diverse prototypical ensemble: replace an ERM model's head by many that are kept apart.

    A head has a prototype for each class. Its logit is minus a learnt scale times the distance
    between the directions of the prototype and of the features. The heads train in turn by SGD,
    each on a fresh balanced subset. The loss is the cross-entropy of 30 times the logits, plus 10
    times the prototypes' mean squared length, plus `diversity` times the size of their mean inner
    product with the earlier heads' prototypes of the same class. The heads' probabilities are
    averaged.

    With `subsets: groups` it trains on half of the validation split and its groups, so that the
    other half can score it fairly; the authors use all of it. With `subsets: classes` it reads no
    attribute, and trains on the share `held_out` of the training split, which ERM does not see.

    Other deviations: a head takes `head_steps` updates and keeps the last, where the authors take
    20 epochs and keep the best on the split that they train on. A subset has at least 16 examples
    of each group, and repeats those of a smaller one. The starting length and `diversity` do not
    depend on the width: the authors' `cov_reg` is `diversity` times (width - 1).
    """

    name = "dpe"
    citation = "To et al., ICML 2025, arXiv 2505.23027"
    takes_steps = False
    uses_sampler = False
    search_space = {
        "head_lr": {"loguniform": [3e-4, 5e-3]},
        "diversity": {"loguniform": [3.0, 100.0]},
    }

    subsets: Literal["groups", "classes"] = "groups"
    """What each head's subset balances."""
    heads: PositiveInt = 16
    diversity: NonNegativeFloat = 50.0
    head_lr: PositiveFloat = 1e-3
    head_steps: PositiveInt = 40
    held_out: float = Field(default=0.2, gt=0, lt=1)
    first_stage_budget: NonNegativeFloat = 1.0
    """0 skips ERM, and fits the heads to the pretrained features."""
    first_stage_train: dict[str, Any] = {}

    @property
    def trains_on_validation(self) -> bool:  # type: ignore[override]
        return self.subsets == "groups"

    def unused(self) -> set[str]:
        is_unused = {
            "held_out": self.trains_on_validation,
            "diversity": self.heads == 1,
            "first_stage_train": not self.first_stage_budget,
        }
        return {name for name, unused in is_unused.items() if unused}

    def unused_with(self, train: Mapping[str, Any], tuning: Tuning) -> set[str]:
        return unused_with_new_head(self.first_stage_budget, self.first_stage_train, train, tuning)

    def stages(self) -> Mapping[str, EarlierRun]:
        if not self.first_stage_budget:
            return {}
        erm = ERM() if self.trains_on_validation else PartialERM(held_out=self.held_out)
        budget, train = self.first_stage_budget, self.first_stage_train
        return {"erm": EarlierRun(erm, budget, train, continued=True)}

    def adapt(self, model: Classifier, data: DataCard) -> None:
        if model.width < MIN_WIDTH:
            raise InputError(
                f"dpe compares the directions of at least {MIN_WIDTH} features, but the model has "
                f"{model.width}. Choose a wider backbone, or another method."
            )
        model.head = PrototypeEnsemble(len(data.classes))

    def setup(self, trainer: Trainer) -> None:
        head = trainer.model.head
        assert isinstance(head, PrototypeEnsemble)
        if self.trains_on_validation:
            lent = trainer.validation
            if not len(lent):
                raise InputError("dpe needs two validation examples of a group. Add some.")
            features, labels, strata = trainer.infer(lent).features, lent.labels, lent.groups
        else:
            features, labels = held_out_examples(trainer, self.held_out)
            strata = labels
        if len(labels.unique()) < len(trainer.train.labels.unique()):
            trainer.warnings.append("its heads saw no example of some class.")
        units, shape = directions(features), (head.class_count, features.shape[1])
        prototypes, scales = units.new_zeros(self.heads, *shape), units.new_zeros(self.heads)
        for index in range(self.heads):
            rng = trainer.rng("head", index)
            start = torch.tensor(rng.normal(0, START_LENGTH / shape[1] ** 0.5, shape)).to(units)
            subset = even_subset(strata.cpu().numpy(), rng)
            batches = ((units[rows], labels[rows]) for rows in self._batches(subset, rng))
            prototypes[index], scales[index] = self.fit(start, prototypes[:index], batches)
        head.hold(prototypes=prototypes, scales=scales)

    def fit(
        self, start: Tensor, earlier: Tensor, batches: Iterable[tuple[Tensor, Tensor]]
    ) -> tuple[Tensor, Tensor]:
        """One head's prototypes and scale. `earlier` has the shape (heads, classes, width)."""
        prototypes, scale = start.clone().requires_grad_(), start.new_ones((), requires_grad=True)
        optimizer = torch.optim.SGD([prototypes, scale], self.head_lr, MOMENTUM)
        # As in the authors' code, the new head counts in the divisor.
        others = earlier.sum(0) / (len(earlier) + 1)
        for units, labels in batches:
            loss = cross_entropy(-SHARPNESS * scale.abs() * distances(units, prototypes), labels)
            length = prototypes.square().sum(1).mean()
            overlap = (prototypes * others).sum(1).mean().abs()
            optimizer.zero_grad()
            (loss + LENGTH_PENALTY * length + self.diversity * overlap).backward()
            optimizer.step()
        return prototypes.detach(), scale.detach()

    def _batches(self, subset: Indices, rng: np.random.Generator) -> Iterator[Indices]:
        size = min(BATCH_SIZE, len(subset))
        return (rng.choice(subset, size, replace=False) for _ in range(self.head_steps))


def even_subset(groups: Indices, rng: np.random.Generator) -> Indices:
    """Positions in `groups`, equally many of each code. One tiny group must not starve the rest."""
    members = [np.flatnonzero(groups == group) for group in np.unique(groups)]
    size = max(FEWEST_PER_GROUP, min(map(len, members)))
    return np.concatenate([np.resize(rng.permutation(rows), size) for rows in members])
