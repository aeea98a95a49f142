"""A split's images, and how a dataset wants them framed."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from shortcutbench.errors import InputError, summarize
from shortcutbench.hashing import digest_files
from shortcutbench.settings import Settings


class Images(Protocol):
    def __len__(self) -> int: ...

    def open(self, index: int) -> Image.Image:
        """One image, upright and in RGB."""

    def digest(self) -> str:
        """A hash of all the images, wherever they are stored."""


@dataclass(frozen=True)
class ImageFiles:
    """Images on disk, in any format that Pillow reads."""

    paths: Sequence[Path]

    def __len__(self) -> int:
        return len(self.paths)

    def open(self, index: int) -> Image.Image:
        try:
            with Image.open(self.paths[index]) as image:
                return ImageOps.exif_transpose(image).convert("RGB")
        except (OSError, SyntaxError, Image.DecompressionBombError) as error:
            raise InputError(
                f"{self.paths[index]} is not a readable image ({summarize(error)}). "
                "Replace the file, or remove its row from the dataset."
            ) from error

    def digest(self) -> str:
        return digest_files(self.paths)


@dataclass(frozen=True)
class ImageArrays:
    """Images in memory, as bytes of shape (examples, height, width, 3)."""

    pixels: NDArray[np.uint8]

    def __len__(self) -> int:
        return len(self.pixels)

    def open(self, index: int) -> Image.Image:
        return Image.fromarray(self.pixels[index])

    def digest(self) -> str:
        return hashlib.sha256(repr(self.pixels.shape).encode() + self.pixels.tobytes()).hexdigest()


class ImageTransform(Settings):
    """How a dataset's images reach the model.

    Each is resized to a square `margin` times the model's size. Evaluation takes the centre of
    that square. Augmentation takes a random box from it, and mirrors half of them if `flip` is set.
    """

    margin: float = 1.0
    crop_area: tuple[float, float] = (0.7, 1.0)
    crop_aspect: tuple[float, float] = (3 / 4, 4 / 3)
    flip: bool = True

    def stored_size(self, image_size: int) -> int:
        return round(image_size * self.margin)


def decode(images: Images, rows: Sequence[int], size: int) -> NDArray[np.uint8]:
    """The given images as squares, of shape (rows, 3, size, size)."""
    squares = [images.open(row).resize((size, size), Image.Resampling.BILINEAR) for row in rows]
    return np.stack([np.asarray(square) for square in squares]).transpose(0, 3, 1, 2)
