from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor

from shortcutbench import Sampler
from shortcutbench_methods.own_loop.criterion import codes


class EveryGroupSampler:
    """The batches of `group_dro` and `cpt`, in which every group has an equal share.

    `groups` has the group of every training example. Give the sampler to a DataLoader with the same
    `batch_size`. Each pass over it is a new epoch, unless `set_epoch` says which one it is.
    """

    def __init__(self, groups: ArrayLike | Tensor, batch_size: int, *, seed: int = 0) -> None:
        present, self._groups = np.unique(codes(groups, "groups").cpu(), return_inverse=True)
        if batch_size < len(present):
            raise ValueError(f"a batch of {batch_size} cannot hold all {len(present)} groups")
        self.batch_size, self._seed, self._epoch = batch_size, seed, 0

    def set_epoch(self, epoch: int) -> None:
        self._epoch = epoch

    def __iter__(self) -> Iterator[int]:
        rng = np.random.default_rng([self._seed, self._epoch])
        self._epoch += 1
        return iter(Sampler(name="every_group").draw(self._groups, self.batch_size, rng).tolist())

    def __len__(self) -> int:
        return -(-len(self._groups) // self.batch_size) * self.batch_size
