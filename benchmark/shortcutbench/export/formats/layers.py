"""What the formats require of our network, and its weights in the form that they store."""

from typing import Any

from torch import Tensor, nn

from shortcutbench.export.formats.base import TrainedModel, UnsupportedModelError
from shortcutbench.models.backbones.text import TextBackbone
from shortcutbench.models.classifier import count_parameters

LIBRARIES = ("torch", "timm", "transformers", "peft")


def check_library(model: TrainedModel, library: str) -> None:
    if model.backbone is None or _library_of(model.backbone.network) != library:
        raise UnsupportedModelError(f"its backbone {model.source.name} is not from {library}")


def check_padding(model: TrainedModel) -> None:
    if isinstance(model.backbone, TextBackbone) and model.backbone.reading.unpadded:
        raise UnsupportedModelError(
            "padding changes its backbone's output, so texts of each length must be run apart"
        )


def check_linear_head(model: TrainedModel, has_kept_layers: bool = False) -> None:
    """If it `has_kept_layers`, the neck is part of the checkpoint's own head."""
    network = model.network
    if not isinstance(network.front, nn.Identity):
        raise UnsupportedModelError("it has layers of its own before the backbone")
    if not (isinstance(network.neck, nn.Identity) or has_kept_layers):
        raise UnsupportedModelError("it has layers of its own after the backbone")
    if not isinstance(network.head, nn.Linear):
        raise UnsupportedModelError("its head is not a linear layer")


def check_mergeable(model: TrainedModel) -> None:
    """The tuning must only have changed the backbone's weights, directly or through LoRA."""
    network = model.backbone.network
    inside_lora = {part for layer in lora_layers(network).values() for part in layer.modules()}
    has_foreign_layers = any(
        _library_of(layer) not in LIBRARIES and count_parameters(layer)
        for layer in set(network.modules()) - inside_lora
    )
    if has_foreign_layers or count_parameters(model.network.encoder) > count_parameters(network):
        raise UnsupportedModelError(
            f"the tuning {model.bundle.tuning['name']} adds layers or tokens to the backbone"
        )


def merge_lora(network: nn.Module) -> None:
    for name, layer in lora_layers(network).items():
        layer.merge()
        network.set_submodule(name, layer.get_base_layer())


def head_weights(model: TrainedModel) -> tuple[Tensor, Tensor]:
    """The bias includes the threshold."""
    head = model.network.head
    assert isinstance(head, nn.Linear)
    return head.weight, model.offsets if head.bias is None else head.bias + model.offsets


def normalization(model: TrainedModel) -> dict[str, list[float]]:
    """As the shortest decimals that give the backbone's float32 values."""
    statistics = {"mean": model.backbone.mean, "std": model.backbone.std}
    return {
        name: [float(str(value)) for value in values.flatten().expand(3).numpy()]
        for name, values in statistics.items()
    }


def lora_layers(network: nn.Module) -> dict[str, Any]:
    return {name: layer for name, layer in network.named_modules() if hasattr(layer, "lora_A")}


def _library_of(layer: nn.Module) -> str:
    return type(layer).__module__.partition(".")[0]
