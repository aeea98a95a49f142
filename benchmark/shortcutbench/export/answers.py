"""A model's answers on a table, whatever kind of model gave them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from shortcutbench.data.data_table import DataTable
from shortcutbench.data.images import ImageFiles
from shortcutbench.data.inputs import Inputs, Modality
from shortcutbench.data.splits import Codes
from shortcutbench.data.texts import Texts
from shortcutbench.data.vectors import Vectors
from shortcutbench.errors import InputError, suggest
from shortcutbench.evaluate.predictions import log_softmax
from shortcutbench.inputs.types import INPUT_TYPES
from shortcutbench.inputs.types.base import InputSpec
from shortcutbench.preprocessing.columns.column import Column
from shortcutbench.preprocessing.columns.names import find_names

DIGITS = 6


@dataclass(frozen=True)
class Answers:
    classes: Sequence[str]
    predictions: Codes
    """Each example's index into `classes`."""
    probabilities: NDArray[np.float64] | None = None
    """Of shape (examples, classes), if the model gives any."""

    @classmethod
    def of_logits(
        cls, classes: Sequence[str], logits: NDArray[np.floating], offsets: Any = 0
    ) -> Self:
        """`logits` include a threshold's `offsets`, which the probabilities leave out."""
        for row in np.flatnonzero(~np.isfinite(logits).all(axis=1)):
            raise InputError(
                f"the model's output for example {row + 1:,} is not finite. Check its weights."
            )
        return cls(classes, logits.argmax(axis=1), softmax(logits - offsets))

    def names(self) -> list[str]:
        return [self.classes[code] for code in self.predictions]


def softmax(logits: NDArray[np.floating]) -> NDArray[np.float64]:
    return np.exp(log_softmax(logits), dtype=np.float64, order="C")


def answer_columns(
    classes: Sequence[str], logits: NDArray[np.float32], offsets: NDArray[np.float32]
) -> dict[str, list[Any]]:
    """What `bench predict` and the MLflow model give. `logits` include a threshold's `offsets`."""
    answers = Answers.of_logits(classes, logits, offsets)
    assert answers.probabilities is not None
    by_class = zip(classes, answers.probabilities.T.round(DIGITS).tolist(), strict=True)
    return {"prediction": answers.names()} | {f"probability.{name}": own for name, own in by_class}


def read_inputs(
    table: DataTable, columns: Sequence[str], folder: Path, modality: Modality, spec: InputSpec
) -> Inputs:
    """As a model with this `spec` reads them. Image paths start at `folder`."""
    read = INPUT_TYPES[modality].from_rows(table, columns, folder, spec)
    if modality == "images":
        return ImageFiles(read, bits=spec.bits)
    if modality == "texts":
        return Texts(*zip(*read, strict=True))
    return Vectors([encoded.vector for encoded in read], spec.encoder)


def read_labels(column: Column, classes: Sequence[str]) -> Codes:
    """Each row's index into a model's classes."""
    labels = find_names(column, classes)
    for row in np.flatnonzero(labels < 0):
        hint = suggest(column.text(row), classes)
        raise column.error(row, f", which is none of the model's classes. {hint}")
    return labels
