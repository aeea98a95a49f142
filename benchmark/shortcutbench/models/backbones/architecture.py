"""Backbones as plugins."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from shortcutbench.data.inputs import Modality
from shortcutbench.errors import explained
from shortcutbench.models.backbones.base import Backbone
from shortcutbench.models.backbones.source import BackboneSource
from shortcutbench.plugins.base import Plugin


class Architecture(Plugin):
    """A backbone that is built by code, and selected by its name under `model.backbone`."""

    modalities: ClassVar[tuple[Modality, ...]] = ("images", "vectors")
    """What it reads. Texts need a pretrained backbone's tokenizer."""
    seeded: ClassVar[bool] = True
    """Whether its weights depend on the trial's seed. If not, seeds share its cached features."""

    @abstractmethod
    def build(self, shape: tuple[int, ...]) -> nn.Module:
        """The network from a batch of inputs to features of shape (examples, width).

        `shape` is that of one input: (3, side, side) for an image, whose values run from 0 to 1,
        or (width,) for a vector. torch has been seeded from the trial's seed.
        """


class BuiltBackbone(Backbone):
    def forward(self, inputs: Tensor) -> Tensor:
        return self.network(inputs)

    def checkpoint_activations(self) -> None:
        raise ValueError("the engine does not know a plugin's blocks")


class ArchitectureSource(BackboneSource):
    architecture: Architecture

    def __init__(self, architecture: Architecture) -> None:
        self.architecture = architecture
        self.name, self.seeded = architecture.name, architecture.seeded
        self.modalities = tuple(kind for kind in architecture.modalities if kind != "texts")

    def values(self) -> dict[str, Any]:
        return self.architecture.values()

    def identity(self) -> dict[str, Any]:
        return self.architecture.identity()

    def load(self, shape: tuple[int, ...], seed: int) -> Backbone:
        # Not the seed itself, from which the head's weights are drawn.
        torch.default_generator.manual_seed(
            int(np.random.SeedSequence(seed if self.seeded else 0).generate_state(1)[0])
        )
        problem = f"cannot build {self.name} for inputs of shape {shape}"
        with explained(problem, "Correct it, or change the inputs' size."):
            network = self.architecture.build(shape)
            if not isinstance(network, nn.Module):
                raise TypeError(f"`build` returned {type(network).__name__}, not a module")
        return network if isinstance(network, Backbone) else BuiltBackbone(network)
