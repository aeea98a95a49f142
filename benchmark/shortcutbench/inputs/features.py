"""A frozen backbone's features, computed once for all the trials that train on top of them."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from shortcutbench.files import write_atomically
from shortcutbench.inputs.stage import BATCH_SIZE, Convert, InputStage
from shortcutbench.models.backbones.base import Backbone
from shortcutbench.models.classifier import count_parameters, encode, use_precision
from shortcutbench.models.inference import infer, use_channels_last
from shortcutbench.models.model import CachedFeatures, Model
from shortcutbench.stage import Context

METADATA = "backbone.json"


@dataclass(frozen=True)
class FeatureStage(InputStage):
    """Stands in for the pixels or tokens: each example is converted, encoded and then dropped."""

    raw: InputStage
    model: Model
    precision: str
    seed: int

    kind = "features"
    runs_a_model = True

    @property
    def label(self) -> str:
        what = "unprojected features" if self.model.tuning.trains_projection else "features"
        size = f" at {self.model.size} px" if self.card.modality == "images" else ""
        seed = f", seed {self.seed}" if self.model.backbone.seeded else ""
        return f"{what} of {self.dataset.name} from {self.model.backbone.name}{size}{seed}"

    def identity(self) -> dict[str, Any]:
        model = self.model
        identity = self.raw.identity() | {
            "backbone": model.backbone.identity(),
            **model.sizing,
            **({"seed": self.seed} if model.backbone.seeded else {}),
            "precision": self.precision,
        }
        return identity | ({"before_projection": True} if model.tuning.trains_projection else {})

    @property
    def chunk(self) -> int:
        return self.raw.chunk

    def convert(self, inputs: Any, rows: Sequence[int]) -> NDArray[Any]:
        return self.raw.convert(inputs, rows)

    def converter(self, context: Context) -> Convert:
        use_precision(self.precision, context.device)
        backbone = self._load().to(device := torch.device(context.device))
        if self.model.tuning.trains_projection:
            backbone.remove_projection()
        use_channels_last(backbone)

        def encoded(raw: torch.Tensor) -> torch.Tensor:
            return encode(backbone, self.raw.prepare(raw), self.precision)

        def features(inputs: Any, rows: Sequence[int]) -> NDArray[np.float32]:
            return infer(encoded, self.convert(inputs, rows), backbone, device, BATCH_SIZE)

        return features

    def store(self, folder: Path, pieces: Iterator[tuple[str, range, NDArray[Any]]]) -> None:
        super().store(folder, pieces)
        if not self._metadata.exists():
            self._load()
        (folder / METADATA).write_bytes(self._metadata.read_bytes())

    def cached(self) -> CachedFeatures:
        metadata = json.loads((self.folder / METADATA).read_bytes())
        return CachedFeatures(self.read(self.folder, "train").shape[1], metadata["parameters"])

    @property
    def _metadata(self) -> Path:
        """Kept for the conversion, so that a worker which only copies rows loads no backbone."""
        return self._conversions.with_suffix(".json")

    def _load(self) -> Backbone:
        backbone = self.model.backbone.load(self.model.input_shape, self.seed)
        write_atomically(self._metadata, json.dumps({"parameters": count_parameters(backbone)}))
        return backbone
