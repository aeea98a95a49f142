"""A user's table of examples. It is read before any model loads, so that mistakes show at once."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Self, cast

import numpy as np

from shortcutbench.audit.attributes import Attribute
from shortcutbench.audit.examples import AuditedExamples, as_given, check_count
from shortcutbench.audit.proportions import Mask, Rows
from shortcutbench.audit.request import AuditRequest, refuse
from shortcutbench.data.column_rules import ColumnRules
from shortcutbench.data.data_table import DataTable
from shortcutbench.data.images import ImageFiles
from shortcutbench.data.inputs import Inputs, Modality
from shortcutbench.data.tables.frames import NamedFrame
from shortcutbench.data.tables.reading import read_columns
from shortcutbench.data.vectors import Vectors
from shortcutbench.errors import InputError, suggest
from shortcutbench.evaluate.answers import answer_columns
from shortcutbench.export.answers import read_inputs, read_labels
from shortcutbench.inputs.types.base import InputSpec
from shortcutbench.preprocessing.warnings import warn

SPLIT, EVERY_SPLIT = "split", "all"
TRAINING_SPLITS = ("train", "training")


@dataclass(frozen=True)
class AuditedTable:
    path: Path
    modality: Modality
    columns: Sequence[str]
    label: str
    rows: DataTable
    rules: ColumnRules
    attributes: Mapping[str, Attribute]
    keep_together: str | None
    clusters: Rows | None
    said_trained: Mask
    """The rows whose split is train."""
    root: Path | None
    vectors: Vectors | None = None
    """The inputs, if no model says how to make them from `columns`."""

    @classmethod
    def read(
        cls,
        request: AuditRequest,
        modality: Modality,
        columns: Sequence[str],
        training: Mapping[str, Any],
    ) -> Self:
        """The settings of the model's `training` data say what the request does not."""
        if not (source := request.table):
            raise InputError(f"give a table of labelled examples after {request.model}.")
        if modality != "images":
            refuse(modality, {"root": request.root, "encoder": request.encoder})
        check_count(request.attributes)
        rules, label = request.rules.over(training), request.label or training.get("label", "label")
        together = request.keep_together or training.get("keep_together")
        split = SPLIT if training.get(SPLIT, "none") == "none" else training[SPLIT]
        chosen = None if request.split == EVERY_SPLIT else request.split
        file = None
        if modality == "vectors" and columns[0].lower().endswith(".npy"):
            file, columns = Path(columns[0]), []
        patterns = [name for name in request.features if "*" in name]
        columns = [name for name in columns if name not in patterns]
        given = request.prediction, request.probabilities
        answers, beside = ([], []) if request.model else answer_columns(*given)
        _check_roles([*columns, *request.attributes], label, answers)
        needed = [*columns, label, *request.attributes, *answers]
        needed += filter(None, [request.keep_together, chosen and split])
        optional = [name for name in (split, together, *beside) if name and name not in needed]
        lists = columns if modality == "vectors" and not request.features else []
        rows = _read(source, [*dict.fromkeys(needed)], optional + patterns, lists)
        path = Path(source.name) if isinstance(source, NamedFrame) else source
        if request.features:
            columns += _matched(rows, patterns, [*needed, *optional])
            columns = _usable(rows, columns, rules)

        vectors = _from_file(file, rows) if file else None
        if chosen:
            splits = [*map(str.lower, rows[split].texts())]
            if chosen.lower() not in splits:
                raise InputError(f"--split: {path} has no {chosen!r}. {suggest(chosen, {*splits})}")
            rows = rows.take(np.array(splits) == chosen.lower())
        classes = rules.classes(rows[label])
        rows = rows.with_texts(label, classes.by_row())
        rows = rows.without(classes.codes < 0, "without a label")
        if vectors:
            vectors = vectors[rows.positions]
        elif request.features:
            vectors = _encoded(rows, columns, rules)
        elif modality == "vectors" and not request.model:
            vectors = Vectors.from_embeddings(rows, columns[0])
        known = {name: Attribute.of_column(rows[name], rules) for name in request.attributes}
        together = together if together and together in rows else None
        clusters = rules.clusters(rows[together]) if together else None
        splits = rows[split].texts() if split in rows else [""] * len(rows)
        # Splits that are numbered count from the training split, as in SubpopBench.
        names = ("0",) if {*splits} == {"0", "1", "2"} else TRAINING_SPLITS
        trained = np.isin([*map(str.lower, splits)], names)
        grouping = rules, known, together, clusters
        return cls(path, modality, columns, label, rows, *grouping, trained, request.root, vectors)

    def examples(self, spec: InputSpec, classes: Sequence[str]) -> AuditedExamples:
        """As a model with this input and these classes reads them."""
        labels, inputs = read_labels(self.rows[self.label], classes), self._inputs(spec)
        rows = [*self.rows]
        names = [f"{row.path.name}, {row.unit} {row.line}" for row in rows]
        given = [
            as_given([row.cells[column] for column in self.columns] or [name])
            for row, name in zip(rows, names, strict=True)
        ]
        if self.modality == "images":
            names = [*map(str, given)]
            if all(Path(name).is_absolute() for name in names):
                shared = os.path.commonpath([Path(name).parent for name in names])
                names = [os.path.relpath(name, shared) for name in names]
        described = classes, labels, self.attributes
        return AuditedExamples(
            str(self.path), inputs, given, names, *described, clusters=self.clusters
        )

    def with_its_scale(self, spec: InputSpec) -> InputSpec:
        """For a model that knows no scale for 16-bit images, it is measured as a sweep would."""
        if self.modality != "images":
            return spec
        train, inputs = np.flatnonzero(self.said_trained), cast(ImageFiles, self._inputs(spec))
        bits = (inputs.take(train) if len(train) else inputs).bits_in_use()
        return spec.model_copy(update={"bits": bits})

    def _inputs(self, spec: InputSpec) -> Inputs:
        if not self.vectors:
            folder = self.root or (self.path if self.path.is_dir() else self.path.parent)
            return read_inputs(self.rows, self.columns, folder, self.modality, spec)
        if self.vectors.width != spec.size:
            raise InputError(
                f"--embedding: the vectors have {self.vectors.width} numbers, and the model "
                f"reads {spec.size}. Give those of the embedding model that it was trained on."
            )
        return self.vectors


