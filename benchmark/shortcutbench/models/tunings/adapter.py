"""Bottleneck adapters, which peft lacks."""

from typing import Literal

from pydantic import PositiveInt
from torch import Tensor, nn

from shortcutbench.models.backbones.base import Backbone
from shortcutbench.models.backbones.text import TextBackbone
from shortcutbench.models.tunings.base import Tuning
from shortcutbench.models.tunings.targets import Targets, named_layers, output_width, usual_layers

FEED_FORWARD_OUTPUTS = (
    (r"\d+\.output\.dense", r"mlp\.(down_proj|fc2|c_proj)", r"ffn\.lin2"),
    (r"mlp\.(Wo|dense_4h_to_h|fc_out)", r"ffn\.down_proj", r"ff\.layer_2", "ffn_output", "fc2"),
)
ATTENTION_OUTPUTS = (
    (r"attention\.output\.dense", "o_proj", r"attn\.proj", "out_lin"),
    (r"(self_)?(attn|attention)\.(c_proj|Wo|dense|out_proj)",),
)


class Adapter(Tuning):
    """Pass each feed-forward block's output h through h + up(relu(down(h)))."""

    name = "adapter"
    citation = "Houlsby et al., ICML 2019, arXiv 1902.00751"

    bottleneck: PositiveInt = 48
    per_layer: Literal[1, 2] | None = None
    """The second adapts attention's output. By default decoders have two, and others one: those
    give the parameter counts of the curriculum paper."""
    targets: Targets | None = None
    """The ends of the names of the linear layers to adapt, in place of those of `per_layer`."""

    def unused(self) -> set[str]:
        return {"per_layer"} if self.targets else set()

    def build(self, backbone: Backbone, checkpoint_activations: bool) -> nn.Module:
        network = backbone.network
        for name in self._layers(backbone):
            # torch's own attention, which SigLIP pools with, reads the weights of its layers.
            owner = network.get_submodule(name.rpartition(".")[0])
            if not isinstance(owner, nn.MultiheadAttention):
                network.set_submodule(name, Adapted(network.get_submodule(name), self.bottleneck))
        backbone.train_within(checkpoint_activations)
        return backbone

    def _layers(self, backbone: Backbone) -> list[str]:
        if self.targets:
            return named_layers(backbone, self.targets)
        is_decoder = isinstance(backbone, TextBackbone) and backbone.is_decoder
        per_layer = self.per_layer or (2 if is_decoder else 1)
        return [
            name
            for choices in (FEED_FORWARD_OUTPUTS, ATTENTION_OUTPUTS)[:per_layer]
            for name in usual_layers(backbone, f"place for {per_layer} per layer", choices)
        ]


class Adapted(nn.Module):
    """It starts as the layer that it wraps."""

    def __init__(self, layer: nn.Module, bottleneck: int) -> None:
        super().__init__()
        self.layer = layer
        width = output_width(layer)
        assert width is not None
        self.down = nn.Linear(width, bottleneck)
        self.up = nn.Linear(bottleneck, width)
        nn.init.zeros_(self.up.weight)
        nn.init.zeros_(self.up.bias)

    def forward(self, inputs: Tensor) -> Tensor:
        outputs = self.layer(inputs)
        return outputs + self.up(self.down(outputs).relu())
