"""Images decoded once into a memory-mapped cache, and cropped on the device."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from shortcutbench.data.dataset import DataCard, Dataset, load_planned
from shortcutbench.data.images import ImageTransform, decode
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
        stored_size = self.dataset.transform.stored_size(self.image_size)
        return {"data": self.card.fingerprint, "stored_size": stored_size}

    def write(self, folder: Path, context: Context) -> None:
        self._store(folder, self._decoded(context.on_progress))

    def open(self, split: str) -> NDArray[Any]:
        return np.asarray(np.load(self.folder / f"{split}.npy", mmap_mode="r"))

    def prepare(self, rows: Tensor, augment: np.random.Generator | None = None) -> Tensor:
        """Turn stored rows into the model's input: here, images with values from 0 to 1."""
        if augment is not None:
            return random_crop(rows / 255, self.image_size, self.dataset.transform, augment)
        return centre_crop(rows, self.image_size) / 255

    def _decoded(self, on_progress: OnProgress) -> Iterator[tuple[str, range, NDArray[Any]]]:
        splits = load_planned(self.dataset, self.card.fingerprint).splits
        size = self.dataset.transform.stored_size(self.image_size)
        done, total = 0, sum(map(len, splits.values()))
        for name, split in splits.items():
            for start in range(0, len(split), DECODE_BATCH):
                rows = range(len(split))[start : start + DECODE_BATCH]
                yield name, rows, decode(split.inputs, rows, size)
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


def random_crop(
    images: Tensor, size: int, transform: ImageTransform, rng: np.random.Generator
) -> Tensor:
    """Resample a random box of each square image to `size`, in one batched operation."""
    count = len(images)
    area = rng.uniform(*transform.crop_area, count)
    aspect = np.exp(rng.uniform(*map(math.log, transform.crop_aspect), count))
    width = np.sqrt(area * aspect).clip(max=1)
    height = np.sqrt(area / aspect).clip(max=1)
    mirror = rng.choice([-1, 1], count) if transform.flip else 1

    boxes = np.zeros((count, 2, 3), dtype=np.float32)
    boxes[:, 0, 0] = width * mirror
    boxes[:, 1, 1] = height
    boxes[:, 0, 2] = rng.uniform(-1, 1, count) * (1 - width)
    boxes[:, 1, 2] = rng.uniform(-1, 1, count) * (1 - height)
    grid = functional.affine_grid(
        torch.from_numpy(boxes).to(images.device), [count, 3, size, size], align_corners=False
    )
    return functional.grid_sample(images, grid, padding_mode="border", align_corners=False)
