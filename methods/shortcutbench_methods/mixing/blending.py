"""Pairing the examples of a batch, and blending each with its partner."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot


def same(codes: Tensor) -> Tensor:
    """A square mask of the pairs of examples that have the same code."""
    return codes[:, None] == codes


def draw_partners(allowed: Tensor, rng: np.random.Generator) -> Tensor:
    """For each row of a square mask, one of its columns at random; if it has none, the row."""
    lots = torch.as_tensor(rng.random(allowed.shape), device=allowed.device)
    themselves = torch.arange(len(allowed), device=allowed.device)
    return lots.where(allowed, -1).argmax(1).where(allowed.any(1), themselves)


def draw_shares(alpha: float, like: Tensor, rng: np.random.Generator) -> Tensor:
    """A number from Beta(alpha, alpha) for each row of `like`."""
    return torch.from_numpy(rng.beta(alpha, alpha, len(like))).to(like)


def blend(own: Tensor, other: Tensor, shares: Tensor) -> Tensor:
    """Row by row, shares * own + (1 - shares) * other."""
    return other.lerp(own, shares.view(-1, *[1] * (own.ndim - 1)))


def blend_codes(codes: Tensor, partners: Tensor, shares: Tensor, count: int) -> Tensor:
    """Soft targets of shape (examples, count)."""
    targets = one_hot(codes, count).to(shares)
    return blend(targets, targets[partners], shares)


def cutmix(
    own: Tensor, other: Tensor, shares: Tensor, rng: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """Paste a box of `other` over 1 - shares of each image. Also gives the shares really kept.

    The two differ because boxes consist of whole pixels, and are cut off at the image's edge.
    """

    def spans(size: int) -> Tensor:
        centres = torch.from_numpy(rng.uniform(0, size, (len(own), 1))).to(own)
        pixels = torch.arange(size, device=own.device) + 0.5
        return (pixels - centres).abs() < size * (1 - shares[:, None]).sqrt() / 2

    boxes = spans(own.shape[2])[:, :, None] & spans(own.shape[3])[:, None, :]
    return other.where(boxes[:, None], own), 1 - boxes.to(own).mean((1, 2))
