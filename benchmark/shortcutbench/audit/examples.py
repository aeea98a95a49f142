"""The labelled examples that are audited: a table's rows, or a split of a trial's own data."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from shortcutbench.audit.attributes import Attribute
from shortcutbench.audit.proportions import Mask, Rows
from shortcutbench.data.collapse import Collapse
from shortcutbench.data.images import ImageFiles
from shortcutbench.data.inputs import Inputs
from shortcutbench.data.splits import Data, Split
from shortcutbench.data.texts import Texts
from shortcutbench.data.vectors import Vectors
from shortcutbench.errors import InputError, suggest
from shortcutbench.inputs.types import INPUT_TYPES

MAX_ATTRIBUTES = 8
CHANCE_MARGIN = 3
MIN_DISTINCT = 0.9
"""With a lower share of distinct inputs, two equal ones are more likely two people than a copy."""


@dataclass(frozen=True)
class AuditedExamples:
    source: str
    inputs: Inputs
    given: Sequence[str | list[str]]
    """Each input as its table wrote it: a cell, or a list of several."""
    names: Sequence[str]
    """By which a person finds each one again."""
    classes: Sequence[str]
    labels: Rows
    attributes: Mapping[str, Attribute] = field(default_factory=dict)
    collapse: Collapse | None = None
    clusters: Rows | None = None
    """The examples that count as one draw, such as a patient's."""
    trained: Mask | None = None
    """Those that the model was trained on. They are not audited, but a fix may train on them."""
    notes: Sequence[str] = ()

    @cached_property
    def audited(self) -> Rows:
        everything = np.arange(len(self.labels))
        return everything if self.trained is None else everything[~self.trained]

    def without(self, trained: Mask, reason: str) -> Self:
        """`reason` follows "since", and tells how it is known that they were trained on."""
        if trained.all():
            raise InputError(
                f"no example of {self.source} can be audited, since {reason}. Give other examples, "
                "or add --split all."
            )
        count = f"{trained.sum():,} of the {len(trained):,} examples"
        note = f"The audit leaves out {count}, since {reason}."
        return replace(self, trained=trained, notes=[*self.notes, note]) if trained.any() else self

    def copies_of(self, training: Split, is_among: bool) -> Mask | None:
        """None if it cannot be told. `is_among` says that all of `training` is surely here."""
        known, own = training.inputs.identities(), self.inputs.identities()
        if len(distinct := {*known}) >= MIN_DISTINCT * len(known):
            found = np.array([identity in distinct for identity in own])
            # Rows of columns can be equal by chance, about twice as often as within training.
            by_chance = 2 * len(own) * (len(known) - len(distinct) + 1) / len(known)
            are_rows = isinstance(self.inputs, Vectors) and self.inputs.encoder
            is_chance = are_rows and found.sum() < min(CHANCE_MARGIN * by_chance, len(own) / 2)
            return found & (is_among or not is_chance)
        if not is_among:
            return None
        left, copies = Counter(zip(known, training.labels.tolist(), strict=True)), []
        for example in zip(own, self.labels.tolist(), strict=True):
            copies.append(left[example] > 0)
            left[example] -= 1
        return np.array(copies)

    @classmethod
    def of_split(cls, data: Data, dataset: str, name: str, wanted: Sequence[str]) -> Self:
        """With the `wanted` attributes, or else all that the dataset has."""
        split, known = data.splits[name], attributes_of(data)
        for absent in (attribute for attribute in wanted if attribute not in known):
            raise InputError(f"--attribute: {dataset} has no {absent!r}. {suggest(absent, known)}")
        check_count(wanted or [*known])
        attributes = {
            attribute: Attribute.of_names([values[g] if g >= 0 else "" for g in split.groups])
            for attribute, values in known.items()
            if attribute in (wanted or known)
        }
        inputs, names = split.inputs, split.ids
        if isinstance(inputs, ImageFiles):
            start = os.path.commonpath([path.parent for path in inputs.paths])
            names = [str(path.relative_to(start)) for path in inputs.paths]
        given: Sequence[str | list[str]] = names
        if isinstance(inputs, Texts):
            given = [*map(as_given, INPUT_TYPES["texts"].examples(inputs, range(len(inputs))))]
        classes = split.collapse.classes if split.collapse else data.classes
        source = f"the {name} split of {dataset}"
        described = split.labels, attributes, split.collapse, split.clusters
        return cls(source, inputs, given, names, classes, *described)


def attributes_of(data: Data) -> Mapping[str, Sequence[str]]:
    """Those that vary, each with its value in every group."""
    named = data.named_attributes or {"attribute": [*data.groups.values()]}
    return {name: values for name, values in named.items() if len({*values}) > 1}


def as_given(cells: list[str]) -> str | list[str]:
    return cells if cells[1:] else cells[0]


def check_count(attributes: Sequence[str]) -> None:
    if len(attributes) > MAX_ATTRIBUTES:
        raise InputError(
            f"there are {len(attributes)} attributes, and the limit is {MAX_ATTRIBUTES}. Name "
            "fewer with --attribute."
        )
