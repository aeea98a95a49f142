from pathlib import Path

import numpy as np

from shortcutbench import (
    Data,
    FolderDataset,
    ImageFiles,
    ImageTransform,
    SettingError,
    Split,
    read_table,
)

CLASSES = ("landbird", "waterbird")
PLACES = ("land", "water")
SPLITS = ("train", "val", "test")
ORIGINAL = "waterbird_complete95_forest2water2"
LAYOUTS = (".", ORIGINAL, "waterbirds_v1.0", f"waterbirds/{ORIGINAL}", f"cub/{ORIGINAL}")
"""Where under the root the original release, WILDS, SubpopBench and DISC keep metadata.csv."""


class Waterbirds(FolderDataset):
    """Landbird or waterbird? In training, 95% stand against their own kind of background."""

    name = "waterbirds"
    citation = "Sagawa, Koh, Hashimoto and Liang, ICLR 2020, arXiv 1911.08731"
    terms = "Non-commercial research and education, as for CUB-200-2011 and Places."
    transform = ImageTransform(margin=256 / 224)
    urls = (
        f"https://downloads.cs.stanford.edu/nlp/data/dro/{ORIGINAL}.tar.gz",
        f"https://nlp.stanford.edu/data/dro/{ORIGINAL}.tar.gz",
        "https://worksheets.codalab.org/rest/bundles/"
        "0x505056d5cdea4e4eaa0e242cbfe2daa4/contents/blob/",
    )

    def load(self) -> Data:
        metadata = self._find_metadata()
        examples: dict[str, list[tuple[str, int, int]]] = {name: [] for name in SPLITS}
        for row in read_table(metadata, ["img_filename", "y", "split", "place"]):
            split = SPLITS[row.code("split", SPLITS)]
            file = row.text("img_filename").replace("\\", "/")
            if not (metadata.parent / file).is_file():
                raise row.error(
                    f"there is no image {metadata.parent / file}. Restore it, or remove the row."
                )
            examples[split].append((file, row.code("y", CLASSES), row.code("place", PLACES)))
        return Data(
            classes=CLASSES,
            groups={f"{label}_on_{place}": place for label in CLASSES for place in PLACES},
            splits={name: _split(metadata.parent, rows) for name, rows in examples.items() if rows},
        )

    def _find_metadata(self) -> Path:
        for layout in LAYOUTS:
            if (metadata := self.folder / layout / "metadata.csv").is_file():
                return metadata
        problem = "holds no metadata.csv" if self.folder.is_dir() else "is not a folder"
        raise SettingError(
            "root",
            f"{self.folder} {problem}. Point root at your copy of Waterbirds, "
            "or run `bench data get waterbirds`.",
        )


def _split(folder: Path, examples: list[tuple[str, int, int]]) -> Split:
    files, labels, places = zip(*examples, strict=True)
    return Split(
        ids=files,
        inputs=ImageFiles([folder / file for file in files]),
        labels=np.array(labels),
        groups=np.array(labels) * len(PLACES) + np.array(places),
    )
