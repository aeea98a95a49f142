"""A row that takes the values which another row's search chose, as an ablation should."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from shortcutbench.config.axes import Point, describe_axes, fill_in
from shortcutbench.config.run_settings import RunReader, RunSettings
from shortcutbench.config.sweep_file import Sweep
from shortcutbench.config.tree import Node
from shortcutbench.records.config import GIVEN
from shortcutbench.records.flat import flatten
from shortcutbench.records.naming.patterns import matches
from shortcutbench.train.trial import Trial


@dataclass(frozen=True)
class InheritingRow:
    tree: Node
    parent: int
    """The position of the row that it inherits from."""
    shared: set[str]
    """The axes that both rows have, with the same range or options."""

    @classmethod
    def of(cls, sweep: Sweep, position: int, plan: Callable[[RunSettings], list[Trial]]) -> Self:
        run, tree = sweep.rows[position][0], sweep.trees[position]
        error = run.tree.find("inherit").location.error
        firsts = {at: plan(row[0])[0] for at, row in enumerate(sweep.rows) if not row[0].inherit}
        found = [
            at
            for at, trial in firsts.items()
            if matches(str(run.inherit), {"groups": GIVEN} | flatten(trial.values()))
        ]
        if len(found) != 1:
            raise error(
                f"inherit: {len(found)} of the other rows match {run.inherit!r}. Name one, as in "
                "`cpt` or `cpt, c=[1, 1, 1, 1]`."
            )
        own, parent = plan(run)[0], firsts[found[0]]
        if (own.select[0], own.validation_groups) != (parent.select[0], parent.validation_groups):
            raise error(
                "inherit: that row is selected by another rule or on other groups, so its "
                "choice says little about this one. Make them alike."
            )
        theirs = describe_axes(sweep.trees[found[0]])
        shared = {path for path, axis in describe_axes(tree).items() if theirs.get(path) == axis}
        if not shared:
            raise error("inherit: the two rows share no searched setting. Remove it.")
        return cls(tree, found[0], shared)

    def configurations(self, chosen: Point, sweep: Sweep) -> list[RunSettings]:
        """Its other axes are searched as usual."""
        inherited = {path: chosen[path] for path in self.shared}
        draws = sweep.search.draws if describe_axes(self.tree).keys() - self.shared else 1
        points = (sweep.search.point(self.tree, n) | inherited for n in range(draws))
        return [RunReader().read(fill_in(self.tree, point)) for point in points]
