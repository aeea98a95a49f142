"""What a dataset is: a plugin that loads `Data`."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import ClassVar, Self

from pydantic import model_validator

from shortcutbench.data.download.fetching import fetch_checked
from shortcutbench.data.images import Framing, ImageTransform
from shortcutbench.data.modifications.correlation import Correlation
from shortcutbench.data.modifications.held_out import HeldOut
from shortcutbench.data.modifications.known_attributes import KnownAttributes
from shortcutbench.data.modifications.planted_shortcut import PlantedShortcut
from shortcutbench.data.modifications.subsample import Subsample
from shortcutbench.data.modifications.validation_mix import ValidationMix
from shortcutbench.data.splits import Data
from shortcutbench.errors import SettingError
from shortcutbench.files import data_folder
from shortcutbench.plugins.base import Plugin


class Dataset(Plugin):
    """A source of `Data`. Its fields are its settings in a sweep file."""

    select: ClassVar[str] = "worst_group_acc"
    """The selection rule of the dataset's paper."""
    columns: ClassVar[tuple[str, ...]] = ()
    """The metrics of its paper's tables, as SPLIT.METRIC, if they are not the worst group's."""
    transform: ClassVar[ImageTransform] = ImageTransform()
    terms: ClassVar[str] = ""

    # Modifications, which are applied in this order to what `load` returns.
    held_out: HeldOut | None = None
    """An environment, all of whose examples become the test split."""
    planted_shortcut: PlantedShortcut | None = None
    """For texts: how often a planted cue word agrees with the label, such as 0.9."""
    subsample: Subsample | None = None
    """The most examples to keep of some splits, such as {train: 8000}."""
    validation_mix: ValidationMix | None = None
    """`train` gives each class of val the mix of attributes that it has in train."""
    correlation: Correlation | None = None
    """The share of each class in train that has its typical attribute, such as 0.8."""
    known_attributes: KnownAttributes | None = None
    """The shares of train and val whose attribute may be read, such as {train: 0.1, val: 0.5}."""
    framing: Framing | None = None
    """For images: how they are made square, such as {keep_aspect: true, margin: 1.14}."""

    @model_validator(mode="after")
    def _matches_the_final_train(self) -> Self:
        if self.validation_mix and self.correlation:
            problem = "it follows train as it is before `correlation`. Keep one of the two."
            raise SettingError("validation_mix", problem)
        return self

    @abstractmethod
    def load(self) -> Data:
        """Read the examples, or raise an `InputError` that says what is wrong with the files."""

    def file_digests(self) -> dict[str, str]:
        return {}  # The data's fingerprint covers all that it reads.

    def published_sizes(self) -> Mapping[str, int]:
        """The size of each split in a whole copy, so that `bench data` can warn of another."""
        return {}


class FolderDataset(Dataset):
    """A dataset that lies in a folder, which `bench data get` can fill from an archive."""

    urls: ClassVar[tuple[str, ...]] = ()
    """Addresses of the archive, tried in order."""
    archive_sha256: ClassVar[str | None] = None
    """For an archive whose bytes are the same at each of them, and at any time."""
    checksums: ClassVar[Mapping[str, str]] = {}
    """The SHA-256 of files, by their names in `download_file` or in the archive at `urls`."""
    by_hand: ClassVar[str] = ""
    """Where a person can get the files: a sentence, for when no address serves them."""

    root: Path | None = None

    @property
    def folder(self) -> Path:
        return self.root or data_folder() / self.name

    def find(self, folders: Sequence[str], *names: str) -> Path:
        """The first of `names` that exists, in the first of the root's `folders` that has one."""
        for folder, name in product(folders, names):
            if (path := self.folder / folder / name).exists():
                return path
        problem = f"holds no {names[0]}" if self.folder.is_dir() else "is not a folder"
        raise SettingError(
            "root",
            f"{self.folder} {problem}. Point root at your copy of {self.name}, "
            f"or run `bench data get {self.name}`.",
        )

    def download_files(self) -> bool:
        """A dataset that comes as separate files fetches the missing ones here, and says True."""
        return False

    def download_file(
        self, name: str, urls: Sequence[str], check: Callable[[Path], object]
    ) -> None:
        """Add a file to the folder, from the first address whose copy passes `check`."""
        fetch_checked(urls, self.folder / name, check, self.checksums.get(name))
