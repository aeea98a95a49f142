"""The base of the methods whose updates read no batch, and whose number is their own."""

from math import ceil

import numpy as np
from numpy.typing import NDArray

from shortcutbench import Method, Trainer

MIN_EPOCHS = 10
"""Each ends in an evaluation, and these methods depend on stopping early."""


class FullBatch(Method):
    uses_sampler = False

    def count_epochs(self, trainer: Trainer, budget: int) -> int:
        return max(budget, MIN_EPOCHS)

    def plan(self, trainer: Trainer, epoch: int) -> NDArray[np.int64]:
        """One example, which `step` ignores: the cheapest plan that makes an epoch one step."""
        return np.zeros(1, dtype=np.int64)


def due_updates(trainer: Trainer, total: int) -> range:
    """This step's part of them. Rounded up, so that no evaluation comes before the first."""
    done, due = (ceil(total * (trainer.step + n) / trainer.total_steps) for n in (0, 1))
    return range(done, due)
