import torch
from torch import nn

from shortcutbench import Classifier, DataCard, Method, Trainer


class Constant(Method):
    """Answer the commonest training class, whatever the input.

    A row that only equals this one has learnt nothing. Its probabilities are the classes' shares of
    the training split, in which an absent class counts as half an example. The first class wins a
    tie.
    """

    name = "constant"
    takes_steps = False
    uses_sampler = False

    def adapt(self, model: Classifier, data: DataCard) -> None:
        model.head = nn.Linear(model.width, len(data.classes)).requires_grad_(False)

    def setup(self, trainer: Trainer) -> None:
        head = trainer.model.head
        assert isinstance(head, nn.Linear)
        counts = trainer.train.labels.bincount(minlength=head.out_features).clamp(min=0.5)
        biases = (counts / counts.sum()).log()
        head.load_state_dict({"weight": torch.zeros_like(head.weight), "bias": biases})
