"""What one model gains and loses against another on the same examples."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array, vstack

from shortcutbench.evaluate.bootstrap import resample_metrics
from shortcutbench.evaluate.intervals import Interval, interval
from shortcutbench.evaluate.metrics import Metric
from shortcutbench.evaluate.paired import accuracy_differences
from shortcutbench.evaluate.predictions import Groups, Predictions
from shortcutbench.markup import markdown_table

OVERALL = "all examples"
MAX_LISTED = 30
"""A table of more groups keeps those with a clear change, and then the largest losses."""


@dataclass(frozen=True)
class Change:
    """Of the accuracy on a set of examples, or of a metric on all of them."""

    name: str
    size: int
    old: float
    new: float
    difference: Interval
    """New minus old, with its paired 95% interval."""
    higher_is_better: bool = True
    in_percent: bool = True

    @classmethod
    def of_metric(
        cls, metric: Metric, name: str, old: Predictions, new: Predictions, tried: int = 1
    ) -> Self | None:
        """None if it is undefined. `name` is the metric's, or METRIC.GROUP.

        The interval allows for `new` being the best by this metric of `tried` models.
        """
        everyone = np.ones(len(old.labels), bool)
        sample = resample_metrics([(new, everyone), (old, everyone)], [metric]).get(name)
        if sample is None or not sample.is_defined:
            return None
        after, before = sample.scores.tolist()
        span = metric.bounds[1] - metric.bounds[0]
        difference = interval(sample[:1], sample[1:], comparisons=tried).within(-span, span)
        declared = metric.higher_is_better, metric.in_percent
        return cls(name, len(everyone), before, after, difference, *declared)

    @property
    def is_gain(self) -> bool:
        """Whether the new model is clearly better."""
        return self.difference.low > 0 if self.higher_is_better else self.difference.high < 0

    @property
    def is_loss(self) -> bool:
        return self.difference.high < 0 if self.higher_is_better else self.difference.low > 0

    def __str__(self) -> str:
        unit = " points" * self.in_percent
        return f"from {self._shown(self.old)} to {self._shown(self.new)}, {self._lead(unit)}"

    def cells(self, old: str, new: str) -> dict[str, str]:
        """`old` and `new` head the models' columns."""
        return {
            "Group": self.name,
            "Difference": self._lead(),
            "Clearly": "better" if self.is_gain else "worse" if self.is_loss else "",
            old: self._shown(self.old),
            new: self._shown(self.new),
            "Examples": f"{self.size:,}",
        }

    def json(self) -> dict[str, Any]:
        own = {"name": self.name, "size": self.size, "old": self.old, "new": self.new}
        return own | {
            "difference": self.difference.value,
            "interval": [self.difference.low, self.difference.high],
            "better": self.is_gain,
            "worse": self.is_loss,
        }

    def _shown(self, score: float) -> str:
        return f"{score:.1%}" if self.in_percent else f"{score:.4g}"

    def _lead(self, unit: str = "") -> str:
        scale, form = (100, "+.1f") if self.in_percent else (1, "+.3g")
        own = self.difference
        value, low, high = (format(scale * n, form) for n in (own.value, own.low, own.high))
        return f"{value}{unit} [{low}, {high}]"


@dataclass(frozen=True, repr=False)
class Comparison:
    """A new model's accuracies beside an old one's, as fractions."""

    overall: Change
    groups: Sequence[Change]
    tolerance: float = 0
    """A loss of up to so much does not make the new model worse."""

    @classmethod
    def of(cls, old: Predictions, new: Predictions, tolerance: float = 0) -> Self:
        """In the groups and clusters of `new`. Groups with the same examples count once."""
        rows = np.split(new.groups.members.indices, new.groups.members.indptr[1:-1])
        filled = sorted({own.tobytes(): n for n, own in enumerate(rows) if len(own)}.values())
        members = vstack([csr_array(np.ones((1, len(new.labels)))), new.groups.members[filled]])
        sets = Groups([OVERALL, *(new.groups.names[n] for n in filled)], members.tocsr())
        before, after = ((sets.members @ own.correct / sets.sizes).tolist() for own in (old, new))
        differences = accuracy_differences(old.correct, new.correct, sets, new.clusters)
        overall, *groups = map(Change, sets.names, map(int, sets.sizes), before, after, differences)
        return cls(overall, groups, tolerance)

    @property
    def gained(self) -> list[Change]:
        """The accuracies that clearly rose."""
        return [change for change in (self.overall, *self.groups) if change.is_gain]

    @property
    def paid(self) -> list[Change]:
        """Those that clearly fell by more than the tolerance, with the surest loss first."""
        fallen = (c for c in (self.overall, *self.groups) if c.difference.high < -self.tolerance)
        return sorted(fallen, key=lambda change: change.difference.high)

    @property
    def is_worse(self) -> bool:
        """Whether the new model is clearly worse, overall or in a group."""
        return bool(self.paid)

    def __str__(self) -> str:
        by = f" by more than {100 * self.tolerance:g} points" * bool(self.tolerance)
        if paid := self.paid:
            more = f" So it is in {len(paid) - 1:,} more of the table's rows." * (len(paid) > 1)
            return f"The new model is clearly worse{by} on {paid[0].name}: {paid[0]}.{more}"
        # A gate that passes for want of examples should say so.
        least = min((self.overall, *self.groups), key=lambda change: change.difference.low)
        passed = f"The new model is not clearly worse{by}, overall or in any group."
        if (loss := -least.difference.low) <= 0:
            return passed
        return f"{passed} It could still lose up to {100 * loss:.1f} points on {least.name}."

    def json(self) -> dict[str, Any]:
        return {
            "worse": self.is_worse,
            "overall": self.overall.json(),
            "groups": [change.json() for change in self.groups],
        }

    def listed(self) -> tuple[list[Change], str]:
        """A table's rows, and a note if it lacks any."""

        def urgency(n: int) -> tuple[bool, float]:
            own = self.groups[n]
            return not (own.is_gain or own.is_loss), own.difference.value

        ranked = sorted(range(len(self.groups)), key=urgency)
        count = max(MAX_LISTED, sum(own.is_gain or own.is_loss for own in self.groups))
        note = f"Not listed: {len(ranked) - count:,} of the groups that show no clear change."
        rows = [self.overall, *(self.groups[n] for n in sorted(ranked[:count]))]
        return rows, note * (len(ranked) > count)

    def markdown(self, old: str = "Old", new: str = "New") -> str:
        """`old` and `new` head the models' columns."""
        rows, note = self.listed()
        return f"{markdown_table([change.cells(old, new) for change in rows])}\n\n{note}".strip()

    __repr__ = _repr_markdown_ = markdown
