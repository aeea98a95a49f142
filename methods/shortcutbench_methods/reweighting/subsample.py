import numpy as np
from numpy.typing import NDArray

from shortcutbench import Method, Trainer

Indices = NDArray[np.int64]


class Subsample(Method):
    """ERM on a fixed subset in which every group is as small as the smallest.

    The seed draws the subset once, without replacement. An epoch is one pass over it, so a budget
    in epochs buys fewer steps than it does for ERM.

    Needs training groups.
    """

    name = "subsample"
    citation = "Sagawa, Raghunathan, Koh and Liang, ICML 2020, arXiv 2005.04345"
    needs_groups = True
    uses_sampler = False

    _subset: Indices

    def setup(self, trainer: Trainer) -> None:
        self._subset = balanced_subset(trainer.train.groups.cpu().numpy(), trainer.rng("subset"))

    def plan(self, trainer: Trainer, epoch: int) -> Indices:
        return trainer.rng("order", epoch).permutation(self._subset)


def balanced_subset(groups: Indices, rng: np.random.Generator) -> Indices:
    """Distinct positions in `groups`: of each code there, as many as the rarest one has."""
    members = [np.flatnonzero(groups == group) for group in np.unique(groups)]
    size = min(map(len, members))
    return np.concatenate([rng.choice(rows, size, replace=False) for rows in members])
