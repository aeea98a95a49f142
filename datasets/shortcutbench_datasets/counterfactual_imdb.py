from typing import Literal

import numpy as np

from shortcutbench import Data, SettingError, Split, Texts
from shortcutbench_datasets._shared.examples import by_class
from shortcutbench_datasets._shared.text_files import Source
from shortcutbench_datasets._shared.text_task import TextTask

REPOSITORY = (
    "https://raw.githubusercontent.com/acmi-lab/counterfactually-augmented-data/"
    "6f232a1d2a11462a30ce08fb4825b734ab30828e/sentiment"
)
STEMS = {
    "train": "orig/train",
    "val": "orig/dev",
    "test": "orig/test",
    "train_edited": "new/train",
    "val_edited": "new/dev",
    "test_edited": "new/test",
}


class CounterfactualIMDb(TextTask):
    """Is a film review positive? Its genre and plot hint at that, but do not decide it.

    People edited each review as little as would flip its label. `test` holds original reviews, and
    `test_edited` holds their edits, on which those hints mislead.
    """

    name = "counterfactual_imdb"
    citation = "Kaushik, Hovy and Lipton, ICLR 2020, arXiv 1909.12434"
    terms = "Apache 2.0."
    columns = ("test.acc", "test_edited.acc")
    classes = ("negative", "positive")
    text_columns = (("Text",),)
    label_column = ("Sentiment",)
    layouts = ("sentiment",)
    sources = {split: Source((stem,), f"{REPOSITORY}/{stem}.tsv") for split, stem in STEMS.items()}
    checksums = {
        "orig/train.tsv": "adccf2763b67ddbfbd4571b7ee96c9bb689e98c4295e779151148c014b2b1050",
        "orig/dev.tsv": "d7b815d31ddc6eed7bdeb9dc78e18db88ebb22dd347cf72cc797791edfd7bab0",
        "orig/test.tsv": "35e8fab251220685ae47f95ef86bad1fd7fa0017a6ce4afe803ab18a71ff61ff",
        "new/train.tsv": "c9f65a2425e9aa358082040961d9d0e215fb8631b85242cbb410b82f9c62c0d4",
        "new/dev.tsv": "69f559bfbf9eb2e0545d2d2f14482a699ec81f94e2bca110e4fa15670fdf78e6",
        "new/test.tsv": "28d32ca405131d87ef095109cc1764d6e917a3df63584b2f16e9465020b7f29d",
    }

    train_on: Literal["originals", "both"] = "originals"
    """With `both`, train and val also hold their reviews' edits."""

    def load(self) -> Data:
        splits = self.read_all()
        for name in ("train", "val"):
            edits = splits.pop(f"{name}_edited", None)
            if self.train_on == "both":
                if edits is None:
                    raise SettingError("files", f"`train_on: both` needs {name}_edited. Add it.")
                splits[name] = _joined(splits[name], edits)
        return Data(classes=self.classes, groups=by_class(self.classes), splits=splits)

    def published_sizes(self) -> dict[str, int]:
        versions = 2 if self.train_on == "both" else 1
        return {"train": 1707 * versions, "val": 245 * versions, "test": 488, "test_edited": 488}


def _joined(originals: Split, edits: Split) -> Split:
    assert isinstance(originals.inputs, Texts)
    assert isinstance(edits.inputs, Texts)
    labels = np.concatenate([originals.labels, edits.labels])
    texts = Texts([*originals.inputs.first, *edits.inputs.first])
    return Split(ids=[*originals.ids, *edits.ids], inputs=texts, labels=labels, groups=labels)
