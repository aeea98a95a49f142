"""A split's images, and how a dataset wants them framed."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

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

    Each is made a square `margin` times the model's size. Evaluation takes the centre of that
    square. Augmentation takes a random box from it, and then flips, rotates and recolours that.
    """

    margin: float = 1.0
    keep_aspect: bool = False
    """Make the square by cutting off the ends of the longer side, instead of squeezing it."""
    crop_area: tuple[float, float] = (0.7, 1.0)
    crop_aspect: tuple[float, float] = (3 / 4, 4 / 3)
    flip: bool = True
    """Swap left and right in half of the images."""
    vertical_flip: bool = False
    rotation: float = 0.0
    """The largest angle either way, in degrees."""
    hue: float = 0.0
    """The largest shift either way, as a share of the colour circle."""

    def stored_size(self, image_size: int) -> int:
        return round(image_size * self.margin)

    def stored_identity(self, image_size: int) -> dict[str, Any]:
        """All that decides the squares. The default framing adds nothing, to keep stored keys."""
        framing = {"keep_aspect": True} if self.keep_aspect else {}
        return {"stored_size": self.stored_size(image_size), **framing}


def decode(
    images: Images, rows: Sequence[int], size: int, keep_aspect: bool = False
) -> NDArray[np.uint8]:
    """The given images as squares, of shape (rows, 3, size, size)."""
    to_square = ImageOps.fit if keep_aspect else Image.Image.resize
    squares = [to_square(images.open(row), (size, size), Image.Resampling.BILINEAR) for row in rows]
    return np.stack([np.asarray(square) for square in squares]).transpose(0, 3, 1, 2)
