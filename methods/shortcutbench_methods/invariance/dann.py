from typing import Self

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from shortcutbench import Batch, DataCard, Method, Trainer
from shortcutbench_methods.invariance.environments import (
    Environments,
    environment_codes,
    with_environments,
)

ADAM_BETAS = (0.5, 0.9)
"""DomainBed's. A short memory suits a target that keeps moving."""


class DANN(Method):
    """Domain-adversarial training: learn features from which no adversary tells the environment.

    The adversary is an MLP with two hidden layers and its own Adam, and minimises its cross-entropy
    on the environments. The model minimises its own cross-entropy minus adversarial_weight times
    the adversary's.

    Needs training groups. Deviations: the paper has a source and an unlabelled target, and raises
    the weight gradually; this is DomainBed's form for several labelled environments. They share one
    batch from the trial's sampler. Both players move in every step, as in the paper, where
    DomainBed gives them alternate steps and so halves the model's budget. Its adversary is twice as
    wide, and its optional gradient penalty is left out.
    """

    name = "dann"
    citation = "Ganin et al., JMLR 2016, arXiv 1505.07818"
    needs_groups = True
    needs_trained_features = True
    search_space = {
        "adversarial_weight": {"loguniform": [0.01, 10]},
        "adversary_lr": {"loguniform": [1e-4, 3e-3]},
    }

    adversarial_weight: NonNegativeFloat = 1.0
    adversary_lr: PositiveFloat = 1e-3
    adversary_width: PositiveInt = 128
    environments: Environments = "attributes"

    _adversary: nn.Module
    _optimizer: torch.optim.Optimizer

    def unused(self) -> set[str]:
        return set() if self.adversarial_weight else {"adversary_lr", "adversary_width"}

    def resolve(self, data: DataCard) -> Self:
        return with_environments(self, self.environments, data)

    def setup(self, trainer: Trainer) -> None:
        width = self.adversary_width
        count = int(environment_codes(trainer.train, self.environments).max()) + 1
        self._adversary = nn.Sequential(
            nn.Linear(trainer.model.width, width),
            nn.ReLU(),
            nn.Linear(width, width),
            nn.ReLU(),
            nn.Linear(width, count),
        ).to(trainer.device)
        parameters = self._adversary.parameters()
        self._optimizer = torch.optim.Adam(parameters, self.adversary_lr, ADAM_BETAS, fused=True)

    def loss(self, trainer: Trainer, batch: Batch) -> Tensor:
        output = trainer.forward(batch)
        guesses = self._adversary(reverse_gradient(output.features, self.adversarial_weight))
        adversary_loss = cross_entropy(guesses, environment_codes(batch, self.environments))
        return cross_entropy(output.logits, batch.labels) + adversary_loss

    def step(self, trainer: Trainer, batch: Batch) -> None:
        trainer.minimize(self.loss(trainer, batch))
        self._optimizer.step()
        self._optimizer.zero_grad()


def reverse_gradient(values: Tensor, weight: float) -> Tensor:
    """The same values, through which gradients flow back multiplied by -weight."""
    return values.detach() - weight * (values - values.detach())
