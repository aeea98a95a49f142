"""A sweep's output folder: its manifest, and a record for every trial ever run into it."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from shortcutbench.errors import InputError
from shortcutbench.store.formats import Manifest, TrialInfo
from shortcutbench.store.record import CONFIG, Record

MANIFEST = "sweep.json"
TRIALS = "trials"


@dataclass(frozen=True)
class SweepFolder:
    path: Path
    manifest: Manifest

    @classmethod
    def open(cls, path: Path) -> Self:
        if not (path / MANIFEST).is_file():
            raise InputError(
                f"{path} holds no {MANIFEST}. Give the output folder of a sweep, such as runs/NAME."
            )
        return cls(path, Manifest.read(path / MANIFEST))

    def check_writable(self) -> None:
        existing = next(path for path in (self.path, *self.path.parents) if path.exists())
        if not (existing.is_dir() and os.access(existing, os.W_OK)):
            raise InputError(f"{existing} is not a folder that you can write to. Change --out.")

    def save_manifest(self) -> None:
        self.manifest.write(self.path / MANIFEST)

    def record(self, key: str) -> Record:
        return Record(self.path / TRIALS / key, self.manifest.trials[key])

    def records(self) -> list[Record]:
        return [self.record(key) for key in self.manifest.trials]

    def earlier_records(self) -> Iterator[Record]:
        """Records that the latest sweep did not ask for."""
        for config in sorted((self.path / TRIALS).glob(f"*/{CONFIG}")):
            if config.parent.name not in self.manifest.trials:
                yield Record(config.parent, TrialInfo.read(config))
