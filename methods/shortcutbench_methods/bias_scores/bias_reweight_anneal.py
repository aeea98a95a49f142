from typing import Literal

from pydantic import Field
from torch import Tensor

from shortcutbench import Batch, Trainer
from shortcutbench_methods.bias_scores.auxiliary import OnBiasScores, bias_probabilities, of_labels
from shortcutbench_methods.bias_scores.bias_reweight import weighted_loss

Form = Literal["weight", "probabilities"]


def annealed_weights(biases: Tensor, labels: Tensor, power: float, form: Form) -> Tensor:
    if form == "weight":
        return (1 - of_labels(biases, labels)) ** power
    return 1 - of_labels((power * biases.log()).softmax(1), labels)


class BiasReweightAnneal(OnBiasScores):
    """Reweighting that relaxes: the weights are (1 - p) ** a, and a falls linearly from 1.

    Needs no groups. That form is the one in the authors' code. Their article raises the auxiliary
    model's probabilities to the power a and normalises them: the form `probabilities`.
    """

    name = "bias_reweight_anneal"
    citation = "Utama, Moosavi and Gurevych, EMNLP 2020"
    search_space = {"final_power": {"uniform": [0.2, 1.0]}}

    final_power: float = Field(default=0.8, ge=0, le=1)
    form: Form = "weight"

    _biases: Tensor

    def setup(self, trainer: Trainer) -> None:
        self._biases = bias_probabilities(trainer)

    def loss(self, trainer: Trainer, batch: Batch) -> Tensor:
        power = 1 - (1 - self.final_power) * trainer.spent()
        weights = annealed_weights(self._biases[batch.indices], batch.labels, power, self.form)
        return weighted_loss(trainer.forward(batch).logits, batch.labels, weights)
