"""What the engine asks of a type of input."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from numpy.typing import NDArray
from pydantic import BaseModel, Field, PositiveInt

from shortcutbench.data.data_table import DataTable
from shortcutbench.data.dataset import Dataset
from shortcutbench.data.images import Framing
from shortcutbench.data.splits import Data, DataCard
from shortcutbench.preprocessing.columns.encoder import ColumnEncoder
from shortcutbench.preprocessing.decoding import ALL_BITS
from shortcutbench.preprocessing.images import Centering, Interpolation

if TYPE_CHECKING:
    from shortcutbench.inputs.stage import InputStage
    from shortcutbench.models.model import Model

Batches = Iterator[tuple[list[int], NDArray[Any]]]
"""Positions among the examples, and the network's input for them."""


class InputSpec(BaseModel):
    """What an exported model must know to prepare its inputs."""

    columns: list[str] = Field(min_length=1)
    """Where a table holds them by default. For texts, two mean a pair."""
    size: PositiveInt
    """An image's side in pixels, the most tokens that a text keeps, or a vector's width."""
    resized: PositiveInt | None = None
    """The side of the square that an image is made, before its centre is taken."""
    keep_aspect: bool = False
    interpolation: Interpolation = "bilinear"
    centering: Centering = "exact"
    bits: int = Field(default=ALL_BITS, ge=8, le=ALL_BITS)
    """How many bits of a 16-bit image are in use."""
    strip: bool = False
    """Whether the spaces around a text are removed, as they are from a table's cells."""
    encoder: ColumnEncoder | None = None
    """How a table's columns become a vector. Without it, vectors are read as they are."""

    @property
    def framing(self) -> Framing:
        own = self.model_dump(include={*Framing.model_fields})
        return Framing(margin=(self.resized or self.size) / self.size, **own)


class InputType(ABC):
    """An example is one input, as a caller of an exported model gives it."""

    served_as: ClassVar[str]
    """MLflow's type for each of its columns."""

    @abstractmethod
    def stage(self, cache: Path, dataset: Dataset, card: DataCard, model: "Model") -> "InputStage":
        """The cache of the dataset in the form that the model's backbone reads."""

    @abstractmethod
    def spec(self, dataset: Dataset, inputs: Any, model: "Model") -> InputSpec: ...

    @abstractmethod
    def examples(self, inputs: Any, rows: Sequence[int]) -> list[Any]:
        """Some of a split's inputs, as examples."""

    @abstractmethod
    def from_rows(
        self, rows: DataTable, columns: Sequence[str], folder: Path, spec: InputSpec
    ) -> list[Any]:
        """A table's rows, as examples."""

    def warnings(self, data: Data, model: "Model") -> list[str]:
        """What the model will not see of the data."""
        return []

    def from_container(self, inputs: Any, spec: InputSpec) -> Any:
        """A list of examples, from anything else that holds several."""
        return inputs

    def order(self, examples: Sequence[Any]) -> Sequence[int]:
        """The positions of a table's examples, in the order that makes the cheapest batches."""
        return range(len(examples))

    @abstractmethod
    def batches(
        self, examples: Sequence[Any], size: int, spec: InputSpec, model: "Model"
    ) -> Batches:
        """The examples, prepared as the validation split was."""

    @abstractmethod
    def probe(self, spec: InputSpec) -> Any:
        """A made-up example. Stored bundles hold their answers to it, so it must never change."""

    @abstractmethod
    def describe(self, spec: InputSpec) -> tuple[str, str]:
        """For the model's card: the input in words, and an example as Python."""


def named_columns(dataset: Dataset, setting: str, usual: list[str]) -> list[str]:
    """A dataset that has a setting such as `image` or `text` names its table's columns with it."""
    names: list[Any] = (
        named if isinstance(named := dataset.values().get(setting), list) else [named]
    )
    return names if len(names) == len(usual) and all(isinstance(n, str) for n in names) else usual


def chunks(rows: Sequence[int], size: int) -> Iterator[list[int]]:
    return ([*rows[start : start + size]] for start in range(0, len(rows), size))
