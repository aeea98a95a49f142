"""Put our backbone and head into the classifier class that transformers has for their family."""

from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from shortcutbench.export.formats import layers
from shortcutbench.export.formats.base import TrainedModel, UnsupportedModelError
from shortcutbench.inputs.tokens import text_ending
from shortcutbench.models.backbones.from_transformers.kernels import no_kernel_downloads
from shortcutbench.models.backbones.text import probe_tokens

SMALL = 2**-11
"""Scaled by this, a logit of 20 passes through tanh with an error below 0.001."""


def check_classifier(model: TrainedModel) -> None:
    layers.check_library(model, "transformers")
    layers.check_padding(model)
    if getattr(model.backbone, "has_own_pooling", False):
        raise UnsupportedModelError(
            "its backbone is pooled by the modules of sentence-transformers, which transformers' "
            "classifiers lack"
        )
    with torch.device("meta"):
        classifier = _new_classifier(model)
    kept, head = _split_head(model, classifier)
    layers.check_linear_head(model, has_kept_layers=bool(kept))
    name, (weight, bias) = type(classifier).__name__, layers.head_weights(model)
    if not (len(head) in (1, 2) and all(isinstance(layer, nn.Linear) for layer in head)):
        raise UnsupportedModelError(f"the head of {name} cannot act as one linear layer")
    if head[0].bias is None and bias.any():
        raise UnsupportedModelError(
            f"its head has a bias or a threshold, and that of {name} has no bias"
        )
    if head[1:] and head[0].out_features < 2 * len(weight):
        raise UnsupportedModelError(f"the head of {name} is too narrow for so many classes")
    if model.bundle.data.modality == "texts" and text_ending(model.source):
        raise UnsupportedModelError("it reads a line end after each text, which no tokenizer adds")
    if getattr(model.backbone, "bgr", False):
        raise UnsupportedModelError("its backbone reads the colours in reverse order")


def classifier_with_head(model: TrainedModel) -> Any:
    """It has our head and class names. The caller gives `base_model` its weights."""
    classifier = _new_classifier(model).eval()
    (kept, head), (weight, bias) = _split_head(model, classifier), layers.head_weights(model)
    for name, layer in kept.items():
        classifier.get_submodule(name).load_state_dict(layer.state_dict())
    if head[1:]:
        _pass_through_activation(classifier, head[0], head[1], weight, bias)
    else:
        _assign(head[0], weight, bias)
    return classifier


def head_layers(model: TrainedModel, classifier: Any) -> dict[str, Any]:
    """The classifier's layers with weights that our backbone lacks."""
    own = {name for name, _ in model.backbone.network.named_modules()}
    shared = {layer for name, layer in classifier.base_model.named_modules() if name in own}
    return {
        name: layer
        for name, layer in classifier.named_modules()
        if layer not in shared and list(layer.parameters(recurse=False))
    }


def _split_head(model: TrainedModel, classifier: Any) -> tuple[dict[str, nn.Module], list[Any]]:
    """Our copies of a kept head's hidden layers, and the classifier's layers that remain."""
    own = {name.replace("/", "."): layer for name, layer in model.network.neck.named_children()}
    head = head_layers(model, classifier)
    kept = {name: own[name] for name in head if name in own}
    return kept, [layer for name, layer in head.items() if name not in kept]


@no_kernel_downloads()
def _new_classifier(model: TrainedModel) -> Any:
    import transformers

    config = deepcopy(model.backbone.network.config)
    config.id2label = dict(enumerate(model.bundle.data.classes))
    config.label2id = {name: code for code, name in config.id2label.items()}
    config.problem_type = "single_label_classification"
    kind = (
        transformers.AutoModelForSequenceClassification
        if model.bundle.data.modality == "texts"
        else transformers.AutoModelForImageClassification
    )
    try:
        return kind.from_config(config, dtype=torch.float32, trust_remote_code=False)
    except ValueError as error:
        raise UnsupportedModelError(
            f"transformers has no classifier that reads {type(model.backbone.network).__name__}"
        ) from error


def _pass_through_activation(
    classifier: Any, first: nn.Linear, last: nn.Linear, weight: Tensor, bias: Tensor
) -> None:
    """Make two layers with an activation f between them act as one.

    The first gives z and -z, and the last takes f(z) - f(-z). For ReLU and GELU that is z. For tanh
    it is a multiple of z while z is small, so z is scaled down and then up again.
    """
    ones, identity = torch.ones_like(bias), torch.eye(len(bias))
    difference = torch.cat([identity, -identity], dim=1)
    _assign(last, difference, 0 * bias)

    def gain(scale: float) -> float:
        _assign(first, torch.zeros(1, 1), scale * torch.cat([ones, -ones]))
        ids = probe_tokens(classifier)[:1, :, 0]
        return float(classifier(input_ids=ids).logits[0, 0]) / scale

    scale = 1 if abs(gain(1) - gain(SMALL)) < 1e-3 else SMALL
    _assign(last, difference / (scale * gain(scale)), 0 * bias)
    _assign(first, scale * torch.cat([weight, -weight]), scale * torch.cat([bias, -bias]))


def _assign(layer: nn.Linear, weight: Tensor, bias: Tensor) -> None:
    """The rest becomes zero. DINOv2's head, for one, reads the mean patch after our features."""
    layer.weight.zero_()[: weight.shape[0], : weight.shape[1]] = weight
    if layer.bias is not None:
        layer.bias.zero_()[: len(bias)] = bias
