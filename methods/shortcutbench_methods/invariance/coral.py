from collections.abc import Sequence
from typing import Self

import torch
from pydantic import NonNegativeFloat
from torch import Tensor
from torch.nn.functional import cross_entropy

from shortcutbench import Batch, DataCard, Method, Trainer
from shortcutbench_methods.invariance.environments import (
    Environments,
    environment_codes,
    pair_distance,
    usable_environments,
    with_environments,
)


class CORAL(Method):
    """Correlation alignment: give the features the same mean and covariance in each environment.

    The loss is the cross-entropy plus penalty_weight times the average, over pairs of
    environments, of MSE(their feature means) + MSE(their feature covariance matrices).

    Needs training groups. Deviations: the paper aligns covariances alone, between a source and an
    unlabelled target; this is DomainBed's form for several labelled environments. They share one
    batch from the trial's sampler, and the penalty skips those with a single example in it.
    """

    name = "coral"
    citation = "Sun and Saenko, ECCV workshops 2016, arXiv 1607.01719"
    needs_groups = True
    needs_trained_features = True
    search_space = {"penalty_weight": {"loguniform": [0.1, 10]}}

    penalty_weight: NonNegativeFloat = 1.0
    environments: Environments = "attributes"

    def resolve(self, data: DataCard) -> Self:
        return with_environments(self, self.environments, data)

    def loss(self, trainer: Trainer, batch: Batch) -> Tensor:
        output = trainer.forward(batch)
        environments = usable_environments(trainer, environment_codes(batch, self.environments))
        penalty = moment_distance(output.features, environments)
        return cross_entropy(output.logits, batch.labels) + self.penalty_weight * penalty


def moment_distance(features: Tensor, environments: Sequence[Tensor]) -> Tensor:
    """The penalty, for features of shape (examples, width) and a mask for each environment."""
    if len(environments) < 2:
        return features.new_zeros(())
    members = torch.stack([*environments]).to(features)
    sizes, width = members.sum(1, keepdim=True), features.shape[1]
    means = members / sizes @ features
    centred = features - members.T @ means
    weights = members / (sizes - 1)
    # The mean squared distance over pairs is twice the variance.
    if len(features) < width:  # Then products of examples are fewer than products of features.
        spread = pair_distance(weights, (centred @ centred.T).square()) / width**2
    else:
        spread = 2 * ((weights[:, None] * centred.T) @ centred).var(0).mean()
    return 2 * means.var(0).mean() + spread
