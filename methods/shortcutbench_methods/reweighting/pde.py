import math

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from shortcutbench import Method, Trainer
from shortcutbench_methods.reweighting.subsample import Indices, balanced_subset


class PDE(Method):
    """Progressive data expansion: warm up on a balanced subset, then add examples a few at a time.

    The warm-up is `subsample`. The rest of the budget is cut into `expansions` equal parts, and
    the first epoch to begin in each gains `expansion_size` unused examples, drawn at random. The
    optimiser keeps its momentum throughout. An epoch is one pass over the subset as it stands.

    Needs training groups. Deviations: the phases are shares of the budget, not counts of epochs,
    and the first expansion is like the others, whereas on CelebA the authors redraw the subset.
    """

    name = "pde"
    citation = "Deng, Yang, Mirzasoleiman and Gu, NeurIPS 2023, arXiv 2306.04949"
    needs_groups = True
    uses_sampler = False
    search_space = {
        "warmup_budget": {"uniform": [0.2, 0.6]},
        "expansion_size": {"choice": [10, 50]},
        "expansion_lr_scale": {"choice": [0.01, 1.0]},
    }

    warmup_budget: float = Field(default=0.5, gt=0, lt=1)
    expansions: PositiveInt = 16
    expansion_size: NonNegativeInt = 10
    expansion_lr_scale: PositiveFloat = 1.0
    """Multiplies the learning rate after the warm-up. The authors use 0.01 on Waterbirds."""

    _subset: Indices
    _reserve: Indices
    _warmup_steps: int
    """0 under a budget of epochs."""

    def setup(self, trainer: Trainer) -> None:
        groups = trainer.train.groups.cpu().numpy()
        self._subset = balanced_subset(groups, trainer.rng("subset"))
        unused = np.setdiff1d(np.arange(len(groups)), self._subset)
        self._reserve = trainer.rng("reserve").permutation(unused)
        self._warmup_steps = math.ceil(self.warmup_budget * trainer.total_steps)

    def plan(self, trainer: Trainer, epoch: int) -> Indices:
        due = expansions_due(trainer.spent(epoch), self.warmup_budget, self.expansions)
        trainer.lr_scale = self.expansion_lr_scale if due else 1.0
        rows = np.concatenate([self._subset, self._reserve[: due * self.expansion_size]])
        rows = trainer.rng("order", epoch).permutation(rows)
        if self._warmup_steps and not due:
            # Otherwise one warm-up epoch could outlast a short budget of steps.
            return rows[: max(1, self._warmup_steps - trainer.step) * trainer.batch_size]
        return rows


def expansions_due(spent: float, warmup: float, expansions: int) -> int:
    """How many expansions have been made once the share `spent` of the budget is gone."""
    parts = expansions * (spent - warmup) / (1 - warmup)
    # Rounded first, so that a boundary that falls exactly on an epoch is not missed by 1e-16.
    return max(0, math.floor(round(parts, 9)) + 1)
