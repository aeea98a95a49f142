"""What a model can take from CLIP besides its image features. Each part loads on first use."""

from copy import deepcopy
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from shortcutbench.errors import explained
from shortcutbench.models.backbones.open_clip_source import OpenClipSource
from shortcutbench.models.clip.text_tower import TextTower
from shortcutbench.models.clip.wording import Wording
from shortcutbench.models.fast.attention_pool import quickened_pool


class TextHead(nn.Module):
    """Logits are CLIP's scale times the cosines between the features and fixed text embeddings."""

    embeddings: Tensor
    scale: Tensor

    def __init__(self, embeddings: Tensor, scale: Tensor) -> None:
        super().__init__()
        self.register_buffer("embeddings", embeddings.clone())
        self.register_buffer("scale", scale.clone())

    def forward(self, features: Tensor) -> Tensor:
        return self.scale * normalize(features) @ self.embeddings.T


@dataclass(frozen=True)
class Clip:
    source: OpenClipSource
    image_size: int

    @property
    def tokenizer(self) -> Any:
        return _load(self).tokenizer

    def text_tower(self) -> TextTower:
        return deepcopy(_load(self).text_tower)

    def projection(self) -> nn.Module | None:
        """The last stage of the image tower, if it has one that can be taken off."""
        layer = _load(self).projection
        return None if layer is None else quickened_pool(deepcopy(layer))

    def text_head(self, wording: Wording) -> TextHead:
        return TextHead(_embed(self, wording), _load(self).text_tower.scale)


class _Parts(NamedTuple):
    tokenizer: Any
    text_tower: TextTower
    projection: nn.Module | None


@lru_cache(maxsize=2)
def _load(clip: Clip) -> _Parts:
    """Once per worker: on cached features, loading can take longer than training."""
    import open_clip

    from shortcutbench.models.backbones import from_open_clip

    problem = f"cannot load the text tower and tokenizer of {clip.source.architecture}"
    # The tokenizer may come from the hub, through transformers.
    with clip.source.files.unchanged(), explained(problem, "Check its files and your network."):
        backbone, rest = from_open_clip.load(clip.source, clip.image_size)
        tokenizer = open_clip.get_tokenizer(clip.source.architecture)
    return _Parts(tokenizer, TextTower(rest), backbone.remove_projection())


@lru_cache(maxsize=16)
def _embed(clip: Clip, wording: Wording) -> Tensor:
    """For each name, the direction of the mean of its texts' unit embeddings."""
    tokenizer, tower, _ = _load(clip)
    by_name = (normalize(tower.encode(tokenizer(wording.texts(name)))) for name in wording.names)
    return normalize(torch.stack([embeddings.mean(0) for embeddings in by_name]))
