"""Text encoders and decoders from transformers."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from shortcutbench.errors import SettingError
from shortcutbench.fast_paths import fast_paths_on
from shortcutbench.models.backbones.base import Backbone
from shortcutbench.models.backbones.pooling import Pooling
from shortcutbench.models.fast.packing import PACKABLE, first_position, packed_states

PADDING = -1
"""Stands for both the id and the segment after the end of a text."""
BARE_TEXTS, NO_POOLER = "bare_texts", "no_pooler"
"""Terms of a correction: no line end is added to a text, and the pooler is skipped."""


class Reading(NamedTuple):
    """How a text model is run and pooled. Trial keys and bundles hold these names."""

    causal: bool = False
    """A token sees no later one, so the last is read."""
    mean_pooling: bool = False
    """The model's own classifier averages over the tokens."""
    input_ids: bool = False
    """It does more with ids than to look up their embeddings, as ESM does."""
    unpadded: bool = False
    """Padding reaches its other tokens, so texts of each length are run apart."""
    global_attention: bool = False
    """The first token must be told to attend to all, as in Longformer's own classifier."""


class TextBackbone(Backbone):
    """Unless it has its own pooling, it reads an encoder's first token or a decoder's last.

    That vector then passes through the network's pooler, if it has kept one.
    """

    network: Any

    def __init__(self, network: Any, reading: Reading, pooling: Pooling | None = None) -> None:
        super().__init__(network)
        self.reading = reading
        self.is_decoder = reading.causal
        # XLNet is an encoder, but its tokenizer puts the class token at the end.
        is_xlnet = network.config.model_type == "xlnet"
        of_encoder = "mean" if reading.mean_pooling else "cls"
        usual = "lasttoken" if reading.causal or is_xlnet else of_encoder
        self.has_own_pooling = pooling is not None
        self.pooling = (pooling or Pooling([usual])).requires_grad_(False).eval()
        is_packable = network.config.model_type in PACKABLE and not any(reading)
        self.packs = is_packable and fast_paths_on()
        """Whether to skip the padding, instead of running transformers' own forward pass."""
        self.virtual_tokens = 0
        self._has_segments = getattr(network.config, "type_vocab_size", 0) > 1 or is_xlnet

    def forward(self, tokens: Tensor, prompts: Tensor | None = None, cache: Any = None) -> Tensor:
        """The embeddings in `prompts`, or the keys and values in `cache`, go before the tokens."""
        real = tokens[..., 0] != PADDING
        ids, segments = tokens.long().clamp(min=0).unbind(-1)
        segments = segments if self._has_segments else torch.zeros_like(segments)
        if self.packs and not self.virtual_tokens:
            recomputes = self.recomputes and torch.is_grad_enabled()
            firsts_only = self.pooling.modes == ("cls",)
            states = packed_states(self.network, ids, segments, real, recomputes, firsts_only)
            states = self.pooling(states, real)
        elif self.reading.unpadded:
            states = self._by_length(ids, segments, real, prompts)
        else:
            states = self._padded(ids, segments, real, prompts, cache)
        pooler = getattr(self.network, "pooler", None)
        return states if pooler is None else pooler(states.unsqueeze(1))

    def checkpoint_activations(self) -> None:
        self.network.activation_checkpointing_enable()

    def check_length(self, max_length: int) -> None:
        positions = getattr(self.network.config, "max_position_embeddings", None)
        if positions is None or positions < 0:
            return
        room = positions - first_position(self.network) - self.virtual_tokens
        if max_length > room:
            beside = f" beside {self.virtual_tokens} virtual ones" if self.virtual_tokens else ""
            raise SettingError(
                "max_length",
                f"found {max_length}, but the backbone has room for {room} tokens{beside}. "
                "Lower it.",
            )

    def _by_length(
        self, ids: Tensor, segments: Tensor, real: Tensor, prompts: Tensor | None
    ) -> Tensor:
        lengths, order = real.sum(1).sort(stable=True)
        parts = []
        for rows in order.split(lengths.unique_consecutive(return_counts=True)[1].tolist()):
            own_prompts = None if prompts is None else prompts[rows]
            parts.append(self._padded(ids[rows], segments[rows], real[rows], own_prompts, None))
        return torch.cat(parts)[order.argsort()]

    def _padded(
        self, ids: Tensor, segments: Tensor, real: Tensor, prompts: Tensor | None, cache: Any
    ) -> Tensor:
        # A part of a batch may be shorter than the whole. A traced graph cannot depend on that.
        if not torch.compiler.is_exporting():
            longest = int(real.sum(1).max())
            ids, segments, real = (part[:, :longest] for part in (ids, segments, real))
        start = 0 if prompts is None else prompts.shape[1]
        mask = pad(real, (self.virtual_tokens, 0), value=True).long()
        inputs = {"attention_mask": mask, **self._embedded(ids, prompts)}
        if self._has_segments:
            inputs["token_type_ids"] = pad(segments, (start, 0))
        if self.reading.global_attention:
            inputs["global_attention_mask"] = torch.zeros_like(mask)
            inputs["global_attention_mask"][:, start] = 1
        if cache is not None:
            inputs["cache"] = cache
        states = self.network(**inputs, use_cache=False).last_hidden_state[:, start:]
        return self.pooling(states, real)

    def _embedded(self, ids: Tensor, prompts: Tensor | None) -> dict[str, Tensor]:
        if self.reading.input_ids:
            return {"input_ids": ids}
        embeddings = self.network.get_input_embeddings()(ids)
        if prompts is not None:
            embeddings = torch.cat([prompts, embeddings], dim=1)
        return {"inputs_embeds": embeddings}


def probe_tokens(network: Any) -> Tensor:
    """Two made-up texts that share only their first token, from the middle of the vocabulary."""
    half = network.config.vocab_size // 2
    ids = half + torch.arange(16).view(2, 8) % (half - 1)  # Special tokens lie at either end.
    ids[1] = torch.cat([ids[0, :1], ids[1, 1:].flip(0)])
    return torch.stack([ids, torch.zeros_like(ids)], dim=-1)
