"""Prompt and prefix tuning of text models, through peft."""

from inspect import signature
from typing import Any

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from shortcutbench.errors import InputError
from shortcutbench.models.backbones.base import Backbone
from shortcutbench.models.backbones.text import TextBackbone, probe_tokens
from shortcutbench.models.tunings.base import Tuning
from shortcutbench.models.tunings.targets import refused_by_peft

TASK = "FEATURE_EXTRACTION"


class Prompt(Tuning):
    """Train vectors in front of the input embeddings. They start as those of random words."""

    name = "prompt"
    citation = "Lester, Al-Rfou and Constant, EMNLP 2021, arXiv 2104.08691"
    usual_rates = (3e-2, 1e-2)
    modality = "texts"

    length: PositiveInt = 64

    def build(self, backbone: Backbone, checkpoint_activations: bool) -> nn.Module:
        from peft import PromptTuningConfig

        assert isinstance(backbone, TextBackbone)
        network = backbone.network
        if backbone.reading.input_ids:
            raise InputError(
                f"{type(network).__name__} needs its tokens' ids, and a prompt has none. "
                "Choose another tuning, such as lora."
            )
        config = PromptTuningConfig(
            task_type=TASK,
            num_virtual_tokens=self.length,
            prompt_tuning_init="SAMPLE_VOCAB",
            # peft would guess these from the configuration's keys. A prompt needs only the first.
            token_dim=network.get_input_embeddings().embedding_dim,
            num_layers=1,
            num_attention_heads=1,
        )
        return WithVirtualTokens(backbone, config, "prompts", checkpoint_activations)


class Prefix(Tuning):
    """Train keys and values in front of those of every attention layer, without an MLP."""

    name = "prefix"
    citation = "Li and Liang, ACL 2021, arXiv 2101.00190"
    usual_rates = (1e-1, 1e-2)
    modality = "texts"

    length: PositiveInt = 64

    def build(self, backbone: Backbone, checkpoint_activations: bool) -> nn.Module:
        from peft import PrefixTuningConfig

        assert isinstance(backbone, TextBackbone)
        network = backbone.network
        # A recurrent network's cache holds its state.
        attends = hasattr(network.config, "num_attention_heads")
        if not (attends and "cache" in signature(network.forward).parameters):
            raise InputError(
                f"{type(backbone.network).__name__} takes no earlier keys and values, so it would "
                "ignore a prefix. Choose another tuning, such as prompt."
            )
        if backbone.reading.unpadded:
            raise InputError(
                f"{type(network).__name__} runs texts of each length apart, which a prefix cannot "
                "follow. Choose another tuning, such as prompt."
            )
        if checkpoint_activations:
            raise InputError(
                "transformers drops a prefix when it recomputes a layer. Replace "
                "train.activation_checkpointing with train.micro_batch_size."
            )
        config = PrefixTuningConfig(task_type=TASK, num_virtual_tokens=self.length)
        return WithVirtualTokens(backbone, config, "cache", checkpoint_activations)


class WithVirtualTokens(nn.Module):
    """peft makes the virtual tokens. Its own forward pass would lose a pair's segments."""

    _peft: Any

    def __init__(
        self, backbone: TextBackbone, config: Any, argument: str, checkpoint_activations: bool
    ) -> None:
        from peft import get_peft_model

        super().__init__()
        self.backbone = backbone
        self._argument = argument
        backbone.virtual_tokens = config.num_virtual_tokens
        with refused_by_peft(backbone):
            # Kept out of the submodules, where it would list the backbone's weights a second time.
            self.__dict__["_peft"] = get_peft_model(backbone.network, config)
        self.virtual = self._peft.prompt_encoder
        backbone.train_within(checkpoint_activations)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.backbone(tokens, **{self._argument: self._peft.get_prompt(tokens.shape[0])})

    @torch.no_grad()
    def try_out(self) -> None:
        """peft builds virtual tokens for some models that then fail on them."""
        with refused_by_peft(self.backbone), torch.random.fork_rng(devices=[]):
            self(probe_tokens(self.backbone.network)[:, :2])
