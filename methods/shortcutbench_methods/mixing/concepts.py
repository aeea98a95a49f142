"""DISC's concept bank: example images of things that could be shortcuts."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from shortcutbench import ImageFiles, SettingError

Floats = NDArray[np.float64]

SUFFIXES = {".bmp", ".jpeg", ".jpg", ".png", ".webp"}
COLORS = {
    "red": (0.9, 0.1, 0.1),
    "orange": (1.0, 0.55, 0.1),
    "yellow": (0.95, 0.9, 0.1),
    "green": (0.1, 0.7, 0.15),
    "cyan": (0.1, 0.8, 0.85),
    "blue": (0.1, 0.25, 0.9),
    "purple": (0.55, 0.15, 0.75),
    "pink": (1.0, 0.6, 0.75),
    "brown": (0.5, 0.3, 0.1),
    "white": (0.95, 0.95, 0.95),
    "black": (0.05, 0.05, 0.05),
}
# Each maps two perpendicular coordinates, in radians, to a pattern that is light where positive.
TEXTURES: dict[str, Callable[[Floats, Floats], Floats]] = {
    "stripes": lambda u, v: np.sin(u),
    "waves": lambda u, v: np.sin(u + 2 * np.sin(v / 2)),
    "checks": lambda u, v: np.sin(u) * np.sin(v),
    "dots": lambda u, v: np.sin(u) + np.sin(v) - 1,
    "grid": lambda u, v: np.maximum(np.sin(u), np.sin(v)) - 0.85,
    "rings": lambda u, v: np.sin(np.hypot(u, v)),
}


@dataclass(frozen=True)
class ConceptBank:
    """For each concept, bytes of shape (images, 3, size, size), which stay on the CPU."""

    images: list[Tensor]

    def draw(self, concepts: NDArray[np.int64], rng: np.random.Generator) -> Tensor:
        """One image of each of `concepts`, with values from 0 to 1."""
        stacks = (self.images[concept] for concept in concepts)
        return torch.stack([stack[rng.integers(len(stack))] for stack in stacks]) / 255


def generate_bank(count: int, size: int, rng: np.random.Generator) -> ConceptBank:
    """`count` images of each of COLORS, and then of each of TEXTURES."""
    concepts = [[_color(rgb, size, rng) for _ in range(count)] for rgb in COLORS.values()]
    concepts += [[_texture(name, size, rng) for _ in range(count)] for name in TEXTURES]
    scaled = (np.stack(images).clip(0, 1) * 255 for images in concepts)
    return ConceptBank([torch.from_numpy(images.round().astype(np.uint8)) for images in scaled])


def list_concepts(folder: Path, count: int) -> list[ImageFiles]:
    """The first `count` images, by name, of each folder at any depth that holds images."""
    if not folder.is_dir():
        raise SettingError(
            "concepts", f"{folder} is not a folder. Correct it, or remove it to generate concepts."
        )
    paths = [
        path
        for path in sorted(folder.rglob("*"), key=lambda path: (path.parent.parts, path.name))
        if path.suffix.lower() in SUFFIXES
        and path.is_file()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    ]
    concepts = [ImageFiles([*files][:count]) for _, files in groupby(paths, lambda p: p.parent)]
    if len(concepts) < 2:
        raise SettingError(
            "concepts",
            f"found {len(concepts)} in {folder}, but each is told apart from the others. "
            "Give it a subfolder of images for each of at least two concepts.",
        )
    return concepts


def digest_concepts(concepts: list[ImageFiles]) -> str:
    """A hash of the images, and of how they are divided among the concepts."""
    joined = " ".join(files.digest() for files in concepts)
    return hashlib.sha256(joined.encode()).hexdigest()[:16]


def read_bank(concepts: list[ImageFiles], size: int) -> ConceptBank:
    def read(files: ImageFiles) -> Tensor:
        images = map(files.open, range(len(files)))
        squares = [np.asarray(i.resize((size, size), Image.Resampling.BILINEAR)) for i in images]
        return torch.from_numpy(np.stack(squares).transpose(0, 3, 1, 2).copy())

    return ConceptBank([read(files) for files in concepts])


def _color(rgb: tuple[float, float, float], size: int, rng: np.random.Generator) -> Floats:
    """A shade near `rgb`, unevenly lit so that a concept is more than one flat image."""
    u, v = _coordinates(size, rng.uniform(0.5, 2), rng)
    light = rng.uniform(0.7, 1) + 0.2 * np.sin(u) * np.sin(v)
    return rng.normal(rgb, 0.05)[:, None, None] * light


def _texture(name: str, size: int, rng: np.random.Generator) -> Floats:
    """In greys, so that no texture doubles as a colour."""
    pattern = TEXTURES[name](*_coordinates(size, rng.uniform(3, 8), rng))
    return np.stack([np.where(pattern > 0, rng.uniform(0.6, 1), rng.uniform(0, 0.4))] * 3)


def _coordinates(size: int, periods: float, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """A randomly turned and shifted grid that spans that many periods of a sine."""
    axis = np.linspace(-np.pi, np.pi, size) * periods
    points = (axis + 1j * axis[:, None]) * np.exp(1j * rng.uniform(0, 2 * np.pi))
    return points.real + rng.uniform(-np.pi, np.pi), points.imag + rng.uniform(-np.pi, np.pi)
