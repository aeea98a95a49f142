from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor

from shortcutbench import Batch, Method, Trainer

Indices = NDArray[np.int64]
Shares = NDArray[np.float64]


class GERNE(Method):
    """Gradient extrapolation: step from a biased batch's gradient past a less biased one's.

    Both batches draw the classes equally often. The biased one keeps each class's own mix of
    groups, and the other moves the share `c` of the way from there to an even mix. The loss is
    (1 + beta) times the less biased batch's cross-entropy, minus beta times the biased one's.

    On average that moves the share c * (1 + beta) of the way, so above 1 it favours the small
    groups beyond balance. Past the paper's bound a large group would weigh less than nothing, and
    the loss would have no minimum. A larger `beta` is lowered to that bound, with a warning.

    Needs training groups, for which a source can stand in. Each step reads two batches of
    `train.batch_size`. Our choice: an even mix is over the groups that the class has examples of.
    It follows the published formulas, and has not been compared with the authors' code.
    """

    name = "gerne"
    citation = "Asaad, Shadaydeh and Denzler, ICCV 2025, arXiv 2503.13236"
    needs_groups = True
    uses_sampler = False
    search_space = {"beta": {"uniform": [0.75, 2.0]}}

    c: float = Field(default=0.5, gt=0, le=1)
    beta: float = Field(default=1.0, ge=-1)

    _beta: float
    _biased: "Draws"
    _less_biased: "Draws"

    def setup(self, trainer: Trainer) -> None:
        train = trainer.train
        natural, even = example_shares(train.labels.cpu().numpy(), train.groups.cpu().numpy())
        less_biased = natural + self.c * (even - natural)
        self._biased, self._less_biased = Draws.of(natural), Draws.of(less_biased)
        self._beta = min(self.beta, largest_beta(natural, less_biased))
        if self._beta < self.beta:
            trainer.warnings.append(
                f"beta was lowered to {self._beta:.3g}, past which a group's weight is negative."
            )
        if np.allclose(natural, even, atol=0):
            trainer.warnings.append(
                "no class has groups of unequal size, so its batches are alike."
            )

    def plan(self, trainer: Trainer, epoch: int) -> Indices:
        return self._less_biased.rows(len(trainer.train), trainer.rng("less biased", epoch))

    def loss(self, trainer: Trainer, batch: Batch) -> Tensor:
        rows = self._biased.rows(len(batch), trainer.rng("biased", trainer.step))
        biased = super().loss(trainer, trainer.draw(trainer.train, rows, "augment biased"))
        return (1 + self._beta) * super().loss(trainer, batch) - self._beta * biased


class Draws(NamedTuple):
    """With replacement. Unlike `rng.choice`, a draw does not go through all the examples."""

    edges: Shares

    @classmethod
    def of(cls, shares: Shares) -> Self:
        return cls(shares.cumsum()[:-1])

    def rows(self, count: int, rng: np.random.Generator) -> Indices:
        return self.edges.searchsorted(rng.random(count), side="right")


def example_shares(labels: Indices, groups: Indices) -> tuple[Shares, Shares]:
    """With the classes alike: if each keeps its mix of groups, and if its groups are alike too."""
    counts = np.zeros((labels.max() + 1, groups.max() + 1))
    np.add.at(counts, (labels, groups), 1)
    natural = 1 / counts.sum(1)[labels]
    even = 1 / (np.count_nonzero(counts, axis=1)[labels] * counts[labels, groups])
    return natural / natural.sum(), even / even.sum()


def largest_beta(biased: Shares, less_biased: Shares) -> float:
    """At which no example's expected weight is negative."""
    lost = biased - less_biased
    return float((less_biased[lost > 0] / lost[lost > 0]).min(initial=np.inf))
