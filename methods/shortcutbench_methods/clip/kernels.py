"""Random Fourier features, and the directions in them that depend most on given targets."""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

BANDWIDTH_SAMPLE = 4000
ROWS_AT_ONCE = 4096


class FourierFeatures(nn.Module):
    """Features whose inner products approximate a Gaussian kernel."""

    frequencies: Tensor
    phases: Tensor

    def __init__(self, width: int, count: int) -> None:
        super().__init__()
        self.register_buffer("frequencies", torch.zeros(width, count))
        self.register_buffer("phases", torch.zeros(count))

    def fit(self, inputs: Tensor, rng: np.random.Generator) -> Self:
        """Draw the features, for a variance of half the inputs' median squared distance."""
        sample = inputs[torch.from_numpy(rng.permutation(len(inputs))[:BANDWIDTH_SAMPLE])]
        distances = torch.pdist(sample)
        distances = distances[distances > 0]
        bandwidth = distances.median().item() / math.sqrt(2) if len(distances) else 1.0
        frequencies = rng.standard_normal(self.frequencies.shape) / bandwidth
        phases = rng.uniform(0, 2 * math.pi, len(self.phases))
        self.frequencies = torch.from_numpy(frequencies).to(inputs)
        self.phases = torch.from_numpy(phases).to(inputs)
        return self

    def forward(self, inputs: Tensor) -> Tensor:
        return math.sqrt(2 / len(self.phases)) * (inputs @ self.frequencies + self.phases).cos()


def dependent_directions(
    features: Tensor, targets: Sequence[tuple[float, Tensor]], gamma: float, rank: int
) -> Tensor:
    """The `rank` top solutions of B u = lambda C u, as float64 columns with u'C u = 1.

    With F the n centred rows of `features`, C = F'F + n gamma I. B sums, over the pairs of a weight
    and a target Q, that weight times F'Q Q'F scaled to a spectral norm of 1.
    """
    centred = features - features.mean(0)
    covariance = _inner(centred, centred)
    covariance.diagonal().add_(len(features) * gamma)
    factors, weights = [], []
    for weight, target in targets:
        cross = _inner(centred, target - target.mean(0))
        # A constant target gives zeros, which must stay zeros.
        norm = torch.linalg.matrix_norm(cross, 2).clamp(min=torch.finfo(cross.dtype).tiny)
        factors.append(cross / norm)
        weights.append(cross.new_full([cross.shape[1]], weight))
    # B has low rank, so after whitening it is enough to solve within the span of its factors.
    root = torch.linalg.cholesky(covariance)
    whitened = torch.linalg.solve_triangular(root, torch.cat(factors, dim=1), upper=False)
    basis, within = torch.linalg.qr(whitened)
    top = torch.linalg.eigh(within * torch.cat(weights) @ within.T).eigenvectors[:, -rank:]
    return torch.linalg.solve_triangular(root.T, basis @ top, upper=True)


def _inner(left: Tensor, right: Tensor) -> Tensor:
    """left' right in float64. Summed in slices, to bound the memory."""
    total = left.new_zeros(left.shape[1], right.shape[1], dtype=torch.float64)
    for rows, other_rows in zip(left.split(ROWS_AT_ONCE), right.split(ROWS_AT_ONCE), strict=True):
        total.addmm_(rows.double().T, other_rows.double())
    return total
