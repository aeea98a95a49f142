import numpy as np
from numpy.typing import NDArray

from shortcutbench import Data, Dataset, ImageArrays, ImageTransform, Split

CLASSES = ("low", "high")
COLORS = {"red": (1, 0, 0), "green": (0, 1, 0)}
SPLITS = {"train": (1000, 0.95), "val": (300, 0.5), "test": (497, 0.5)}
"""Each split's size, and how often the colour agrees with the label in it."""
DARKEST_INK = 16


class ColoredDigits(Dataset):
    """Is a handwritten digit 5 or more? In training, a planted colour gives the answer away."""

    name = "colored_digits"
    citation = "Alpaydin and Kaynak, Optical Recognition of Handwritten Digits, UCI, 1998"
    terms = "The digits come with scikit-learn; the colours and splits are this project's."
    transform = ImageTransform(flip=False)

    def load(self) -> Data:
        from sklearn.datasets import load_digits

        digits = load_digits()
        ink = np.round(digits.images * 255 / DARKEST_INK).astype(np.uint8)
        palette = np.array([*COLORS.values()], dtype=np.uint8)
        # Unlike NumPy's newer generators, this one promises the same stream in every release.
        rng = np.random.RandomState(0)
        unused = rng.permutation(len(ink))
        splits = {}
        for name, (size, agreement) in SPLITS.items():
            rows, unused = unused[:size], unused[size:]
            labels = (digits.target[rows] >= 5).astype(np.int64)
            colors = _plant(labels, agreement, rng)
            splits[name] = Split(
                ids=[str(row) for row in rows],
                inputs=ImageArrays(ink[rows, :, :, None] * palette[colors, None, None, :]),
                labels=labels,
                groups=labels * len(COLORS) + colors,
            )
        groups = {f"{label}_{color}": color for label in CLASSES for color in COLORS}
        return Data(classes=CLASSES, groups=groups, splits=splits)


def _plant(
    labels: NDArray[np.int64], agreement: float, rng: np.random.RandomState
) -> NDArray[np.int64]:
    """Colours that equal the label for that share of each class."""
    colors = labels.copy()
    for label in range(len(CLASSES)):
        members = np.flatnonzero(labels == label)
        colors[rng.permutation(members)[round(agreement * len(members)) :]] = 1 - label
    return colors
