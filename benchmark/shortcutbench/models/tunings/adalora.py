"""AdaLoRA, through peft."""

from typing import Any, Self

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn

from shortcutbench.errors import SettingError
from shortcutbench.models.backbones.base import Backbone
from shortcutbench.models.hooks import TrainingHooks
from shortcutbench.models.tunings.base import Tuning
from shortcutbench.models.tunings.lora import peft_targets
from shortcutbench.models.tunings.targets import Targets, refused_by_peft

ADAPTER = "default"
IMPORTANCES = ("ipt", "exp_avg_ipt", "exp_avg_unc")


class AdaLoRA(Tuning):
    """LoRA in the form B diag(e) A, which prunes the least important entries of e."""

    name = "adalora"
    citation = "Zhang et al., AdaLoRA, ICLR 2023, arXiv 2303.10512"
    usual_rates = (1e-2, 1e-3)

    rank: PositiveInt = 12
    """Of every matrix at the start."""
    target_rank: PositiveInt = 8
    """The mean over the matrices at the end."""
    scale: PositiveFloat = 8
    dropout: float = Field(default=0.1, ge=0, lt=1)
    orthogonality: NonNegativeFloat = 0.5
    """The weight of the penalty that keeps A and B orthonormal."""
    prune_from: float = Field(default=0.1, ge=0, lt=1)
    """The share of the steps after which pruning starts."""
    prune_until: float = Field(default=0.8, gt=0, le=1)
    """The share of the steps after which the ranks are fixed."""
    targets: Targets | None = None
    """The ends of the names of the linear layers to update, in place of query and value."""

    @model_validator(mode="after")
    def _prunes_something(self) -> Self:
        for low, high in (("target_rank", "rank"), ("prune_from", "prune_until")):
            if getattr(self, low) >= getattr(self, high):
                raise SettingError(
                    low,
                    f"found {getattr(self, low)}. Make it less than {high}, which is "
                    f"{getattr(self, high)}.",
                )
        return self

    def build(self, backbone: Backbone, checkpoint_activations: bool) -> nn.Module:
        encoder = Allocated(backbone, self)
        backbone.train_within(checkpoint_activations)
        return encoder


class Allocated(TrainingHooks):
    """peft adds the penalty only to a loss of the model's own, and prunes only when told to."""

    _peft: Any

    def __init__(self, backbone: Backbone, settings: AdaLoRA) -> None:
        from peft import AdaLoraConfig, AdaLoraModel

        super().__init__()
        self.backbone = backbone
        self._settings = settings
        self._config = AdaLoraConfig(
            init_r=settings.rank,
            target_r=settings.target_rank,
            lora_alpha=settings.scale,
            lora_dropout=settings.dropout,
            total_step=1,  # Required, but known only once training starts.
            **peft_targets(backbone, settings.targets),
        )
        with refused_by_peft(backbone):
            peft = AdaLoraModel(backbone.network, {ADAPTER: self._config}, ADAPTER)
        # Kept out of the submodules, where it would list the backbone's weights a second time.
        self.__dict__["_peft"] = peft

    def forward(self, inputs: Tensor) -> Tensor:
        return self.backbone(inputs)

    def penalty(self) -> Tensor:
        layers: list[Any] = [part for part in self.backbone.modules() if hasattr(part, "lora_E")]
        factors = [f for part in layers for f in (part.lora_A[ADAPTER], part.lora_B[ADAPTER].T)]
        identity = torch.eye(self._settings.rank, device=factors[0].device)
        gaps = torch.linalg.matrix_norm(torch.stack([f @ f.T for f in factors]) - identity)
        return self._settings.orthogonality * gaps.mean()

    def after_update(self, step: int, total_steps: int) -> None:
        start = int(self._settings.prune_from * total_steps)
        end = max(start + 1, round(self._settings.prune_until * total_steps))
        config, allocator = self._config, self._peft.rankallocator
        config.total_step, config.tinit, config.tfinal = total_steps, start, total_steps - end
        # peft ranks by the importances of earlier steps, and there may have been none.
        if step == end and not allocator.ipt:
            allocator.update_ipt(self.backbone.network)
        self._peft.update_and_allocate(step)

    def training_state(self) -> dict[str, Any]:
        importances = {name: getattr(self._peft.rankallocator, name) for name in IMPORTANCES}
        return {**importances, "live": self._config.rank_pattern}

    def load_training_state(self, state: dict[str, Any]) -> None:
        for name in IMPORTANCES:
            setattr(self._peft.rankallocator, name, state[name])
        self._config.rank_pattern = state["live"]
