"""Where a model's backbone comes from: pretrained files, or a plugin that builds it."""

from abc import ABC, abstractmethod
from typing import Any

from shortcutbench.data.inputs import Modality
from shortcutbench.models.backbones.base import Backbone
from shortcutbench.models.backbones.open_clip_source import OpenClipSource
from shortcutbench.plugins.base import Plugin


class BackboneSource(ABC):
    name: str
    modalities: tuple[Modality, ...]
    open_clip: OpenClipSource | None = None
    architecture: Plugin | None = None
    has_bf16_weights: bool = False
    seeded: bool = False
    """Whether its weights depend on the trial's seed."""

    @abstractmethod
    def values(self) -> str | dict[str, Any]:
        """As in a sweep file."""

    @abstractmethod
    def identity(self) -> str | dict[str, Any]:
        """What it adds to a key."""

    @abstractmethod
    def load(self, shape: tuple[int, ...], seed: int) -> Backbone:
        """`shape` is that of one input."""

    @property
    def checkpoint_bytes(self) -> int:
        """0 for a backbone that has no files."""
        return 0

    @property
    def has_text_tower(self) -> bool:
        return self.open_clip is not None
