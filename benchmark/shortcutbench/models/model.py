"""A model is a backbone, the size of its input and a tuning."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from shortcutbench.data.images import Framing
from shortcutbench.data.inputs import Modality
from shortcutbench.data.splits import DataCard
from shortcutbench.errors import SettingError, error_prefix, summarize
from shortcutbench.models.backbones.base import Backbone
from shortcutbench.models.backbones.pretrained import PretrainedSource
from shortcutbench.models.backbones.source import BackboneSource
from shortcutbench.models.backbones.text import TextBackbone, probe_tokens
from shortcutbench.models.checkpoints.head import load_head
from shortcutbench.models.classifier import Classifier, autocast, count_parameters
from shortcutbench.models.clip.parts import Clip
from shortcutbench.models.tunings.base import Full, Tuning
from shortcutbench.models.tunings.default_recipe import DefaultRecipe
from shortcutbench.models.tunings.virtual_tokens import WithVirtualTokens

SIZE_KEYS: dict[Modality, str] = {"images": "image_size", "texts": "max_length"}


class CachedFeatures(NamedTuple):
    width: int
    backbone_parameters: int


@dataclass(frozen=True)
class Model:
    backbone: BackboneSource
    modality: Modality
    size: int
    """An image's side in pixels, the most tokens that a text keeps, or a vector's width."""
    tuning: Tuning
    head: tuple[int, ...] | None = None
    """To keep the checkpoint's own head: its output for each class."""
    framing: Framing | None = None
    """The checkpoint's own, which goes with that head."""

    @property
    def sizing(self) -> dict[str, int]:
        """The setting that gives `size`. A vector's width is the data's, and needs none."""
        return {SIZE_KEYS[self.modality]: self.size} if self.modality in SIZE_KEYS else {}

    @property
    def input_shape(self) -> tuple[int, ...]:
        return (3, self.size, self.size) if self.modality == "images" else (self.size,)

    def values(self) -> dict[str, Any]:
        backbone, tuning = self.backbone.values(), self.tuning.values()
        optional = {"head": "pretrained"} if self.head else {}
        optional |= {"weights": "bf16"} if self.backbone.has_bf16_weights else {}
        return {"backbone": backbone, **self.sizing, "tuning": tuning, **optional}

    def identity(self) -> dict[str, Any]:
        backbone, tuning = self.backbone.identity(), self.tuning.identity()
        head = {"head": [*self.head]} if self.head else {}
        return {"backbone": backbone, **self.sizing, "tuning": tuning, **head}

    def default_recipe(self, data: DataCard) -> DefaultRecipe:
        return self.tuning.default_recipe(data, self.backbone.checkpoint_bytes)

    def assemble(
        self,
        data: DataCard,
        seed: int,
        precision: str,
        *,
        adapt: Callable[[Classifier, DataCard], None] | None = None,
        checkpoint_activations: bool = False,
        cached: CachedFeatures | None = None,
        start: dict[str, Tensor] | None = None,
        trains: bool = True,
    ) -> Classifier:
        """The backbone, then what the tuning adds, then what a method's `adapt` adds.

        On `cached` features the encoder is empty. `start` holds an earlier run's weights. A model
        that `trains` no more is not refused for a tuning that has no effect.
        """
        with error_prefix("model"):
            if cached:
                torch.default_generator.manual_seed(seed)
                encoder, width, parameters = nn.Identity(), *cached
            else:
                with autocast("bf16" if self.backbone.has_bf16_weights else "fp32", "cpu"):
                    encoder, width, parameters = self._encoder(seed, checkpoint_activations, trains)
            model = Classifier(encoder, width, len(data.classes), parameters, precision)
            if self.backbone.open_clip:
                model.clip = Clip(self.backbone.open_clip, self.size)
            with self._keeping_head(model), error_prefix("tuning"):
                self.tuning.adapt(model, data)
        model.seal()
        if start is not None:
            model.load_trained_state(start)
        if adapt:
            with error_prefix("method"):
                adapt(model, data)
        model.seal()
        return model

    @contextmanager
    def _keeping_head(self, model: Classifier) -> Iterator[None]:
        """Around a tuning's `adapt`, whose neck then follows the head's hidden layers."""
        if not self.head:
            yield
            return
        assert isinstance(self.backbone, PretrainedSource)
        with error_prefix("head"):
            hidden, head = load_head(self.backbone, self.input_shape, self.head)
        model.head, model.width = head, head.in_features
        yield
        if model.head is not head:
            problem = f"the tuning {self.tuning.name} puts its own head in its place. Remove one."
            raise SettingError("head", problem)
        if hidden:
            hidden.requires_grad_(isinstance(self.tuning, Full))
            is_empty = isinstance(model.neck, nn.Identity)
            model.neck = hidden if is_empty else nn.Sequential(hidden, model.neck)

    def _encoder(
        self, seed: int, checkpoint_activations: bool, trains: bool
    ) -> tuple[Any, int, int]:
        """With the width of its features, and the number of the backbone's parameters."""
        with error_prefix("backbone"):
            backbone = self.backbone.load(self.input_shape, seed)
        parameters = count_parameters(backbone)
        if self.tuning.trains_projection:
            backbone.remove_projection()
        width = self._feature_width(backbone)
        if not trains:
            backbone.idle_layers.clear()
        # Seeded after loading, since libraries draw initial weights that they then overwrite.
        torch.default_generator.manual_seed(seed)
        rounded = [p for p in backbone.parameters() if p.dtype == torch.bfloat16]
        with error_prefix("tuning"):
            encoder = self.tuning.build(backbone, checkpoint_activations)
        if any(parameter.requires_grad for parameter in rounded):
            problem = f"bf16 is for frozen weights, and {self.tuning.name} trains them. Remove it."
            raise SettingError("weights", problem)
        # peft gives an adapter the type of the layer that it adapts.
        for parameter in (p for p in encoder.parameters() if p.requires_grad and rounded):
            parameter.data = parameter.data.float()
        if isinstance(backbone, TextBackbone):
            backbone.check_length(self.size)
        if isinstance(encoder, WithVirtualTokens):
            with error_prefix("tuning"):
                encoder.try_out()
        return encoder, width, parameters

    def _feature_width(self, backbone: Backbone) -> int:
        if isinstance(backbone, TextBackbone):
            return backbone.trace(probe_tokens(backbone.network)).shape[1]
        try:
            features = backbone.trace(torch.zeros(1, *self.input_shape))
            if features.ndim != 2 and self.backbone.architecture:
                raise ValueError(f"their shape is {(*features.shape,)}, not (examples, width)")
        except (AssertionError, AttributeError, RuntimeError, ValueError) as error:
            inputs = f"{self.size} px images" if self.sizing else f"vectors of width {self.size}"
            raise SettingError(
                next(iter(self.sizing), "backbone"),
                f"{self.backbone.name} gives no features for {inputs} ({summarize(error)}). "
                "Choose another size or backbone.",
            ) from error
        return features.shape[1]
