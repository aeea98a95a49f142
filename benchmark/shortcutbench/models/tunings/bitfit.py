"""BitFit, which peft lacks."""

from torch import nn

from shortcutbench.errors import InputError
from shortcutbench.models.backbones.base import Backbone
from shortcutbench.models.tunings.base import Tuning


class BitFit(Tuning):
    """Train every bias vector, those of the normalisation layers included."""

    name = "bitfit"
    citation = "Ben Zaken, Goldberg and Ravfogel, ACL 2022, arXiv 2106.10199"
    usual_rates = (1e-2, 1e-3)

    def build(self, backbone: Backbone, checkpoint_activations: bool) -> nn.Module:
        biases = [p for name, p in backbone.named_parameters() if name.endswith("bias")]
        if not biases:
            raise InputError(
                f"{self.name} trains biases, and {type(backbone.network).__name__} has none. "
                "Choose another tuning, such as lora or adapter."
            )
        for bias in biases:
            bias.requires_grad_(True)
        backbone.train_within(checkpoint_activations)
        return backbone
