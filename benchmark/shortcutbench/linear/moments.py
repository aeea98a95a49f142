"""The mean and principal components of features, found without a copy of them."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import torch
from torch import Tensor

from shortcutbench.errors import InputError

CHUNK_NUMBERS = {"cpu": 2**20, "cuda": 2**26}
"""The most numbers in a temporary tensor: few enough for a CPU's cache, and enough for a GPU."""
FEWEST_ROWS = 256
WIDEST_EXACT = 1024
"""For wider features, the whole covariance costs more than it saves."""
POWER_STEPS = 4


def chunks(features: Tensor, numbers_per_row: int = 0) -> Iterator[slice]:
    """Slices of the rows, for work that makes that many numbers of each."""
    limit = CHUNK_NUMBERS.get(features.device.type, CHUNK_NUMBERS["cpu"])
    size = max(FEWEST_ROWS, limit // max(features.shape[1], numbers_per_row))
    return (slice(start, start + size) for start in range(0, len(features), size))


class Moments(NamedTuple):
    """Of each column."""

    mean: Tensor
    variance: Tensor

    @classmethod
    def of(cls, features: Tensor, weights: Tensor | None = None) -> Self:
        shares = _shares(features, weights).double()
        mean, variance = shares.new_zeros(2, features.shape[1])
        for rows in chunks(features):
            mean += shares[rows] @ features[rows].double()
        for rows in chunks(features):
            variance += shares[rows] @ (features[rows] - mean).square()
        if not variance.to(features).isfinite().all():
            raise InputError("some features are too large to square, or not finite. Rescale them.")
        return cls(mean.to(features), variance.to(features))

    @property
    def scale(self) -> Tensor:
        """A constant column, such as a dead unit, keeps its own."""
        deviation = self.variance.sqrt()
        return deviation.where(deviation > 1e-6, 1)

    def standardized(self, features: Tensor) -> Tensor:
        return (features - self.mean) / self.scale

    def on_raw_features(self, heads: Tensor) -> Tensor:
        """The heads that do to features what these do to standardised ones."""
        weights = heads[..., :-1] / self.scale
        return torch.cat([weights, heads[..., -1:] - weights @ self.mean[:, None]], dim=-1)


def principal_axes(
    features: Tensor, mean: Tensor, count: int, weights: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The largest variances in falling order, and their directions, of shape (width, count)."""
    width, roots = features.shape[1], _shares(features, weights).sqrt()

    def covariance_times(basis: Tensor | None) -> Tensor:
        product = features.new_zeros(width, width if basis is None else basis.shape[1])
        for rows in chunks(features):
            centred = (features[rows] - mean) * roots[rows, None]
            product.addmm_(centred.T, centred if basis is None else centred @ basis)
        return product

    if width <= max(WIDEST_EXACT, 2 * count):
        variances, axes = torch.linalg.eigh(covariance_times(None))
    else:
        start = torch.randn(width, count + 16, generator=torch.Generator().manual_seed(0))
        basis = start.to(features)
        for _ in range(POWER_STEPS):
            basis = torch.linalg.qr(covariance_times(basis)).Q
        variances, turn = torch.linalg.eigh(basis.T @ covariance_times(basis))
        axes = basis @ turn
    return variances.flip(0)[:count].clamp(min=0), axes.flip(1)[:, :count]


def _shares(features: Tensor, weights: Tensor | None) -> Tensor:
    own = features.new_ones(len(features)) if weights is None else weights
    return own / own.sum()