def _read(
    source: Path | NamedFrame, needed: list[str], optional: list[str], lists: Sequence[str]
) -> DataTable:
    if isinstance(source, NamedFrame):
        return source.read(needed, optional)
    return read_columns(source, needed, optional=optional, lists=lists)


def _check_roles(inputs: Sequence[str], label: str, answers: Sequence[str]) -> None:
    roles = dict.fromkeys(answers, "the model's answer") | {label: "the label"}
    for name, role in roles.items():
        if name.lower() in map(str.lower, inputs):
            raise InputError(f"{name} is {role}, so it can be no input or attribute too.")
    if label.lower() in map(str.lower, answers):
        raise InputError(f"{label} is the label, so it cannot be the model's answer too.")


def _matched(rows: DataTable, patterns: Sequence[str], others: Sequence[str]) -> list[str]:
    def fits(name: str, pattern: str) -> bool:
        return name == pattern or fnmatchcase(name.lower(), pattern.lower())

    free = [name for name in rows.columns if not any(fits(name, other) for other in others)]
    for pattern in (own for own in patterns if not any(fits(name, own) for name in free)):
        raise InputError(f"{rows.path}: no further column matches {pattern!r}. Correct it.")
    return [name for name in free if any(fits(name, pattern) for pattern in patterns)]


def _usable(rows: DataTable, columns: Sequence[str], rules: ColumnRules) -> list[str]:
    flaws = {name: rules.flaw(rows[name]) for name in columns}
    left_out = ", ".join(f"{name} ({flaw})" for name, flaw in flaws.items() if flaw)
    if all(flaws.values()):
        raise InputError(f"{rows.path}: no rule can use {left_out:.300}. Name other columns.")
    if left_out:
        warn("%s: no rule uses %.300s.", rows.path, left_out)
    return [name for name, flaw in flaws.items() if not flaw]


def _encoded(rows: DataTable, columns: Sequence[str], rules: ColumnRules) -> Vectors:
    typed = {name: rules.feature(rows[name]) for name in columns}
    words = [name for name, own in typed.items() if not own.holds_numbers]
    table = DataTable(typed, rows.places, rows.positions)
    return Vectors.from_columns(table, columns, range(len(rows)), [*words, *rules.categorical])


def _from_file(file: Path, rows: DataTable) -> Vectors:
    if len(vectors := Vectors.from_file(file)) != len(rows):
        raise InputError(
            f"{file} has {len(vectors):,} rows, and {rows.path} has {len(rows):,}. Give a vector "
            "for each of the table's rows, in its order."
        )
    return vectors
