"""A small network between a frozen backbone and the head."""

from typing import Literal

from pydantic import Field, PositiveInt
from torch import Tensor, nn

from shortcutbench.data.splits import DataCard
from shortcutbench.models.backbones.sentence_modules import Normalize
from shortcutbench.models.classifier import Classifier
from shortcutbench.models.clip.wording import IMAGENET, Wording
from shortcutbench.models.tunings.base import Tuning
from shortcutbench.models.tunings.default_recipe import DefaultRecipe

BOTTLENECK_WIDTH = 128
RESIDUAL_REDUCTION = 4


class FeatureAdapter(Tuning):
    """Train a two-layer network on the frozen backbone's features.

    On CLIP it reads unit embeddings, and the classes' text embeddings are the head. On any other
    backbone a linear head trains with it. The `residual` form is CLIP-Adapter (Gao et al., arXiv
    2110.04544).
    """

    name = "feature_adapter"
    citation = "Zhang and Ré, NeurIPS 2022, arXiv 2207.07180"
    changes_encoder = False
    classifies_by_text = True

    form: Literal["bottleneck", "residual"] = "bottleneck"
    width: PositiveInt | None = None
    """Of the hidden layer: by default 128, or in the residual form a quarter of the features'."""
    ratio: float = Field(default=0.2, ge=0, le=1)
    """The network's share of the residual form's output."""
    templates: str | tuple[str, ...] = IMAGENET
    class_names: tuple[str, ...] | None = None

    def unused(self) -> set[str]:
        return set() if self.form == "residual" else {"ratio"}

    def check(self, data: DataCard) -> None:
        Wording.of_classes(data, self.class_names, self.templates)

    def default_recipe(self, data: DataCard, checkpoint_bytes: int) -> DefaultRecipe:
        return DefaultRecipe(lr=3e-4, min_steps=1000)

    def adapt(self, model: Classifier, data: DataCard) -> None:
        model.neck = self._adapter(model.width)
        if model.clip is not None:
            model.neck = nn.Sequential(Normalize(), model.neck)
            model.head = model.text_head(Wording.of_classes(data, self.class_names, self.templates))

    def _adapter(self, features: int) -> nn.Module:
        if self.form == "residual":
            hidden = self.width or max(1, features // RESIDUAL_REDUCTION)
            return ResidualAdapter(features, hidden, self.ratio)
        hidden = self.width or BOTTLENECK_WIDTH
        return nn.Sequential(
            nn.Linear(features, hidden, bias=False),
            nn.BatchNorm1d(hidden),
            nn.ReLU(),
            nn.Linear(hidden, features),
        )


class ResidualAdapter(nn.Module):
    def __init__(self, features: int, hidden: int, ratio: float) -> None:
        super().__init__()
        self.down = nn.Linear(features, hidden, bias=False)
        self.up = nn.Linear(hidden, features, bias=False)
        self.ratio = ratio

    def forward(self, features: Tensor) -> Tensor:
        return features.lerp(self.up(self.down(features).relu()).relu(), self.ratio)
