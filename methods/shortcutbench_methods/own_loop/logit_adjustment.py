from numpy.typing import ArrayLike
from torch import Tensor

from shortcutbench_methods.own_loop.criterion import Criterion, at_least_float32, batch_codes, codes
from shortcutbench_methods.reweighting.logit_adjustment import (
    adjusted_loss,
    attribute_priors,
    class_priors,
)


class LogitAdjustedLoss(Criterion):
    """The loss of the method `logit_adjustment`, given the labels of all training examples.

    With their `attributes` it is `by: group`, and each call needs the batch's attributes too.
    """

    def __init__(
        self,
        labels: ArrayLike | Tensor,
        attributes: ArrayLike | Tensor | None = None,
        *,
        eta: float = 1.0,
    ) -> None:
        super().__init__()
        if not eta >= 0:
            raise ValueError(f"eta must be 0 or more, not {eta}")
        self.eta, self.column = eta, None if attributes is None else "attribute"
        self._labels = codes(labels, "labels")
        self._attributes = None
        if attributes is not None:
            self._attributes = batch_codes(attributes, "attributes", self._labels, None)
        self._priors: Tensor | None = None

    def forward(
        self, logits: Tensor, labels: Tensor, attributes: ArrayLike | Tensor | None = None
    ) -> Tensor:
        if (attributes is None) != (self._attributes is None):
            raise ValueError("give attributes both when making the loss and at each call, or never")
        if self._priors is None:  # Only the logits tell of a class without training examples.
            self._priors = self._count(classes=logits.shape[1])
        priors = self._priors = self._priors.to(logits.device)
        if attributes is not None:
            priors = priors[batch_codes(attributes, "attributes", labels, len(priors))]
        return adjusted_loss(at_least_float32(logits), labels, priors, self.eta)

    def _count(self, classes: int) -> Tensor:
        labels = codes(self._labels, "labels", classes)
        if self._attributes is None:
            return class_priors(labels, classes)
        return attribute_priors(labels, self._attributes, classes)
