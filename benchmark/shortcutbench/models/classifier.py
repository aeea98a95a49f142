"""The network that a trial trains: an encoder and a linear head."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from shortcutbench.models.backbone import batch_norms


class Output(NamedTuple):
    logits: Tensor
    features: Tensor


class LinearHead(nn.Linear):
    """A linear layer that also works with one weight and bias per example."""

    def forward(self, features: Tensor) -> Tensor:
        if self.weight.ndim == 2:
            return super().forward(features)
        return (self.weight @ features.unsqueeze(-1)).squeeze(-1) + self.bias


class Classifier(nn.Module):
    def __init__(
        self, encoder: nn.Module, width: int, classes: int, backbone_parameters: int, precision: str
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self.head = LinearHead(width, classes)
        self.backbone_parameters = backbone_parameters
        self.precision = precision
        self.train()
        self.trainable = {name: p for name, p in self.named_parameters() if p.requires_grad}
        self.batch_norms = [layer for layer in batch_norms(self) if layer.training]
        """The layers that mix a batch's examples while training."""

    def forward(self, inputs: Tensor) -> Output:
        features = encode(self.encoder, inputs, self.precision)
        return Output(self.head(features), features)

    @property
    def trainable_parameters(self) -> int:
        return sum(parameter.numel() for parameter in self.trainable.values())

    @property
    def trainable_share(self) -> float:
        """The trainable parameters outside the head, as a share of the backbone's."""
        return (self.trainable_parameters - count_parameters(self.head)) / self.backbone_parameters

    def trained_state(self) -> dict[str, Tensor]:
        """A copy on the CPU of all that training changes, batch-norm statistics included."""
        state = {**self.trainable, **self.moving_buffers()}
        return {name: tensor.detach().to("cpu", copy=True) for name, tensor in state.items()}

    def load_trained_state(self, state: dict[str, Tensor]) -> None:
        if mismatched := sorted(state.keys() ^ {*self.trainable, *self.moving_buffers()}):
            raise ValueError(f"the weights and the model differ in {', '.join(mismatched)}")
        self.load_state_dict(state, strict=False)

    def moving_buffers(self) -> dict[str, Tensor]:
        moving = {id(buffer) for layer in self.batch_norms for buffer in layer.buffers()}
        return {name: buffer for name, buffer in self.named_buffers() if id(buffer) in moving}


def encode(encoder: nn.Module, inputs: Tensor, precision: str) -> Tensor:
    """Features in float32. Only the encoder runs in mixed precision; heads and losses never do."""
    with torch.autocast(inputs.device.type, torch.bfloat16, enabled=precision == "bf16"):
        return encoder(inputs).float()


def count_parameters(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())
