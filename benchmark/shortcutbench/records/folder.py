"""A sweep's output folder: its manifest, and a record for every trial ever run into it."""

import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from shortcutbench.errors import InputError
from shortcutbench.files import remove_abandoned
from shortcutbench.records.compact import CompactCopy, CompactRecord
from shortcutbench.records.formats import (
    Document,
    Manifest,
    Result,
    SearchState,
    SweepSource,
    TrialInfo,
)
from shortcutbench.records.record import CONFIG, RESULT, Record

MANIFEST = "sweep.json"
SEARCH = "search.json"
SOURCE = "source.json"
TRIALS = "trials"

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class SweepFolder:
    path: Path
    manifest: Manifest
    source: SweepSource | None = None
    """Of a sweep that is being run."""

    @classmethod
    def open(cls, path: Path) -> Self:
        if not (path / MANIFEST).is_file():
            raise InputError(
                f"{path} holds no {MANIFEST}. Give the output folder of a sweep, such as runs/NAME."
            )
        manifest = Manifest.read(path / MANIFEST)
        if not _is_whole(manifest):
            raise InputError(
                f"{path / MANIFEST} is damaged (its rows and trials do not agree). Run the sweep "
                "again, which trains only what is missing."
            )
        return cls(path, manifest)

    def check_writable(self) -> None:
        if self._compact.trials and not all(r.is_settled() for r in self.expected_records()):
            raise InputError(f"{self.path} is a compact copy, and takes no trials. Change --out.")
        existing = next(path for path in (self.path, *self.path.parents) if path.exists())
        if not (existing.is_dir() and os.access(existing, os.W_OK)):
            raise InputError(f"{existing} is not a folder that you can write to. Change --out.")
        if not (self.path / TRIALS).is_dir():  # With records, a damaged manifest is ours to mend.
            documents: dict[str, type[Document]] = {
                MANIFEST: Manifest,
                SEARCH: SearchState,
                SOURCE: SweepSource,
            }
            for name, document in documents.items():
                if (path := self.path / name).exists() and not _reads_as(path, document):
                    raise InputError(f"{path} would be overwritten. Move it, or change --out.")

    def save_manifest(self) -> None:
        remove_abandoned(self.path)
        self.manifest.write(self.path / MANIFEST)
        if self.source and not self._compact.trials:  # A compact copy holds no path.
            self.source.write(self.path / SOURCE)

    def record(self, key: str) -> Record:
        folder, info = self.path / TRIALS / key, self.manifest.trials[key]
        if key in self._compact.trials:
            return CompactRecord(self.path, info, self._compact)
        return Record(folder, info)

    @cached_property
    def _compact(self) -> CompactCopy:
        return CompactCopy(self.path)

    def records(self) -> list[Record]:
        return [self.record(key) for key in self.manifest.trials]

    def expected_records(self) -> list[Record]:
        """Those that should finish: all but the ones that the search stopped early."""
        stopped = set(self.manifest.stopped_early)
        return [record for record in self.records() if record.info.key not in stopped]

    def earlier_records(self) -> Iterator[Record]:
        """Records that the latest sweep did not ask for."""
        for config in sorted((self.path / TRIALS).glob(f"*/{CONFIG}")):
            if config.parent.name not in self.manifest.trials:
                try:
                    yield Record(config.parent, TrialInfo.read(config))
                except InputError as error:
                    logger.warning("%s", error)


def _reads_as(path: Path, document: type[Document]) -> bool:
    try:
        return bool(document.read(path))
    except InputError:
        return False


def table_block(sweeps: Sequence[SweepFolder]) -> dict[str, Any]:
    """That of the first sweep that has one."""
    return next((sweep.manifest.table for sweep in sweeps if sweep.manifest.table), {})


def _is_whole(manifest: Manifest) -> bool:
    configurations = [configuration for row in manifest.rows for configuration in row or [[]]]
    listed = {key for configuration in configurations for key in configuration}
    # A key names a folder.
    keys = {key for key in manifest.trials if key.isalnum()}
    return bool(configurations) and all(configurations) and listed <= keys == manifest.trials.keys()


def result_of(folder: Path, key: str) -> Result | None:
    """A trial's result in a sweep's folder, whether or not its manifest lists the trial."""
    path = folder / TRIALS / key / RESULT
    return Result.read(path) if path.exists() else None
