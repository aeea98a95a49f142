from collections.abc import Mapping

from torch import Tensor
from torch.nn.functional import cross_entropy

from shortcutbench import Batch, EarlierRun, Trainer
from shortcutbench_methods.bias_scores.auxiliary import OnBiasScores, bias_scores
from shortcutbench_methods.reweighting.erm import ERM


def scaled_targets(teacher_logits: Tensor, scores: Tensor) -> Tensor:
    """The teacher's probabilities to the power 1 - p, normalised."""
    return ((1 - scores[:, None]) * teacher_logits).softmax(1)


class ConfidenceRegularization(OnBiasScores):
    """Distil an ERM teacher, whose answers are flattened the more biased an example is.

    The teacher has the trial's own model and recipe. Needs no groups. It is not among the
    curriculum paper's baselines.
    """

    name = "confidence_regularization"
    citation = "Utama, Moosavi and Gurevych, ACL 2020"

    _targets: Tensor

    def stages(self) -> Mapping[str, EarlierRun]:
        return {**super().stages(), "teacher": EarlierRun(ERM())}

    def setup(self, trainer: Trainer) -> None:
        self._targets = scaled_targets(trainer.stage_logits["teacher"], bias_scores(trainer))

    def loss(self, trainer: Trainer, batch: Batch) -> Tensor:
        return cross_entropy(trainer.forward(batch).logits, self._targets[batch.indices])
