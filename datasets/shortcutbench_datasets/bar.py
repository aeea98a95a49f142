from pathlib import Path

from pydantic import Field

from shortcutbench import Data, FolderDataset, InputError
from shortcutbench_datasets._shared.examples import (
    Example,
    assemble,
    by_class,
    list_folder,
    stratified,
)

CLASSES = ("climbing", "diving", "fishing", "pole_vaulting", "racing", "throwing")
COMMIT = "1364b0a77f64e3d885db3f9c0eb0b1d837cad549"
LAYOUTS = (".", "BAR", "BAR-master", f"BAR-{COMMIT}")
VAL_SHARE = 0.2


class BAR(FolderDataset):
    """Which of six actions is it? Each trains in its usual place, and is tested elsewhere.

    Places are not labelled, so each class is a group. Ours is the validation split. It is drawn
    from the training images, and so has their shortcut.
    """

    name = "bar"
    citation = "Nam, Cha, Ahn, Lee and Shin, NeurIPS 2020, arXiv 2007.02561"
    terms = "It has no licence. Each image keeps the terms of the origin in metadata.json."
    select = "mean_group_acc"
    columns = ("test.mean_group_acc",)
    urls = (f"https://github.com/alinlab/BAR/archive/{COMMIT}.tar.gz",)
    by_hand = "The repository https://github.com/alinlab/BAR holds the images."

    split_seed: int = Field(default=0, ge=0, strict=True)

    def load(self) -> Data:
        root = self.find(LAYOUTS, "train").parent
        splits = stratified(_labelled(root, "train"), {"val": VAL_SHARE}, self.split_seed)
        return assemble(CLASSES, by_class(CLASSES), {**splits, "test": _labelled(root, "test")})

    def published_sizes(self) -> dict[str, int]:
        return {"train": 1553, "val": 388, "test": 654}


def _labelled(root: Path, folder: str) -> list[Example]:
    """A file is named after its class, as in `pole vaulting_279.jpg`."""
    examples = []
    for example in list_folder(root, folder, label=0, group=0):
        name = example.image.stem.rpartition("_")[0].replace(" ", "_")
        if name not in CLASSES:
            raise InputError(
                f"{example.image} is not named after one of BAR's classes, as in diving_7.jpg. "
                "Rename or remove it."
            )
        examples.append(example._replace(label=CLASSES.index(name), group=CLASSES.index(name)))
    return examples
