"""What the engine asks of a format, and the model that it is given."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from shortcutbench.analysis.verdict import Verdict
from shortcutbench.export.bundle import Bundle
from shortcutbench.export.predictor import Predictor, agree
from shortcutbench.models.backbones.base import backbone_in
from shortcutbench.models.classifier import Classifier
from shortcutbench.models.fitted_head import FittedHead

RECORDED_TOLERANCES = {"fp32": 1e-2, "tf32": 1e-2, "bf16": 1e-1}
"""The trial may have run on a GPU, whose convolutions keep only ten bits of a number."""


def as_recorded(
    found: NDArray[np.floating], recorded: NDArray[np.floating], predictor: Predictor
) -> bool:
    """Whether the logits are the recorded ones, but for rounding.

    In bf16, each device rounds a backbone's features in its own way. A fitted head may jump, as a
    tree does at a threshold, so there most examples must agree and not all.
    """
    tolerance = RECORDED_TOLERANCES[precision := predictor._bundle.precision]
    network = predictor._network
    may_jump = precision == "bf16" and isinstance(network.head, FittedHead)
    if not may_jump or found.shape != recorded.shape:
        return agree(found, recorded, tolerance)
    gaps = np.abs(found - recorded).max(axis=1)
    return bool(np.median(gaps) <= tolerance * max(1, np.abs(recorded).max()))


class UnsupportedModelError(Exception):
    """A format cannot hold a model. The message gives the reason, as a clause."""


@dataclass(frozen=True)
class TrainedModel:
    """A model that was rebuilt from its records, and gives its recorded logits."""

    bundle: Bundle
    weights: list[Path]
    predictor: Predictor
    terms: str
    """Those of the data."""
    examples: list[Any]
    """A few from the validation split."""
    recorded: NDArray[np.floating]
    """The first variant's logits for them, as its trial recorded them, plus `offsets`."""
    verdict: Verdict | None = None

    @property
    def network(self) -> Classifier:
        return self.predictor._network

    @property
    def offsets(self) -> Tensor:
        """What the threshold adds to the network's logits. A format must add it too."""
        return torch.from_numpy(self.predictor._offsets())

    @property
    def source(self) -> Any:
        return self.predictor._model.backbone

    @property
    def backbone(self) -> Any:
        """Nothing if a user's tuning kept only parts of it."""
        return backbone_in(self.network.encoder)


class Format(ABC):
    name: ClassVar[str]

    @abstractmethod
    def check(self, model: TrainedModel) -> None:
        """Raise `UnsupportedModelError` for what can be seen without writing anything."""

    @abstractmethod
    def export(self, model: TrainedModel, folder: Path) -> None:
        """Fill an empty folder, or raise `UnsupportedModelError`. It may change the network."""

    @abstractmethod
    def save_for_mlflow(self, folder: Path, **arguments: Any) -> None:
        """Turn an export into an MLflow model. `arguments` are for a flavour's `save_model`."""
