"""Deep visual prompt tuning."""

import math

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from shortcutbench.errors import InputError
from shortcutbench.models.backbone import Backbone, VisionTransformer
from shortcutbench.models.tuning import Tuning


class VisualPrompt(Tuning):
    """Train a few tokens in front of each block of a frozen vision transformer."""

    name = "visual_prompt"
    citation = "Jia et al., Visual Prompt Tuning, ECCV 2022, arXiv 2203.12119"
    modality = "images"
    routes_examples = True

    length: PositiveInt = 10
    dropout: float = Field(default=0.1, ge=0, lt=1)

    def build(self, backbone: Backbone, checkpoint_activations: bool) -> nn.Module:
        if not isinstance(backbone, VisionTransformer):
            raise InputError(
                f"{self.name} needs a plain vision transformer, but the backbone is a "
                f"{type(backbone.network).__name__}. Choose a ViT, or the tuning head or full."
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
        tokens = self.backbone.embed(images)
        # A no-op when the prompts were swapped for one copy per example.
        prompts = self.prompts.expand(len(images), -1, -1, -1)
        rest = 1
        for block, prompt in zip(self.backbone.blocks, prompts.unbind(1), strict=True):
            prompt = self.dropout(prompt).to(tokens.dtype)
            tokens = torch.cat([tokens[:, :1], prompt, tokens[:, rest:]], dim=1)
            rest = 1 + prompt.shape[1]
            if self.checkpoint_blocks and torch.is_grad_enabled():
                tokens = checkpoint(block, tokens, use_reentrant=False)
            else:
                tokens = block(tokens)
        return self.backbone.pool(torch.cat([tokens[:, :1], tokens[:, rest:]], dim=1))
