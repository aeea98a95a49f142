from torch import Tensor
from torch.nn.functional import cross_entropy

from shortcutbench import Batch, Trainer
from shortcutbench_methods.bias_scores.auxiliary import OnBiasScores, bias_probabilities


def product_loss(logits: Tensor, labels: Tensor, biases: Tensor, ce_weight: float = 0) -> Tensor:
    """The cross-entropy of the two models' normalised product, plus some of the main model's."""
    product = cross_entropy(logits + biases.detach().log(), labels)
    return product + ce_weight * cross_entropy(logits, labels)


class PoE(OnBiasScores):
    """Product of experts: train the model's product with the frozen auxiliary one.

    The model then need not learn what the auxiliary one knows, and predicts on its own.
    Needs no groups.
    """

    name = "poe"
    citation = "Clark, Yatskar and Zettlemoyer, EMNLP 2019; Karimi Mahabadi et al., ACL 2020"

    _biases: Tensor

    def setup(self, trainer: Trainer) -> None:
        self._biases = bias_probabilities(trainer)

    def loss(self, trainer: Trainer, batch: Batch) -> Tensor:
        logits = trainer.forward(batch).logits
        return product_loss(logits, batch.labels, self._biases[batch.indices])
