"""A model is a backbone, the size of its input and a tuning."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from shortcutbench.data.dataset import DataCard, Dataset, Modality
from shortcutbench.data.inputs import InputStage
from shortcutbench.data.pixels import PixelStage
from shortcutbench.errors import InputError, SettingError, summarize, under
from shortcutbench.models.backbone import Backbone
from shortcutbench.models.classifier import Classifier, count_parameters
from shortcutbench.models.clip import Clip
from shortcutbench.models.source import BackboneSource
from shortcutbench.models.text_backbone import TextBackbone
from shortcutbench.models.tokens import TokenStage
from shortcutbench.models.tuning import Tuning

SIZE_KEYS: dict[Modality, str] = {"images": "image_size", "texts": "max_length"}


@dataclass(frozen=True)
class Model:
    backbone: BackboneSource
    size: int
    """An image's side in pixels, or the most tokens that a text keeps."""
    tuning: Tuning

    @property
    def size_key(self) -> str:
        return SIZE_KEYS[self.backbone.modality]

    def values(self) -> dict[str, Any]:
        return self._described(self.backbone.name, self.tuning.values())

    def identity(self) -> dict[str, Any]:
        return self._described(self.backbone.revision, self.tuning.identity())

    def input_stage(self, cache: Path, dataset: Dataset, card: DataCard) -> InputStage:
        """The dataset as the backbone reads it."""
        if self.backbone.modality == "texts":
            return TokenStage(cache, dataset, card, self.backbone, self.size)
        return PixelStage(cache, dataset, card, self.size)

    def load_backbone(self) -> Backbone:
        return load_backbone(self.backbone, self.size)

    def build(
        self, classes: int, seed: int, precision: str, checkpoint_activations: bool
    ) -> Classifier:
        with under("backbone"):
            backbone = self.load_backbone()
        parameters = count_parameters(backbone)
        if self.tuning.trains_projection:
            backbone.remove_projection()
        width = self._feature_width(backbone)
        # Seeded after loading, since libraries draw initial weights that they then overwrite.
        torch.manual_seed(seed)
        with under("tuning"):
            encoder = self.tuning.build(backbone, checkpoint_activations)
        if isinstance(backbone, TextBackbone):
            backbone.check_length(self.size)
        return Classifier(encoder, width, classes, parameters, precision)

    def complete(self, model: Classifier, data: DataCard) -> None:
        """Add what the tuning puts after the encoder, be that loaded or cached."""
        if self.backbone.open_clip:
            model.clip = Clip(self.backbone.open_clip, self.size)
        with under("tuning"):
            self.tuning.adapt(model, data)
        model.seal()

    def _described(self, backbone: str, tuning: dict[str, Any]) -> dict[str, Any]:
        return {"backbone": backbone, self.size_key: self.size, "tuning": tuning}

    def _feature_width(self, backbone: Backbone) -> int:
        if isinstance(backbone, TextBackbone):
            return backbone.width
        try:
            return backbone(torch.zeros(1, 3, self.size, self.size)).shape[1]
        except (AssertionError, AttributeError, RuntimeError, ValueError) as error:
            raise SettingError(
                "image_size",
                f"{self.backbone.name} gives no features for {self.size} px images "
                f"({summarize(error)}). Choose another size or backbone.",
            ) from error


def load_backbone(source: BackboneSource, image_size: int) -> Backbone:
    try:
        if source.open_clip:
            from shortcutbench.models import open_clip_backbones

            return open_clip_backbones.load(source.open_clip, image_size)[0]
        if "pretrained_cfg" in source.read_json("config.json"):
            from shortcutbench.models import timm_backbones

            return timm_backbones.load(source, image_size)
        from shortcutbench.models import transformers_backbones

        return transformers_backbones.load(source)
    except InputError:
        raise
    except Exception as error:  # Each library has its own errors for a damaged or foreign model.
        raise InputError(
            f"cannot load {source.name} from {source.folder} ({summarize(error)}). "
            "Check that it is a whole timm, open_clip or transformers model."
        ) from error
