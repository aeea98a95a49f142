import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from shortcutbench import Batch, Trainer
from shortcutbench_methods.bias_scores.auxiliary import OnBiasScores, bias_scores


def weighted_loss(logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    """The weighted mean of the cross-entropies, and 0 if no example has weight."""
    total = weights.sum().clamp(min=torch.finfo(weights.dtype).tiny)
    return (weights / total) @ cross_entropy(logits, labels, reduction="none")


class BiasReweight(OnBiasScores):
    """Weigh each example by 1 - p, so that those a weak model gets right count for little.

    Needs no groups. The weights are normalised in each batch, as in Clark et al.
    """

    name = "bias_reweight"
    citation = "Schuster et al., EMNLP 2019; Clark, Yatskar and Zettlemoyer, EMNLP 2019"

    _weights: Tensor

    def setup(self, trainer: Trainer) -> None:
        self._weights = 1 - bias_scores(trainer)

    def loss(self, trainer: Trainer, batch: Batch) -> Tensor:
        logits = trainer.forward(batch).logits
        return weighted_loss(logits, batch.labels, self._weights[batch.indices])
