"""What the engine asks of a pretrained network, whichever library it comes from."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, Self

import torch
from torch import Tensor, nn

from shortcutbench.errors import explained
from shortcutbench.models.fast.blocks import BlockParts
from shortcutbench.models.fast.dropout import quicken_dropout


class Backbone(nn.Module, ABC):
    """Maps a batch of inputs to features. It starts frozen."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network
        self.frozen = True
        self.frozen_batch_norm = True
        self.recomputes = False
        self.idle_layers: set[str] = set()
        """The names in `network` of the layers that `trace` never saw called."""
        self.requires_grad_(False).eval()

    def trace(self, inputs: Tensor) -> Tensor:
        """The features of a first batch, which also shows the layers that are idle."""
        called: set[nn.Module] = set()
        layers = dict(self.network.named_modules())
        with ExitStack() as hooks:
            for layer in layers.values():
                if not isinstance(layer, torch.jit.ScriptModule):  # Those take no hooks.
                    hook = layer.register_forward_pre_hook(lambda part, _: called.add(part))
                    hooks.callback(hook.remove)
            features = self(inputs)
        self.idle_layers = {name for name, layer in layers.items() if layer not in called}
        return features

    def unfreeze(self, batch_norm: bool) -> None:
        self.frozen = False
        self.frozen_batch_norm = not batch_norm
        self.requires_grad_(True)

    def train_within(self, checkpoint_activations: bool) -> None:
        """Prepare for something inside the network to train. That turns its dropout on."""
        self.frozen = False
        quicken_dropout(self.network)
        self.recomputes = checkpoint_activations
        if checkpoint_activations:
            problem = "this backbone cannot checkpoint its activations"
            remedy = "Remove train.activation_checkpointing."
            with explained(problem, remedy, AssertionError, AttributeError, ValueError):
                self.checkpoint_activations()

    def linear_layers(self, *endings: str) -> list[str]:
        """The names in `network` of the linear layers whose dotted names end in these patterns."""
        return [
            name
            for name, layer in self.network.named_modules()
            if isinstance(layer, nn.Linear) and re.search(rf"(^|\.)({'|'.join(endings)})$", name)
        ]

    def train(self, mode: bool = True) -> Self:
        """A frozen network stays in evaluation mode, so that its buffers cannot move."""
        super().train(mode and not self.frozen)
        if self.frozen_batch_norm:
            for layer in batch_norms(self):
                layer.eval()
        return self

    def remove_projection(self) -> nn.Module | None:
        """Take off and return the stage that maps into a space shared with texts, if any."""
        return None

    @abstractmethod
    def checkpoint_activations(self) -> None:
        """Recompute each block's activations in the backward pass, instead of keeping them."""


class ImageBackbone(Backbone):
    """Reads images with values from 0 to 1."""

    mean: Tensor
    std: Tensor

    def __init__(self, network: nn.Module, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__(network)
        self.register_buffer("mean", torch.tensor(mean).view(-1, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(std).view(-1, 1, 1), persistent=False)

    def normalize(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.std


class VisionTransformer(ImageBackbone):
    """A backbone that can be run in pieces, so that a tuning can add tokens between blocks."""

    width: int
    patch_size: int
    pools_first_token: bool
    """Whether `pool` reads no other."""

    @property
    @abstractmethod
    def blocks(self) -> Sequence[nn.Module]: ...

    def run_block(self, block: nn.Module, tokens: Tensor) -> Tensor:
        return block(tokens)

    @abstractmethod
    def parts_of(self, block: Any) -> BlockParts | None:
        """Nothing if the block is of a kind that those parts do not describe."""

    @abstractmethod
    def embed(self, images: Tensor) -> Tensor:
        """The first block's input, of shape (examples, tokens, width), with positions added."""

    @abstractmethod
    def pool(self, tokens: Tensor) -> Tensor:
        """Features from the last block's output."""


def backbone_in(module: nn.Module) -> Backbone | None:
    return next((part for part in module.modules() if isinstance(part, Backbone)), None)


def batch_norms(module: nn.Module) -> list[nn.Module]:
    return [
        layer for layer in module.modules() if isinstance(layer, nn.modules.batchnorm._BatchNorm)
    ]
