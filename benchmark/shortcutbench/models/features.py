"""A frozen backbone's features, computed once for all the trials that train on top of them."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from shortcutbench.data.pixels import PixelStage
from shortcutbench.models.classifier import Classifier, count_parameters, encode
from shortcutbench.models.model import load_backbone
from shortcutbench.models.source import BackboneSource
from shortcutbench.stage import Context


@dataclass(frozen=True)
class FeatureStage(PixelStage):
    """Stands in for the pixel cache: each image is decoded, encoded and then dropped."""

    backbone: BackboneSource
    precision: str
    before_projection: bool = False

    kind = "features"
    runs_a_model = True

    @property
    def label(self) -> str:
        what = "unprojected features" if self.before_projection else "features"
        return f"{what} of {self.dataset.name} from {self.backbone.name} at {self.image_size} px"

    def identity(self) -> dict[str, Any]:
        identity = super().identity() | {
            "backbone": self.backbone.revision,
            "image_size": self.image_size,
            "precision": self.precision,
        }
        return identity | ({"before_projection": True} if self.before_projection else {})

    def write(self, folder: Path, context: Context) -> None:
        device = context.device
        backbone = load_backbone(self.backbone, self.image_size).to(device)
        facts = {"parameters": count_parameters(backbone)}
        if self.before_projection:
            backbone.remove_projection()

        def features(pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
            images = PixelStage.prepare(self, torch.from_numpy(pixels).to(device))
            return encode(backbone, images, self.precision).cpu().numpy()

        decoded = self._decoded(context.on_progress)
        self._store(folder, ((split, rows, features(pixels)) for split, rows, pixels in decoded))
        (folder / "backbone.json").write_text(json.dumps(facts), encoding="utf-8")

    def prepare(self, rows: Tensor, augment: np.random.Generator | None = None) -> Tensor:
        return rows

    def build_head(self, seed: int) -> Classifier:
        """The rest of the model, which starts as it would on top of the loaded backbone."""
        facts = json.loads((self.folder / "backbone.json").read_bytes())
        width = self.open("train").shape[1]
        torch.manual_seed(seed)
        return Classifier(
            nn.Identity(), width, len(self.card.classes), facts["parameters"], self.precision
        )
