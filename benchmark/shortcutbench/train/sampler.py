"""Which training examples make up an epoch, and in what order."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import NonNegativeFloat, PositiveInt

from shortcutbench.settings import Settings

Indices = NDArray[np.int64]
Strata = Literal["classes", "groups", "environments"]


class Sampler(Settings):
    """How batches are drawn, from N examples in groups of size n_g.

    - `natural`: every example once an epoch, shuffled.
    - `balanced`: N draws with replacement, each example weighted (N / n_g) ** power.
    - `every_group`: one place in each batch for every group, and the other places shared out in
      the proportions of `balanced`, as exactly as whole numbers allow.
    - `n_groups`: each batch holds `n` groups in equal parts. They are drawn without replacement,
      in the proportions of `balanced`.
    - `class_balanced`: as `balanced`, with the classes in the place of the groups.
    - `every_environment`: as `every_group`, with the environments in the place of the groups.
    """

    name: Literal[
        "natural", "balanced", "every_group", "n_groups", "class_balanced", "every_environment"
    ]
    power: NonNegativeFloat = 1.0
    n: PositiveInt = 4

    @property
    def needs_groups(self) -> bool:
        return self.strata != "classes"

    @property
    def strata(self) -> Strata:
        """What `draw` tells examples apart by."""
        if self.name in ("natural", "class_balanced"):
            return "classes"
        return "environments" if self.name == "every_environment" else "groups"

    def unused(self) -> set[str]:
        return {"natural": {"power", "n"}, "n_groups": set()}.get(self.name, {"n"})

    def draw(self, groups: Indices, batch_size: int, rng: np.random.Generator) -> Indices:
        """One epoch's example indices. The codes in `groups` must leave no gaps."""
        if self.name == "natural":
            return rng.permutation(len(groups))
        sizes = np.bincount(groups)
        shares = (sizes / sizes.min()) ** (1 - self.power)
        shares /= shares.sum()
        batches = -(-len(groups) // batch_size)
        if self.name in ("balanced", "class_balanced"):
            drawn_groups = rng.choice(len(sizes), size=len(groups), p=shares)
        elif self.name == "n_groups":
            n = min(self.n, len(sizes))
            chosen = (rng.choice(len(sizes), n, replace=False, p=shares) for _ in range(batches))
            drawn_groups = np.concatenate([np.resize(some, batch_size) for some in chosen])
        else:
            drawn_groups = _fill_batches(shares, batches, batch_size, rng).ravel()
        by_group = np.argsort(groups, kind="stable")
        starts = sizes.cumsum() - sizes
        return by_group[starts[drawn_groups] + rng.integers(sizes[drawn_groups])]


def _fill_batches(
    shares: NDArray[np.float64], batches: int, batch_size: int, rng: np.random.Generator
) -> Indices:
    """The group of each place in each batch."""
    spare = batch_size - len(shares)
    # Evenly spaced points with a random offset round each group's share without bias.
    points = (np.arange(spare) + rng.random((batches, 1))) / max(spare, 1)
    shared_out = np.searchsorted(shares.cumsum()[:-1], points, side="right")
    reserved = np.tile(np.arange(len(shares)), (batches, 1))
    return rng.permuted(np.hstack([reserved, shared_out]), axis=1)
