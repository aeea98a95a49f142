"""The splits that a table does not give, drawn from its training rows."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from shortcutbench import InputError, warn
from shortcutbench_datasets._shared.holding_out import hold_out
from shortcutbench_datasets.table.clusters import Clusters
from shortcutbench_datasets.table.groups import Grouping


@dataclass(frozen=True)
class Draw:
    path: Path
    val_share: float
    test_share: float
    seed: int
    clusters: Clusters | None

    def completed(
        self, stated: list[str] | None, identify: Callable[[], list[str]], grouping: Grouping
    ) -> list[str]:
        """Each row's split. `identify` gives each row a text that only its copies share."""
        if stated and self.clusters:
            self.clusters.check(stated)
        if stated and "val" in stated:
            return stated
        if stated:
            message = "%s has no val split, so %.0f%% of train is held out as one."
            warn(message, self.path, 100 * self.val_share)
        shares = {"val": self.val_share, "test": 0 if stated else self.test_share}
        places = np.array(stated or ["train"] * len(grouping.codes), dtype=object)
        pool = np.flatnonzero(places == "train")
        identities = identify()
        units = [identities[row] for row in pool.tolist()] if stated else identities
        # The rows that are in no group are stratified by class.
        strata = np.where(grouping.codes < 0, -1 - grouping.labels, grouping.codes)[pool]
        if self.clusters:
            units = self.clusters.units(pool, units)
            # A unit counts for its lowest stratum, which is thus its rarest.
            _, strata, sizes = np.unique(strata, return_inverse=True, return_counts=True)
            strata = sizes.argsort(kind="stable").argsort()[strata]
        places[pool] = hold_out(units, strata, shares, self.seed)
        if "val" not in places:
            kind = f"values of {self.clusters.column}" if self.clusters else "inputs"
            raise InputError(
                f"{self.path}: no group has two different {kind}, so nothing can be held out. "
                "Check the label and attribute columns, or give a split column."
            )
        return places.tolist()
