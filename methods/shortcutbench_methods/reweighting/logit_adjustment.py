from typing import Literal, Self, cast

import torch
from pydantic import NonNegativeFloat
from torch import Tensor
from torch.nn.functional import cross_entropy

from shortcutbench import Batch, Classifier, DataCard, Method, Trainer

ETAS = {"choice": [0.8, 1.0, 1.25]}
"""Only 1 removes the prior exactly, and a few draws from a range would miss it."""


class LogitAdjustment(Method):
    """Add the log of each class's prior to the logits in training, so the model need not learn it.

    The loss is the cross-entropy of logits + eta * log prior, and predictions use the logits alone.
    With `by: class`, the prior is the class's training share. With `by: group`, it is its share
    among the examples with the same attribute, after adding 1 to every count.

    Only `by: group` needs training groups.
    """

    name = "logit_adjustment"
    citation = "Menon et al., ICLR 2021; Ren et al., NeurIPS 2020"
    search_space = {"eta": ETAS}

    by: Literal["class", "group"] = "class"
    eta: NonNegativeFloat = 1.0

    _classes: int
    _shares: Tensor

    def resolve(self, data: DataCard) -> Self:
        return cast(Self, ByGroup(**dict(self))) if self.by == "group" else self

    def adapt(self, model: Classifier, data: DataCard) -> None:
        self._classes = len(data.classes)

    def setup(self, trainer: Trainer) -> None:
        self._shares = class_priors(trainer.train.labels, self._classes)

    def priors(self, batch: Batch) -> Tensor:
        return self._shares

    def loss(self, trainer: Trainer, batch: Batch) -> Tensor:
        logits = trainer.forward(batch).logits
        return adjusted_loss(logits, batch.labels, self.priors(batch), self.eta)


class ByGroup(LogitAdjustment):
    """A class of its own, since a method declares whether it reads groups."""

    needs_groups = True

    def setup(self, trainer: Trainer) -> None:
        train = trainer.train
        self._shares = attribute_priors(train.labels, train.attributes, self._classes)

    def priors(self, batch: Batch) -> Tensor:
        return self._shares[batch.attributes]


def class_priors(labels: Tensor, classes: int) -> Tensor:
    counts = labels.bincount(minlength=classes).clamp(min=1)
    return counts / counts.sum()


def attribute_priors(labels: Tensor, attributes: Tensor, classes: int) -> Tensor:
    """Of shape (attributes, classes)."""
    counts = torch.ones(int(attributes.max()) + 1, classes, device=labels.device)
    counts.index_put_((attributes, labels), counts.new_ones(()), accumulate=True)
    return counts / counts.sum(1, keepdim=True)


def adjusted_loss(logits: Tensor, labels: Tensor, priors: Tensor, eta: float) -> Tensor:
    return cross_entropy(logits + eta * priors.log(), labels)
