"""CPT as one would write it without this project: plain PyTorch, peft, SciPy and TorchJD."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import peft
import timm
import torch
from numpy.typing import NDArray
from scipy.optimize import linprog
from scipy.special import softmax
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

Floats = NDArray[np.float64]
Step = Callable[[Tensor, Tensor, Tensor], None]
"""One update, from images, labels and groups."""


class Prompt(nn.Module):
    """A module of its own, batched in and out, as TorchJD's autogram needs."""

    def __init__(self, length: int, width: int) -> None:
        super().__init__()
        self.tokens = nn.Parameter(0.05 * torch.randn(length, width))

    def forward(self, class_tokens: Tensor) -> Tensor:
        return self.tokens.expand(len(class_tokens), -1, -1)


class PromptedViT(nn.Module):
    def __init__(self, vit: Any, length: int = 10, dropout: float = 0.1) -> None:
        super().__init__()
        self.vit = vit.requires_grad_(False)
        self.prompts = nn.ModuleList(Prompt(length, vit.embed_dim) for _ in vit.blocks)
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(vit.embed_dim, 2)

    def forward(self, images: Tensor) -> Tensor:
        tokens = self.vit._pos_embed(self.vit.patch_embed(2 * images - 1))
        patches = tokens.shape[1] - 1
        for block, prompt in zip(self.vit.blocks, self.prompts, strict=True):
            first = tokens[:, :1]
            added = self.dropout(prompt(first.detach()))
            tokens = block(torch.cat([first, added, tokens[:, -patches:]], dim=1))
        return self.head(self.vit.norm(tokens[:, 0]))


def load_vit(folder: str | Path, size: int) -> Any:
    return timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0, img_size=size)


def with_lora(vit: Any) -> nn.Module:
    config = peft.LoraConfig(r=16, lora_alpha=8, lora_dropout=0.1, target_modules=["qkv"])
    return nn.Sequential(peft.inject_adapter_in_model(config, vit), nn.Linear(vit.embed_dim, 2))


def solve(objective: Floats, rows: Floats, floors: Floats) -> Floats:
    """The best point of the simplex under the first row of `floors` that admits any."""
    for bounds in floors:
        result = linprog(-objective, -rows, -bounds, np.ones((1, len(objective))), [1.0])
        if result.success:
            return result.x
    return np.full(len(objective), 1 / len(objective))


def program(gram: Floats, losses: Floats) -> tuple[Floats, Floats, Floats]:
    """The paper's linear program with all of c at 1, and the stricter one to fall back on."""
    gram, shares = gram / np.abs(gram).max(), softmax(losses)
    gains = gram @ (shares * (losses - shares @ losses))
    return gains, gram, np.stack([np.where(losses == losses.max(), 0, gains), 0 * gains])


def weights_by_scipy(gram: Tensor, losses: Tensor) -> Tensor:
    weights = solve(*program(gram.double().cpu().numpy(), losses.detach().double().cpu().numpy()))
    return torch.tensor(weights).to(losses)


class Peer:
    """Its methods are the `Step`s that it can take. All but `erm` make the same update."""

    def __init__(self, model: nn.Module, lr: float = 1e-3) -> None:
        self.model = model.train()
        self.parameters = [p for p in model.parameters() if p.requires_grad]
        self.optimizer = torch.optim.SGD(self.parameters, lr, momentum=0.9)
        self.engine: Any = None

    def erm(self, images: Tensor, labels: Tensor, groups: Tensor) -> None:
        cross_entropy(self.model(images), labels).backward()
        self._update()

    def backward_passes(self, images: Tensor, labels: Tensor, groups: Tensor) -> None:
        """The authors' recipe: one forward pass, and a backward pass for each group."""
        means = _averaging(groups) @ cross_entropy(self.model(images), labels, reduction="none")
        rows = [torch.autograd.grad(mean, self.parameters, retain_graph=True) for mean in means]
        self._descend([torch.stack(parts) for parts in zip(*rows, strict=True)], means)

    def autojac(self, images: Tensor, labels: Tensor, groups: Tensor) -> None:
        """TorchJD's Jacobian, from a backward pass that is batched over the groups."""
        from torchjd.autojac import jac

        means = _averaging(groups) @ cross_entropy(self.model(images), labels, reduction="none")
        self._descend([*jac(means, self.parameters)], means)

    def autogram(self, images: Tensor, labels: Tensor, groups: Tensor) -> None:
        """TorchJD's Gram matrix of the examples, from one backward pass; a second one updates."""
        from torchjd.autogram import Engine

        self.engine = self.engine or Engine(self.model, batch_dim=0)
        losses = cross_entropy(self.model(images), labels, reduction="none")
        averaging = _averaging(groups)
        gram = averaging @ self.engine.compute_gramian(losses) @ averaging.T
        losses.backward(weights_by_scipy(gram, averaging @ losses) @ averaging)
        self._update()

    def _descend(self, jacobians: list[Tensor], losses: Tensor) -> None:
        flat = torch.cat([jacobian.flatten(1) for jacobian in jacobians], dim=1)
        weights = weights_by_scipy(flat @ flat.T, losses)
        for parameter, jacobian in zip(self.parameters, jacobians, strict=True):
            parameter.grad = torch.tensordot(weights, jacobian, dims=1)
        self._update()

    def _update(self) -> None:
        nn.utils.clip_grad_norm_(self.parameters, 1.0)
        self.optimizer.step()
        self.optimizer.zero_grad()


def _averaging(groups: Tensor) -> Tensor:
    members = groups == groups.unique()[:, None]
    return members / members.sum(1, keepdim=True)
