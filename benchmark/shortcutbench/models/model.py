"""A model is a backbone, the size of its input and a tuning."""

from dataclasses import dataclass
from typing import Any

import torch

from shortcutbench.data.dataset import DataCard
from shortcutbench.errors import InputError, SettingError, summarize, under
from shortcutbench.models.backbone import Backbone
from shortcutbench.models.classifier import Classifier, count_parameters
from shortcutbench.models.clip import Clip
from shortcutbench.models.source import BackboneSource
from shortcutbench.models.tuning import Tuning


@dataclass(frozen=True)
class Model:
    backbone: BackboneSource
    image_size: int
    tuning: Tuning

    def values(self) -> dict[str, Any]:
        return self._described(self.backbone.name, self.tuning.values())

    def identity(self) -> dict[str, Any]:
        return self._described(self.backbone.revision, self.tuning.identity())

    def build(
        self, classes: int, seed: int, precision: str, checkpoint_activations: bool
    ) -> Classifier:
        with under("backbone"):
            backbone = load_backbone(self.backbone, self.image_size)
        parameters = count_parameters(backbone)
        if self.tuning.trains_projection:
            backbone.remove_projection()
        width = self._feature_width(backbone)
        # Seeded after loading, since libraries draw initial weights that they then overwrite.
        torch.manual_seed(seed)
        with under("tuning"):
            encoder = self.tuning.build(backbone, checkpoint_activations)
        return Classifier(encoder, width, classes, parameters, precision)

    def complete(self, model: Classifier, data: DataCard) -> None:
        """Add what the tuning puts after the encoder, be that loaded or cached."""
        if self.backbone.open_clip:
            model.clip = Clip(self.backbone.open_clip, self.image_size)
        with under("tuning"):
            self.tuning.adapt(model, data)
        model.seal()

    def _described(self, backbone: str, tuning: dict[str, Any]) -> dict[str, Any]:
        return {"backbone": backbone, "image_size": self.image_size, "tuning": tuning}

    def _feature_width(self, backbone: Backbone) -> int:
        try:
            return backbone(torch.zeros(1, 3, self.image_size, self.image_size)).shape[1]
        except (AssertionError, AttributeError, RuntimeError, ValueError) as error:
            raise SettingError(
                "image_size",
                f"{self.backbone.name} gives no features for {self.image_size} px images "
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
            "Check that it is a whole timm, open_clip or transformers image model."
        ) from error
