"""Vectors in a memory-mapped cache."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shortcutbench.cost import Cost
from shortcutbench.data.vectors import Vectors
from shortcutbench.inputs.stage import InputStage
from shortcutbench.preprocessing.columns.packed import PackedVectors
from shortcutbench.stage import Context, write_cost


@dataclass(frozen=True)
class VectorStage(InputStage):
    kind = "vectors"
    chunk = 1024
    max_workers = 1

    @property
    def label(self) -> str:
        return f"store the vectors of {self.dataset.name}"

    def identity(self) -> dict[str, Any]:
        return {"data": self.card.fingerprint}

    def convert(self, inputs: Vectors, rows: Sequence[int]) -> NDArray[np.float32]:
        return inputs.packed[[*rows]]

    def build(self, context: Context) -> None:
        """They are in memory already, so there is no work to share, resume or reuse."""
        with self.drafting() as draft:
            if not draft:
                return
            splits, written = self._data().splits, 0
            with (cost := Cost()).measuring(context.device):
                for name, split in splits.items():
                    assert isinstance(split.inputs, Vectors)
                    _store(draft, name, split.inputs.packed)
                    written += len(split)
                    context.on_progress(written, sum(map(len, splits.values())))
            write_cost(draft, cost)

    def read(self, folder: Path, split: str) -> Any:
        if not (categories := folder / f"{split}.categories.npy").exists():
            return super().read(folder, split)
        return PackedVectors(super().read(folder, f"{split}.packed"), np.load(categories))


def _store(folder: Path, split: str, vectors: PackedVectors) -> None:
    if vectors.categories.any():
        _write(folder / f"{split}.packed.npy", vectors.entries)
        _write(folder / f"{split}.categories.npy", vectors.categories)
    else:
        _write(folder / f"{split}.npy", vectors.entries)


def _write(path: Path, array: NDArray[Any]) -> None:
    # Not np.save, whose own writing does not report a full disk as such.
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(array))
        file.write(array.data)
