"""Prompt tuning of CLIP's text tower."""

from collections.abc import Sequence
from typing import Any

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import normalize

from shortcutbench.data.splits import DataCard
from shortcutbench.errors import InputError, SettingError
from shortcutbench.fast_paths import fast_paths_on
from shortcutbench.models.classifier import Classifier
from shortcutbench.models.clip.text_tower import TextTower, end_positions
from shortcutbench.models.clip.wording import Wording
from shortcutbench.models.heads import ManyGradients, Pullback
from shortcutbench.models.tunings.base import Tuning
from shortcutbench.models.tunings.default_recipe import DefaultRecipe

TEMPLATE = "{}."
INITIAL_STD = 0.02


class TextPrompt(Tuning):
    """Train context vectors that CLIP's frozen text tower reads in front of each class name."""

    name = "text_prompt"
    citation = "Zhou, Yang, Loy and Liu, IJCV 2022, arXiv 2109.01134"
    changes_encoder = False
    trains_features = False
    needs_text_tower = True
    classifies_by_text = True

    length: PositiveInt = 16
    initial_text: str = "a photo of a"
    """Its tokens start the last context vectors. The vectors before them start at random."""
    class_names: tuple[str, ...] | None = None

    def check(self, data: DataCard) -> None:
        Wording.of_classes(data, self.class_names, TEMPLATE)

    def default_recipe(self, data: DataCard, checkpoint_bytes: int) -> DefaultRecipe:
        return DefaultRecipe(lr=1e-2)

    def adapt(self, model: Classifier, data: DataCard) -> None:
        assert model.clip is not None
        names = Wording.of_classes(data, self.class_names, TEMPLATE).names
        model.head = self.prompted_head(model.clip.text_tower(), model.clip.tokenizer, names)

    def prompted_head(self, tower: TextTower, tokenizer: Any, names: Sequence[str]) -> nn.Module:
        if not tower.is_classic:
            raise InputError(
                f"{self.name} needs a causal text tower that is read at its end token, as in "
                "OpenAI's CLIP. Choose such a backbone, or the tuning feature_adapter."
            )
        tokens = tokenizer([TEMPLATE.format(name) for name in names])
        room = tokens.shape[1] - 1 - int(end_positions(tokens).max())
        if self.length > room:
            raise SettingError(
                "length",
                f"found {self.length}, but the longest class name leaves room for {room} vectors "
                "in the text tower. Lower it, or shorten class_names.",
            )
        initial = tower.embed(tokenizer([self.initial_text]))[0, 1:-1]
        if len(initial) > self.length:
            raise SettingError(
                "initial_text",
                f"{self.initial_text!r} has {len(initial)} tokens, but length is {self.length}. "
                "Shorten the text, or raise the length.",
            )
        noise = INITIAL_STD * torch.randn(self.length - len(initial), initial.shape[1])
        return PromptedTextHead(tower, tokens, torch.cat([noise, initial]))


class PromptedTextHead(nn.Module, ManyGradients):
    """Compares features with the embedding of [start, context, class name, ".", end]."""

    vectors: Tensor
    ends: Tensor

    def __init__(self, tower: TextTower, tokens: Tensor, context: Tensor) -> None:
        super().__init__()
        self.tower = tower
        self.context = nn.Parameter(context)
        self.register_buffer("vectors", tower.embed(tokens), persistent=False)
        self.register_buffer("ends", end_positions(tokens) + len(context), persistent=False)
        self._evaluated: tuple[Tensor, Tensor] | None = None
        """The last context that was encoded without gradients, and its embeddings."""

    def forward(self, features: Tensor) -> Tensor:
        embeddings = self._encode() if torch.is_grad_enabled() else self._encode_once()
        return self.tower.scale * normalize(features) @ embeddings.T

    def logits_and_pullback(self, features: Tensor) -> tuple[Tensor, Pullback]:
        """One forward pass through the tower, and one backward pass that is batched over losses."""
        with sdpa_kernel(SDPBackend.MATH):  # The fused kernels' backward passes cannot be batched.
            embeddings = self._encode()
        scaled = self.tower.scale * normalize(features)

        def pullback(slopes: Tensor) -> Tensor:
            upstream = slopes.mT @ scaled
            gradients = torch.autograd.grad(
                embeddings, self.context, upstream, is_grads_batched=True
            )
            return gradients[0].flatten(1)

        return scaled @ embeddings.detach().T, pullback

    def _encode(self) -> Tensor:
        if fast_paths_on():
            start = torch.cat([self.vectors[0, :1], self.context])
            return normalize(self.tower.after_start(start, self.vectors[:, 1:], self.ends))
        context = self.context.expand(len(self.vectors), -1, -1)
        vectors = torch.cat([self.vectors[:, :1], context, self.vectors[:, 1:]], dim=1)
        return normalize(self.tower(vectors, self.ends))

    def _encode_once(self) -> Tensor:
        # Comparing values catches every way of changing the context, loaded weights included.
        known, context = self._evaluated, self.context
        if known is None or known[0].device != context.device or not known[0].equal(context):
            known = self._evaluated = (context.clone(), self._encode())
        return known[1]
