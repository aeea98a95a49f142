from collections.abc import Sequence
from typing import Self, cast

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

KERNEL_SCALES = (1e-3, 1e-2, 0.1, 1, 10, 100, 1e3)
LEAST_EXPONENT = -40
"""Below it the kernel adds nothing, and a CPU is slow with such small numbers."""


class MMD(Method):
    """Maximum mean discrepancy: give the features the same distribution in each environment.

    The loss is the cross-entropy plus penalty_weight times the average, over pairs of environments
    A and B, of mean k(A, A) + mean k(B, B) - 2 mean k(A, B). The kernel k is the sum of
    exp(-c * squared distance) for c = 0.001, 0.01, ..., 1,000.

    Needs training groups. Deviations: this is DomainBed's and SubpopBench's form, without the
    paper's autoencoder. The environments share one batch from the trial's sampler, and the penalty
    skips those with a single example in it.
    """

    name = "mmd"
    citation = "Li, Pan, Wang and Kot, CVPR 2018"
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
        penalty = mean_discrepancy(output.features, environments)
        return cross_entropy(output.logits, batch.labels) + self.penalty_weight * penalty


def mean_discrepancy(features: Tensor, environments: Sequence[Tensor]) -> Tensor:
    """The penalty, for features of shape (examples, width) and a mask for each environment."""
    if len(environments) < 2:
        return features.new_zeros(())
    # In float64, since the narrow kernels magnify the rounding of a matrix product.
    products = features.double() @ features.double().T
    lengths = products.diagonal()
    squares = (lengths[:, None] + lengths - 2 * products).to(features)
    kernel = sum((-scale * squares).clamp(min=LEAST_EXPONENT).exp() for scale in KERNEL_SCALES)
    members = torch.stack([*environments]).to(features)
    return pair_distance(members / members.sum(1, keepdim=True), cast(Tensor, kernel))
