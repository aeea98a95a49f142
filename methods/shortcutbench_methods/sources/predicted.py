from collections.abc import Mapping, Sequence
from typing import Self

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from shortcutbench import (
    DataCard,
    EarlierRun,
    Examples,
    GroupSource,
    InputError,
    Moments,
    Trainer,
    fill_attributes,
)
from shortcutbench_methods.reweighting.erm import ERM


class Predicted(GroupSource):
    """Learn the attribute from the train and val examples that have one, and fill in the others.

    It fits a logistic regression to the model's standardised features. Each known group weighs the
    same, so that the class does not stand in for the attribute. Known attributes are kept.
    """

    name = "predicted"
    version = 2
    needs_groups = True
    takes_steps = False

    inverse_strength: PositiveFloat = 0.01
    """Of the L2 penalty. It is strong by default, since there are usually few examples."""
    first_stage_budget: NonNegativeFloat = 0.0
    """Of an ERM run before the fit. A network that starts from random weights needs one."""

    def resolve(self, data: DataCard) -> Self:
        sizes = (data.group_sizes[split].values() for split in ("train", "val"))
        counts = zip(data.group_attributes, *sizes, strict=True)
        if len({attribute for attribute, *known in counts if any(known)}) < 2:
            raise InputError(
                "predicted needs known examples of two attributes in train or val. Label some, or "
                "use `groups: xrm`."
            )
        return self

    def attributes(self, data: DataCard) -> Sequence[str]:
        return data.training_attributes

    def stages(self) -> Mapping[str, EarlierRun]:
        if not self.first_stage_budget:
            return {}
        return {"erm": EarlierRun(ERM(), self.first_stage_budget, continued=True)}

    def assign(self, trainer: Trainer, validation: Examples) -> tuple[Tensor, Tensor]:
        both, size = (trainer.train, validation), len(trainer.train)
        features = torch.cat([trainer.infer(own).features for own in both])
        labels = torch.cat([own.labels for own in both])
        attributes = torch.cat([own.attributes for own in both])
        moments = Moments.of(features[:size])
        filled = fill_attributes(features, labels, attributes, moments, self.inverse_strength)
        return filled[:size], filled[size:]
