"""Deep visual prompt tuning."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from shortcutbench.data.splits import DataCard
from shortcutbench.errors import InputError
from shortcutbench.fast_paths import fast_paths_on
from shortcutbench.models.backbones.base import Backbone, VisionTransformer
from shortcutbench.models.fast.blocks import block_runner, prompted_block
from shortcutbench.models.tunings.base import Tuning
from shortcutbench.models.tunings.default_recipe import DefaultRecipe


class VisualPrompt(Tuning):
    """Train a few tokens in front of each block of a frozen vision transformer."""

    name = "visual_prompt"
    usual_rates = (1e-2, 3e-3)
    citation = "Jia et al., Visual Prompt Tuning, ECCV 2022, arXiv 2203.12119"
    modality = "images"
    routes_examples = True

    length: PositiveInt = 10
    dropout: float = Field(default=0.1, ge=0, lt=1)

    def default_recipe(self, data: DataCard, checkpoint_bytes: int) -> DefaultRecipe:
        return replace(super().default_recipe(data, checkpoint_bytes), warmup=0.2)

    def build(self, backbone: Backbone, checkpoint_activations: bool) -> nn.Module:
        if not isinstance(backbone, VisionTransformer):
            raise InputError(
                f"{self.name} needs a plain vision transformer whose blocks it can run one by one, "
                f"and {type(backbone.network).__name__} is not one of those. Choose ViT, DeiT, "
                "DINOv2, CLIP or SigLIP, or the tuning head or full."
            )
        return PromptedTransformer(backbone, self.length, self.dropout, checkpoint_activations)


class PromptedTransformer(nn.Module):
    """Each block reads [first token, its own prompts, the other tokens]."""

    def __init__(
        self, backbone: VisionTransformer, length: int, dropout: float, checkpoint_blocks: bool
    ) -> None:
        super().__init__()
        self.backbone = backbone
        self.checkpoint_blocks = checkpoint_blocks
        self.dropout = nn.Dropout(dropout)
        bound = math.sqrt(6 / (3 * backbone.patch_size**2 + backbone.width))
        prompts = torch.empty(len(backbone.blocks), length, backbone.width)
        self.prompts = nn.Parameter(prompts.uniform_(-bound, bound))

    def forward(self, images: Tensor) -> Tensor:
        backbone = self.backbone
        tokens = backbone.embed(images)
        # Each example needs a copy for its own dropout.
        prompts = self.prompts.expand(images.shape[0] if self.training else 1, -1, -1, -1)
        # Blocks that train have dropout, and perhaps added layers, which their parts leave out.
        in_parts = backbone.frozen and fast_paths_on()
        last = backbone.blocks[-1]
        for block, prompt in zip(backbone.blocks, prompts.unbind(1), strict=True):
            prompt = self.dropout(prompt).to(tokens.dtype)
            parts = backbone.parts_of(block) if in_parts else None
            if parts is None:
                tokens = self._run(self._whole_block, block, tokens, prompt)
            elif block is last and backbone.pools_first_token:
                tokens = self._run(prompted_block, parts, tokens, prompt, 1)
            else:
                tokens = self._run(block_runner(tokens), parts, tokens, prompt, tokens.shape[1])
        return backbone.pool(tokens)

    def _run(self, block: Callable[..., Tensor], *arguments: Any) -> Tensor:
        if self.checkpoint_blocks and torch.is_grad_enabled():
            return checkpoint(block, *arguments, use_reentrant=False)
        return block(*arguments)

    def _whole_block(self, block: nn.Module, tokens: Tensor, prompt: Tensor) -> Tensor:
        prompt = prompt.expand(tokens.shape[0], -1, -1)
        prompted = torch.cat([tokens[:, :1], prompt, tokens[:, 1:]], dim=1)
        outputs = self.backbone.run_block(block, prompted)
        return torch.cat([outputs[:, :1], outputs[:, 1 + prompt.shape[1] :]], dim=1)
