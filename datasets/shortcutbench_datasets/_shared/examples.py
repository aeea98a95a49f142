"""What the datasets share: from lists of examples to `Data`."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from shortcutbench import Data, ImageFiles, InputError, Split, warn
from shortcutbench_datasets._shared.holding_out import Indices, hold_out

Row = Any
"""What `read_table` returns a list of."""

SPLITS = ("train", "val", "test")
"""In the order of the codes that metadata files give them."""
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training", "0"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev", "1"), "val"),
    **dict.fromkeys(("test", "testing", "2"), "test"),
}
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png")


class Example(NamedTuple):
    id: str
    """The same in every layout and on every computer, since the fingerprint covers it."""
    image: Path
    label: int
    group: int


def assemble(
    classes: Sequence[str], groups: Mapping[str, str], splits: Mapping[str, Sequence[Example]]
) -> Data:
    filled = {name: _split(examples) for name, examples in splits.items() if examples}
    return Data(classes=classes, groups=groups, splits=filled)


def crossed(classes: Sequence[str], attributes: Sequence[str], joint: str = "_") -> dict[str, str]:
    """A group for each class and attribute, numbered label * len(attributes) + attribute."""
    return {f"{label}{joint}{value}": value for label in classes for value in attributes}


def by_class(classes: Sequence[str]) -> dict[str, str]:
    """Without an attribute, each class is a group."""
    return dict.fromkeys(classes, "none")


def innermost(folder: Path) -> Path:
    """Kaggle, and unpacking on Windows, put a folder inside another of the same name."""
    return folder / folder.name if (folder / folder.name).is_dir() else folder


def list_folder(root: Path, folder: str, label: int, group: int) -> list[Example]:
    """One group's images, by name: each file system lists them in an order of its own."""
    # macOS leaves a hidden ._NAME.jpg beside each file that it copies or archives.
    listed = sorted(path.name for path in (root / folder).glob("[!.]*"))
    names = [name for name in listed if name.lower().endswith(IMAGE_SUFFIXES)]
    if not names:
        raise InputError(f"there are no images in {root / folder}. Unpack the whole archive.")
    if others := sorted({*listed} - {*names}):
        message = "%s: left unread what is no JPEG or PNG file (%d, such as %s)."
        warn(message, root / folder, len(others), others[0])
    return [Example(f"{folder}/{name}", root / folder / name, label, group) for name in names]


def train_test_split(rows: Indices, test_share: float, seed: int) -> tuple[Indices, Indices]:
    """What scikit-learn's function of this name gives, with which papers define their splits."""
    shuffled = rows[np.random.RandomState(seed).permutation(len(rows))]
    cut = math.ceil(test_share * len(rows))
    return shuffled[cut:], shuffled[:cut]


def val_and_test(examples: Sequence[Example], test_share: float) -> dict[str, list[Example]]:
    val, test = train_test_split(np.arange(len(examples)), test_share, seed=0)
    return {"val": [examples[at] for at in val], "test": [examples[at] for at in test]}


def stratified(
    examples: Sequence[Example], shares: Mapping[str, float], seed: int
) -> dict[str, list[Example]]:
    """Each of `shares` gets its part of every group, chosen by id, and train gets the rest."""
    ids, _, _, groups = zip(*examples, strict=True)
    splits: dict[str, list[Example]] = {name: [] for name in ("train", *shares)}
    for example, place in zip(examples, hold_out(ids, groups, shares, seed), strict=True):
        splits[place].append(example)
    return splits


def _split(examples: Sequence[Example]) -> Split:
    ids, images, labels, groups = zip(*examples, strict=True)
    return Split(
        ids=ids, inputs=ImageFiles(images), labels=np.array(labels), groups=np.array(groups)
    )
