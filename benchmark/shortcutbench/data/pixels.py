"""Images decoded once into a memory-mapped cache, and cropped on the device."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from shortcutbench.data.augment import augmented
from shortcutbench.data.dataset import DataCard, Dataset, load_planned
from shortcutbench.data.images import decode
from shortcutbench.stage import Context, OnProgress, Stage

DECODE_BATCH = 32


@dataclass(frozen=True)
class PixelStage(Stage):
    """Stores one array per split, with a row for each example."""

    dataset: Dataset
    card: DataCard
    image_size: int

    kind = "pixels"
    runs_a_model = False

    @property
    def label(self) -> str:
        return f"decode {self.dataset.name} at {self.image_size} px"

    def identity(self) -> dict[str, Any]:
        squares = self.dataset.transform.stored_identity(self.image_size)
        return {"data": self.card.fingerprint, **squares}

    def write(self, folder: Path, context: Context) -> None:
        self._store(folder, self._decoded(context.on_progress))

    def open(self, split: str) -> NDArray[Any]:
        return np.asarray(np.load(self.folder / f"{split}.npy", mmap_mode="r"))

    def prepare(self, rows: Tensor, augment: np.random.Generator | None = None) -> Tensor:
        """Turn stored rows into the model's input: here, images with values from 0 to 1."""
        if augment is not None:
            return augmented(rows / 255, self.image_size, self.dataset.transform, augment)
        return centre_crop(rows, self.image_size) / 255

    def _decoded(self, on_progress: OnProgress) -> Iterator[tuple[str, range, NDArray[Any]]]:
        splits = load_planned(self.dataset, self.card.fingerprint).splits
        transform = self.dataset.transform
        size = transform.stored_size(self.image_size)
        done, total = 0, sum(map(len, splits.values()))
        for name, split in splits.items():
            for start in range(0, len(split), DECODE_BATCH):
                rows = range(len(split))[start : start + DECODE_BATCH]
                yield name, rows, decode(split.inputs, rows, size, transform.keep_aspect)
                done += len(rows)
                on_progress(done, total)

    def _store(self, folder: Path, pieces: Iterator[tuple[str, range, NDArray[Any]]]) -> None:
        # Appending, unlike writing through a memory map, reports a full disk as an error.
        for split, rows, values in pieces:
            with (folder / f"{split}.npy").open("ab") as file:
                if rows.start == 0:
                    shape = (sum(self.card.group_sizes[split].values()), *values.shape[1:])
                    header = {"descr": values.dtype.str, "fortran_order": False, "shape": shape}
                    np.lib.format.write_array_header_1_0(file, header)
                file.write(values.tobytes())


def centre_crop(images: Tensor, size: int) -> Tensor:
    start = (images.shape[-1] - size) // 2
    return images[..., start : start + size, start : start + size]
