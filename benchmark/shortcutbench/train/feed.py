"""The training split, served as batches on the device."""

import zlib

import numpy as np
import torch

from shortcutbench.data.dataset import Split
from shortcutbench.data.pixels import PixelStage
from shortcutbench.train.batch import Batch
from shortcutbench.train.recipe import Recipe
from shortcutbench.train.sampler import Indices


class Feed:
    def __init__(
        self,
        split: Split,
        inputs: PixelStage,
        recipe: Recipe,
        seed: int,
        device: str,
        grant_groups: bool,
    ) -> None:
        self._inputs = inputs
        self._stored = inputs.open("train")
        self._recipe = recipe
        self._seed = seed
        # Groups without training examples drop out, so that the codes leave no gaps.
        self._group_codes = np.unique(split.groups, return_inverse=True)[1]
        self.labels = torch.tensor(split.labels, dtype=torch.int64, device=device)
        self.groups = torch.tensor(self._group_codes, device=device)
        self.granted_groups = self.groups if grant_groups else None

    def rng(self, purpose: str, index: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, zlib.crc32(purpose.encode()), index])

    def sample(self, epoch: int) -> Indices:
        rng = self.rng("sampler", epoch)
        return self._recipe.sampler.draw(self._group_codes, self._recipe.batch_size, rng)

    def batch(self, rows: Indices, step: int) -> Batch:
        device = self.labels.device
        augment = self.rng("augment", step) if self._recipe.augment else None
        inputs = self._inputs.prepare(torch.from_numpy(self._stored[rows]).to(device), augment)
        indices = torch.from_numpy(rows).to(device)
        groups = None if self.granted_groups is None else self.granted_groups[indices]
        return Batch(indices, inputs, self.labels[indices], groups)
