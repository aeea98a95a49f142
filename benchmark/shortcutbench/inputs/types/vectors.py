"""Vectors as an input: embeddings, or a table's numeric and categorical columns."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shortcutbench.data.data_table import DataTable
from shortcutbench.data.dataset import Dataset
from shortcutbench.data.splits import DataCard
from shortcutbench.data.vectors import Vectors
from shortcutbench.inputs.types.base import Batches, InputSpec, InputType, chunks, named_columns
from shortcutbench.preprocessing.columns.embeddings import embeddings_of

if TYPE_CHECKING:
    from shortcutbench.inputs.stage import InputStage
    from shortcutbench.models.model import Model


class Encoded(NamedTuple):
    """An example that is the network's input already."""

    vector: NDArray[np.float32]


class VectorInput(InputType):
    served_as = "any"

    def stage(self, cache: Path, dataset: Dataset, card: DataCard, model: "Model") -> "InputStage":
        from shortcutbench.inputs.vectors import VectorStage

        return VectorStage(cache, dataset, card)

    def spec(self, dataset: Dataset, inputs: Vectors, model: "Model") -> InputSpec:
        encoder = inputs.encoder
        columns = encoder.names if encoder else named_columns(dataset, "embedding", ["embedding"])
        return InputSpec(columns=columns, size=model.size, encoder=encoder)

    def examples(self, inputs: Vectors, rows: Sequence[int]) -> list[Any]:
        chosen = inputs[[*rows]]
        if not chosen.columns:
            return [*map(Encoded, chosen.values)]
        cells = {column.name: column.raw() for column in chosen.columns}
        return [dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True)]

    def from_rows(
        self, rows: DataTable, columns: Sequence[str], folder: Path, spec: InputSpec
    ) -> list[Any]:
        if spec.encoder:
            return [*map(Encoded, spec.encoder.encode([rows[name] for name in columns]))]
        return [*map(Encoded, Vectors.from_embeddings(rows, columns[0], spec.size).values)]

    def from_container(self, inputs: Any, spec: InputSpec) -> Any:
        if hasattr(inputs, "columns") and spec.encoder:
            return [*map(Encoded, spec.encoder.encode_values(inputs))]
        return inputs

    def batches(
        self, examples: Sequence[Any], size: int, spec: InputSpec, model: "Model"
    ) -> Batches:
        vectors = vectors_of(examples, spec)
        for rows in chunks(range(len(examples)), size):
            yield rows, vectors[rows]

    def probe(self, spec: InputSpec) -> Any:
        return spec.encoder.typical_row() if spec.encoder else np.arange(spec.size) % 7 / 7

    def describe(self, spec: InputSpec) -> tuple[str, str]:
        if spec.encoder:
            return f"a table's row, with {spec.encoder}", "row"
        return f"a vector of {spec.size} numbers", "vector"


def vectors_of(examples: Sequence[Any], spec: InputSpec) -> NDArray[np.float32]:
    if all(isinstance(example, Encoded) for example in examples):
        return np.array([example.vector for example in examples])
    if spec.encoder:
        return spec.encoder.encode_values(examples)
    return embeddings_of(examples, spec.columns[0], spec.size)
