"""The groups that a fix balances, and the split on which it is scored.

A group that was picked for a model's errors on some rows makes that model look bad on those rows,
and any other look good. So only the answers on a fix's training rows choose its groups.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from shortcutbench.audit.attributes import Gap, rank_attributes
from shortcutbench.audit.findings import Findings
from shortcutbench.audit.proportions import Mask, Rows
from shortcutbench.audit.slices import SliceSearch
from shortcutbench.data.clusters import draw_folds, numbered
from shortcutbench.data.vectors import Vectors

FOLDS = np.array(["train", "val", "train", "test"])
MIN_SCORED = 10
"""Of a group's examples in validation, and again in test."""
MAX_VALUES = 8
"""With more in a class, the worst group would be the unluckiest one."""
REST = "rest"


def draw_split(findings: Findings) -> NDArray[np.str_]:
    """For every example. Those that the model was trained on are for training."""
    examples, rows = findings.examples, findings.rows
    strata = 4 * examples.labels
    for own in findings.slices:
        strata[own.rows] |= 1
    if gap := findings.widest_gap:
        strata[gap.rows] = 4 * gap.label + 2
        strata[gap.rest] = 4 * gap.label + 3
    inputs, clusters = examples.inputs, examples.clusters
    if clusters is None and not (isinstance(inputs, Vectors) and inputs.encoder):
        clusters = numbered(np.array(inputs.identities()))  # Copies stay together.
    together = None if clusters is None else clusters[rows]
    places = np.full(len(strata), "train", FOLDS.dtype)
    places[rows] = FOLDS[draw_folds(strata[rows], together, len(FOLDS), np.random.default_rng(0))]
    if examples.clusters is not None and examples.trained is not None:
        places[np.isin(examples.clusters, examples.clusters[examples.trained])] = "train"
    return places


@dataclass(frozen=True)
class FixGroups:
    remark: str
    columns: Mapping[str, list[str]] = field(default_factory=dict)
    """They divide each class. An empty cell is unknown."""

    @classmethod
    def choose(
        cls, findings: Findings, deciding: Rows, min_size: int = MIN_SCORED * len(FOLDS)
    ) -> Self:
        """Only the answers on `deciding` are read. No part of a class is under `min_size`."""
        if findings.conclusion != "shortcut":
            return cls("The audit found no shortcut, so the groups are the classes.")
        clear = [own.values.keys() for own in findings.gaps if own.is_clear]
        for gap in rank_attributes(findings.examples.attributes, findings.outcomes, deciding):
            if gap.values.keys() in clear and (found := cls._of_gap(findings, gap, min_size)):
                return found
        return cls._of_slices(findings, deciding, min_size) or cls(
            f"What the audit found has under {min_size} examples, which is too few to score, so "
            "the groups are the classes. Label more examples like them."
        )

    @property
    def are_all_known(self) -> bool:
        return not any("" in values for values in self.columns.values())

    def names(self, findings: Findings) -> list[str]:
        """Each example's group, or an empty name."""
        labels = [findings.examples.classes[label] for label in findings.examples.labels]
        cells = zip(labels, *self.columns.values(), strict=True)
        return [" / ".join(own) * all(own) for own in cells]

    @classmethod
    def _of_gap(cls, findings: Findings, gap: Gap, min_size: int) -> Self | None:
        columns = {name: findings.examples.attributes[name].names() for name in gap.values}
        whole = cls(f"Each class is divided by {' and '.join(columns)}.", columns)
        names = np.array(whole.names(findings), object)
        sizes = Counter(filter(None, names[findings.rows])).values()
        if min(sizes) >= min_size and len(sizes) <= MAX_VALUES * len(findings.classes):
            return whole
        fits = [np.array(columns[name], object) == value for name, value in gap.values.items()]
        inside = _large_parts(findings, np.all(fits, axis=0), names != "", min_size)
        if not inside[gap.rows].any():
            return None
        values = np.where(names == "", "", np.where(inside, "_".join(gap.values.values()), REST))
        remark = f"The groups are the examples of each class with {gap.condition}, and its rest."
        return cls(remark, {"_".join(columns): values.tolist()})

    @classmethod
    def _of_slices(cls, findings: Findings, deciding: Rows, min_size: int) -> Self | None:
        labels, expected = findings.examples.labels, {own.label for own in findings.slices}
        inside = np.zeros(len(labels), bool)
        for own in SliceSearch(findings.candidates, findings.outcomes, deciding).slices(expected):
            inside |= own.holds & (labels == own.label)
        if not (inside := _large_parts(findings, inside, np.ones_like(inside), min_size)).any():
            return None
        remark = "The groups are each class's slices, and its rest."
        return cls(remark, {"slice": np.where(inside, "slice", REST).tolist()})


def _large_parts(findings: Findings, inside: Mask, known: Mask, min_size: int) -> Mask:
    """`inside`, in the classes where it and the rest both have so many audited examples."""

    def is_large(rows: Any) -> bool:
        return np.bincount(inside[rows[known[rows]]], minlength=2).min() >= min_size

    large = [label for label, rows in findings.classes.items() if is_large(rows)]
    return inside & np.isin(findings.examples.labels, large)
