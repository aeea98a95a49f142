from pathlib import Path

import numpy as np
from pydantic import Field

from shortcutbench import Data, FolderDataset, SettingError, Split, Texts, read_table
from shortcutbench_datasets._shared.examples import SPLITS, Row, crossed
from shortcutbench_datasets._shared.holding_out import hold_out
from shortcutbench_datasets._shared.rows import index_of

CLASSES = ("normal", "toxic")
LABELS = ("normal", "offensive", "hatespeech")
TARGETS = {
    "Race": (
        *("No_race", "African", "Arab", "Asian"),
        *("Caucasian", "Hispanic", "Indian", "Indigenous"),
    ),
    "Religion": ("Nonreligious", "Buddhism", "Christian", "Hindu", "Islam", "Jewish"),
}
"""The communities that the annotators saw as a post's target. The first value stands for none."""
SHARES = {"val": 0.1, "test": 0.2}
FILE = "final_hateXplain.csv"
URL = (
    "https://raw.githubusercontent.com/abdur-rehman7391/Data-Analyst/"
    f"302143783de434d6809003f8dab992471de455c1/{FILE}"
)


class HateXplain(FolderDataset):
    """Is a post offensive or hateful? Most of those about a race or a religion are.

    It reads a third party's flattening into one table, and not the creators' dataset.json. That
    has no post ids, so the official split cannot be rebuilt. Ours are the split, the two classes
    and the four groups, so the scores do not compare with published ones.
    """

    name = "hatexplain"
    citation = "Mathew, Saha, Yimam, Biemann, Goyal and Mukherjee, AAAI 2021, arXiv 2012.10289"
    terms = "MIT. The texts are hateful."
    columns = ("test.worst_group_acc", "test.acc")
    checksums = {FILE: "55e8d0a9b6c2f7eccd731dbe442f27758d5b9d1ef2984feb124399fb2c37d3f1"}

    split_seed: int = Field(default=0, ge=0, strict=True)

    def load(self) -> Data:
        rows = _read(self._path())
        texts = [row.text("comment") for row in rows]
        labels = np.array([int(index_of(row, "label", LABELS) > 0) for row in rows])
        groups = 2 * labels + [*map(_is_targeted, rows)]
        places = np.array(hold_out(texts, groups, SHARES, self.split_seed))
        splits = {
            name: Split(
                ids=[f"row-{row + 1}" for row in own],
                inputs=Texts([texts[row] for row in own]),
                labels=labels[own],
                groups=groups[own],
            )
            for name in SPLITS
            if len(own := np.flatnonzero(places == name))
        }
        names = crossed(CLASSES, ("untargeted", "targeted"))
        return Data(classes=CLASSES, groups=names, splits=splits)

    def download_files(self) -> bool:
        try:
            self._path()
        except SettingError:
            self.download_file(FILE, [URL], _read)
        return True

    def published_sizes(self) -> dict[str, int]:
        return {"train": 14_076, "val": 2011, "test": 4022}

    def _path(self) -> Path:
        return self.find((".",), FILE, f"{FILE}.gz")


def _read(path: Path) -> list[Row]:
    return read_table(path, ["comment", "label", *TARGETS])


def _is_targeted(row: Row) -> bool:
    return sum(index_of(row, column, values) for column, values in TARGETS.items()) > 0
