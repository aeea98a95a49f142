from dataclasses import replace
from itertools import product

from pydantic import Field

from shortcutbench import Data, FolderDataset
from shortcutbench_datasets._shared.examples import assemble, crossed, list_folder, stratified

CLASSES = ("dog", "elephant", "giraffe", "guitar", "horse", "house", "person")
DOMAINS = ("art_painting", "cartoon", "photo", "sketch")
COMMIT = "d586a6cf3db84896fb6cc465c7bf51bdaf6d65d8"
LAYOUTS = (".", "kfold", "PACS", "PACS/kfold", f"Homework3-PACS-{COMMIT}/PACS")
"""Where under the root the official archive, DomainBed and our download keep the domains."""
SHARES = {"val": 0.2, "test": 0.1}


class PACS(FolderDataset):
    """Which of seven things is it? Each occurs in paintings, cartoons, photos and sketches.

    The domain is both the attribute and the environment. As in DomainBed, a fifth of every domain
    is for validation, and the usual protocol holds out each domain in turn. Ours is the further
    tenth of every domain that is the test split while none is held out.
    """

    name = "pacs"
    citation = "Li, Yang, Song and Hospedales, ICCV 2017, arXiv 1710.03077"
    terms = "It has no licence. The images come from the web and older datasets, for research."
    select = "acc"
    columns = ("test.acc",)
    urls = (f"https://github.com/MachineLearning2020/Homework3-PACS/archive/{COMMIT}.tar.gz",)
    by_hand = (
        "DomainBed takes the official archive from "
        "https://drive.google.com/uc?id=1JFr8f805nMUelQWWmfnJR3y4_SYoN5Pd"
    )

    split_seed: int = Field(default=0, ge=0, strict=True)

    def load(self) -> Data:
        root = self.find(LAYOUTS, DOMAINS[0]).parent
        examples = [
            example
            for group, (name, domain) in enumerate(product(CLASSES, DOMAINS))
            for example in list_folder(root, f"{domain}/{name}", CLASSES.index(name), group)
        ]
        parts = stratified(examples, SHARES, self.split_seed)
        data = assemble(CLASSES, crossed(CLASSES, DOMAINS), parts)
        splits = {
            name: replace(split, environments=split.groups % len(DOMAINS))
            for name, split in data.splits.items()
        }
        return replace(data, splits=splits, environments=DOMAINS)

    def published_sizes(self) -> dict[str, int]:
        return {"train": 6993, "val": 1998, "test": 1000}
