from typing import Literal

from torch import Tensor
from torch.nn.functional import cross_entropy

from shortcutbench import Batch, Method, Trainer


class Upweight(Method):
    """Weigh each example's loss by the inverse of its group's size.

    With N examples in K groups, a member of a group of n_g weighs N / (K * n_g), so the loss over
    the whole split is the mean of the group losses. Batches are sampled naturally: `balanced` has
    the same expected gradient, with less noise.

    Needs training groups. Our choice of scale: by default the weights average 1 over the examples,
    so that a learning rate means what it does for ERM.
    """

    name = "upweight"
    citation = "Shimodaira, 2000; Sagawa, Raghunathan, Koh and Liang, ICML 2020, arXiv 2005.04345"
    needs_groups = True

    normalize_over: Literal["examples", "groups"] = "examples"
    """What the weights average 1 over. `groups` is SubpopBench's, and makes the loss smaller."""

    _weights: Tensor

    def setup(self, trainer: Trainer) -> None:
        self._weights = inverse_size_weights(trainer.train.groups.bincount())
        if self.normalize_over == "groups":
            self._weights /= self._weights.mean()

    def loss(self, trainer: Trainer, batch: Batch) -> Tensor:
        losses = cross_entropy(trainer.forward(batch).logits, batch.labels, reduction="none")
        weights = self._weights[batch.groups]
        trainer.log_weights(
            weights.new_zeros(len(self._weights)).index_add(0, batch.groups, weights)
        )
        return (weights * losses).mean()


def inverse_size_weights(sizes: Tensor) -> Tensor:
    """The weight of one member of each group."""
    return sizes.sum() / (len(sizes) * sizes)
