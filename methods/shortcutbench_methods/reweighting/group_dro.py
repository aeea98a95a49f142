from typing import Literal

import torch
from pydantic import NonNegativeFloat
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from shortcutbench import Batch, Method, Sampler, Trainer, group_means

Form = Literal["exponentiated", "argmax"]


class GroupDRO(Method):
    """Minimise the loss of the worst group.

    The `exponentiated` form is the paper's Algorithm 1, on batches: it multiplies each group's
    weight by exp(eta * (L_g + adjustment / sqrt(n_g))), normalises, and minimises the weighted
    sum of the group losses L_g. An absent group has L_g = 0. The `argmax` form, which is how the
    CPT paper describes GroupDRO, steps on the worst present group alone (the first, on ties).

    Needs training groups. Deviation: the authors draw groups evenly at random; the default here
    puts each in every batch, so that GroupDRO and CPT train on the same batches.
    """

    name = "group_dro"
    citation = "Sagawa, Koh, Hashimoto and Liang, ICLR 2020, arXiv 1911.08731"
    needs_groups = True
    sampler = Sampler(name="every_group")
    search_space = {"eta": {"loguniform": [1e-3, 1e-1]}}

    form: Form = "exponentiated"
    eta: NonNegativeFloat = 0.01
    adjustment: NonNegativeFloat = 0.0

    _log_weights: Tensor
    _bonus: Tensor

    def unused(self) -> set[str]:
        return {"eta", "adjustment"} if self.form == "argmax" else set()

    def setup(self, trainer: Trainer) -> None:
        self._bonus = size_bonus(trainer.train.groups.bincount(), self.adjustment)
        self._log_weights = torch.zeros_like(self._bonus)

    def loss(self, trainer: Trainer, batch: Batch) -> Tensor:
        example_losses = cross_entropy(
            trainer.forward(batch).logits, batch.labels, reduction="none"
        )
        losses = group_means(example_losses, batch.groups, len(self._bonus))
        weights, self._log_weights = reweigh(
            self._log_weights, losses, self._bonus, self.form, self.eta
        )
        trainer.log_weights(weights)
        return (weights * losses).sum()


def size_bonus(sizes: Tensor, adjustment: float) -> Tensor:
    """What a group's loss gains for being small, and so easy to overfit."""
    return adjustment / sizes.sqrt()


def reweigh(
    log_weights: Tensor, losses: Tensor, bonus: Tensor, form: Form, eta: float
) -> tuple[Tensor, Tensor]:
    """This step's weights on the group losses, and the log-weights to keep for the next."""
    if form == "argmax":
        return one_hot(losses.argmax(), len(losses)), log_weights
    log_weights = ascend(log_weights, losses + bonus, eta)
    return log_weights.exp(), log_weights


def ascend(log_weights: Tensor, losses: Tensor, eta: float) -> Tensor:
    """One exponentiated-gradient step towards the groups with high losses."""
    return (log_weights + eta * losses.detach()).log_softmax(0)
