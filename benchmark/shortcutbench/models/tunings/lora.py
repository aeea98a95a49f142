"""Low-rank adaptation, through peft."""

import re
from typing import Any

from pydantic import Field, PositiveFloat, PositiveInt
from torch import nn

from shortcutbench.models.backbones.base import Backbone
from shortcutbench.models.tunings.base import Tuning
from shortcutbench.models.tunings.targets import (
    Targets,
    named_layers,
    refused_by_peft,
    usual_layers,
)

QUERY_AND_VALUE = ("query", "value", "[qv]_proj", "[qv]_lin", "qkv")
OTHER_SPELLINGS = ("Wqkv", "qkv_proj", "query_key_value", "c_attn", r"attn\.[qv]")
STATE_SPACE_INPUTS = (r"mixer\.in_proj",)
"""Mamba has no attention."""


class LoRA(Tuning):
    """Add (scale / rank) B A to each attention layer's query and value matrices.

    Where query, key and value are fused, as in timm and GPT-2, one update serves all three.
    """

    name = "lora"
    citation = "Hu et al., LoRA, ICLR 2022, arXiv 2106.09685"
    usual_rates = (3e-3, 5e-4)

    rank: PositiveInt = 16
    scale: PositiveFloat = 8
    """LoRA's alpha."""
    dropout: float = Field(default=0.1, ge=0, lt=1)
    targets: Targets | None = None
    """The ends of the names of the linear layers to update, in place of query and value."""

    def build(self, backbone: Backbone, checkpoint_activations: bool) -> nn.Module:
        from peft import LoraConfig, inject_adapter_in_model

        config = LoraConfig(
            r=self.rank,
            lora_alpha=self.scale,
            lora_dropout=self.dropout,
            **peft_targets(backbone, self.targets),
        )
        with refused_by_peft(backbone):
            inject_adapter_in_model(config, backbone.network)
        backbone.train_within(checkpoint_activations)
        return backbone


def peft_targets(backbone: Backbone, targets: Targets | None) -> dict[str, Any]:
    """The settings of a peft configuration that say which layers get an update."""
    names = named_layers(backbone, targets) if targets else _query_and_value(backbone)
    # GPT-2's layers hold their weights transposed.
    is_transposed = not isinstance(backbone.network.get_submodule(names[0]), nn.Linear)
    return {"target_modules": names, "fan_in_fan_out": is_transposed}


def _query_and_value(backbone: Backbone) -> list[str]:
    from peft.utils import TRANSFORMERS_MODELS_TO_LORA_TARGET_MODULES_MAPPING as BY_FAMILY

    family = getattr(getattr(backbone.network, "config", None), "model_type", "")
    listed = BY_FAMILY.get(family, [])
    of_peft = [listed] if isinstance(listed, str) else map(re.escape, listed)
    choices = (QUERY_AND_VALUE, of_peft, OTHER_SPELLINGS, STATE_SPACE_INPUTS)
    return usual_layers(backbone, "query and value layers", choices)
