from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field

from shortcutbench import Data, FolderDataset, Split, Vectors, read_table
from shortcutbench_datasets._shared.examples import SPLITS, Row, crossed
from shortcutbench_datasets._shared.holding_out import hold_out
from shortcutbench_datasets._shared.rows import index_of

COLUMNS = (
    *("age", "workclass", "fnlwgt", "education", "education-num", "marital-status", "occupation"),
    *("relationship", "race", "sex", "capital-gain", "capital-loss", "hours-per-week"),
    *("native-country", "income"),
)
NOT_FEATURES = ("fnlwgt", "income")
"""fnlwgt is the census's sampling weight, and says nothing of the person."""
INCOMES = {"<=50K": "low", ">50K": "high"}
ATTRIBUTES = {
    "sex": ("Female", "Male"),
    "race": ("Amer-Indian-Eskimo", "Asian-Pac-Islander", "Black", "Other", "White"),
}
LAYOUTS = (".", "adult")


class Adult(FolderDataset):
    """Did a person in the 1994 US census earn over $50,000? Few of those who did are women.

    The test split is UCI's. Ours are the validation split, which is drawn from UCI's training
    file, and keeping the rows that have a `?`, as a category of its own.
    """

    name = "adult"
    citation = "Becker and Kohavi, Adult, UCI Machine Learning Repository, 1996"
    terms = "Those on its page in the UCI Machine Learning Repository, which asks for credit."
    urls = ("https://archive.ics.uci.edu/static/public/2/adult.zip",)
    by_hand = "https://archive.ics.uci.edu/dataset/2/adult links to adult.zip."

    attribute: Literal["sex", "race"] = "sex"
    show_attribute: bool = False
    """Whether the model reads the attribute's own column."""
    val_share: float = Field(default=0.2, gt=0, lt=1)
    split_seed: int = Field(default=0, ge=0, strict=True)

    def load(self) -> Data:
        official, test = (self._read(name) for name in ("adult.data", "adult.test"))
        rows, values = [*official, *test], ATTRIBUTES[self.attribute]
        # The test file's labels end in a full stop.
        labels = np.array([index_of(row, "income", (*INCOMES,), suffix=".") for row in rows])
        groups = len(values) * labels + [index_of(row, self.attribute, values) for row in rows]
        people = [" ".join(row.cells.values()) for row in official]
        held = hold_out(people, groups[: len(official)], {"val": self.val_share}, self.split_seed)
        places = np.array([*held, *["test"] * len(test)])

        hidden = {*NOT_FEATURES, *([] if self.show_attribute else [self.attribute])}
        features = [column for column in COLUMNS if column not in hidden]
        vectors = Vectors.from_columns(rows, features, np.flatnonzero(places == "train").tolist())
        splits = {}
        for name in SPLITS:
            own = np.flatnonzero(places == name)
            ids = [f"row-{row + 1}" for row in own]
            splits[name] = Split(
                ids=ids, inputs=vectors[own], labels=labels[own], groups=groups[own]
            )
        classes = [*INCOMES.values()]
        names = crossed(classes, [value.lower() for value in values])
        return Data(classes=classes, groups=names, splits=splits)

    def published_sizes(self) -> dict[str, int]:
        return {"test": 16_281}

    def _read(self, name: str) -> list[Row]:
        path: Path = self.find(LAYOUTS, name, f"{name}.gz")
        return read_table(path, COLUMNS, unnamed=len(COLUMNS), titled=True)
