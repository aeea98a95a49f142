"""The network that a trial trains."""

from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import torch
from torch import Tensor, nn

from shortcutbench.models.backbones.base import batch_norms
from shortcutbench.models.clip.parts import Clip, TextHead
from shortcutbench.models.clip.text_tower import TextTower
from shortcutbench.models.clip.wording import Wording
from shortcutbench.models.heads import LinearHead


class Output(NamedTuple):
    logits: Tensor
    features: Tensor
    """What the head read."""


class Classifier(nn.Module):
    """Inputs pass through `front`, `encoder`, `neck` and `head`.

    The encoder holds the backbone, or nothing when its features are cached. A tuning or a
    method's `adapt` may replace the other three, which are stored whole but for a text tower.
    """

    def __init__(
        self, encoder: nn.Module, width: int, classes: int, backbone_parameters: int, precision: str
    ) -> None:
        super().__init__()
        self.front: nn.Module = nn.Identity()
        self.encoder = encoder
        self.neck: nn.Module = nn.Identity()
        self.head: nn.Module = LinearHead(width, classes)
        self.extras = nn.ModuleDict()
        """Modules that train with the model but play no part in its predictions."""
        self.width = width
        self.backbone_parameters = backbone_parameters
        self.precision = precision
        self.clip: Clip | None = None
        self.seal()

    def seal(self) -> None:
        """Enter training mode and note what trains. Called again after parts are replaced."""
        self.train()
        self.trainable = {name: p for name, p in self.named_parameters() if p.requires_grad}
        self.batch_norms = [layer for layer in batch_norms(self) if layer.training]
        """The layers that mix a batch's examples while training."""
        parts = (self.front, self.neck, self.head, self.extras, *self.batch_norms)
        kept = {id(t) for part in parts for t in part.state_dict(keep_vars=True).values()}
        kept -= {id(t) for part in self._towers() for t in part.state_dict(keep_vars=True).values()}
        self._kept = [
            name
            for name, tensor in self.state_dict(keep_vars=True).items()
            if name in self.trainable or id(tensor) in kept
        ]

    def forward(self, inputs: Tensor) -> Output:
        features = self._features(inputs)
        return Output(self.head(features), features)

    def text_head(self, wording: Wording) -> TextHead:
        """A zero-shot classifier of image embeddings, with its unit `embeddings` and `scale`."""
        if self.clip is None:
            raise PermissionError("only a method that sets `needs_text_tower` can embed texts")
        return self.clip.text_head(wording)

    @property
    def trainable_parameters(self) -> int:
        return sum(parameter.numel() for parameter in self.trainable.values())

    @property
    def trainable_share(self) -> float | None:
        """The trainable parameters outside a linear head, as a share of the backbone's.

        CLIP's text tower counts as backbone only in a model that runs it.
        """
        head = self.head.parameters() if isinstance(self.head, nn.Linear) else ()
        in_head = sum(parameter.numel() for parameter in head if parameter.requires_grad)
        pretrained = self.backbone_parameters + sum(map(count_parameters, self._towers()))
        return (self.trainable_parameters - in_head) / pretrained if pretrained else None

    def live_state(self) -> dict[str, Tensor]:
        """All that sets this model apart from its pretrained backbone, sharing its memory."""
        state = self.state_dict()
        return {name: state[name] for name in self._kept}

    def trained_state(self) -> dict[str, Tensor]:
        """A copy of `live_state` on the CPU."""
        return {name: tensor.to("cpu", copy=True) for name, tensor in self.live_state().items()}

    def load_trained_state(self, state: dict[str, Tensor]) -> None:
        if mismatched := sorted(state.keys() ^ self._kept):
            raise ValueError(f"the weights and the model differ in {', '.join(mismatched)}")
        self.load_state_dict(state, strict=False)

    def _features(self, inputs: Tensor) -> Tensor:
        return self.neck(encode(self.encoder, self.front(inputs), self.precision))

    def _towers(self) -> list[TextTower]:
        return [module for module in self.modules() if isinstance(module, TextTower)]


def encode(encoder: nn.Module, inputs: Tensor, precision: str) -> Tensor:
    """Features in float32. Only the encoder runs in mixed precision; heads and losses never do."""
    with autocast(precision, inputs.device.type):
        return encoder(inputs).float()


def autocast(precision: str, device_type: str) -> AbstractContextManager[object]:
    return torch.autocast(device_type, torch.bfloat16) if precision == "bf16" else nullcontext()


def use_precision(precision: str, device: str) -> None:
    """For the whole process, since backward passes need it too. A CPU has no TF32."""
    is_tf32 = precision == "tf32" and device != "cpu"
    torch.set_float32_matmul_precision("high" if is_tf32 else "highest")
    torch.backends.cudnn.allow_tf32 = is_tf32  # cuDNN's convolutions default to TF32.


def count_parameters(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())
