"""A sweep's output folder: its manifest, and a record for every trial ever run into it."""

import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from shortcutbench.addresses import address_of, is_address, shown, working_folder
from shortcutbench.errors import InputError, StoreError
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
from shortcutbench.records.record import CONFIG, RESULT, Record, refresh_records
from shortcutbench.stores.folders import published_names
from shortcutbench.stores.objects import Remote, concurrently
from shortcutbench.stores.single_files import REMEDY, fetch_file, publish_file

MANIFEST = "sweep.json"
SEARCH = "search.json"
SOURCE = "source.json"
TRIALS = "trials"
DOCUMENTS: dict[str, type[Document]] = {
    MANIFEST: Manifest,
    SEARCH: SearchState,
    SOURCE: SweepSource,
}

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class SweepFolder:
    path: Path
    manifest: Manifest
    source: SweepSource | None = None
    """Of a sweep that is being run."""

    @classmethod
    def open(cls, path: Path) -> Self:
        """`path` may be an address."""
        path = working_folder(path) if is_address(path) else path
        if not (fetch_sweep(path, is_patient=False) and (path / MANIFEST).is_file()):
            raise InputError(
                f"{shown(path)} holds no {MANIFEST}. Give the output folder of a sweep, such as "
                "runs/NAME."
            )
        manifest = Manifest.read(path / MANIFEST)
        if not _is_whole(manifest):
            raise InputError(
                f"{path / MANIFEST} is damaged (its rows and trials do not agree). Run the sweep "
                "again, which trains only what is missing."
            )
        return cls(path, manifest)

    @property
    def home(self) -> Path:
        """Where reports and exports go by default. They are not written to an object store."""
        return Path("runs", self.manifest.name) if address_of(self.path) else self.path

    def check_writable(self) -> None:
        if self._compact.trials and not all(r.is_settled() for r in self.expected_records()):
            raise InputError(f"{self.path} is a compact copy, and takes no trials. Change --out.")
        existing = next(path for path in (self.path, *self.path.parents) if path.exists())
        if not (existing.is_dir() and os.access(existing, os.W_OK)):
            raise InputError(f"{existing} is not a folder that you can write to. Change --out.")
        if not (self.path / TRIALS).is_dir():  # With records, a damaged manifest is ours to mend.
            for name, document in DOCUMENTS.items():
                if (path := self.path / name).exists() and not _reads_as(path, document):
                    raise InputError(
                        f"{shown(path)} would be overwritten. Move it, or change --out."
                    )

    def save_manifest(self) -> None:
        remove_abandoned(self.path)
        self.manifest.write(self.path / MANIFEST)
        publish_file(self.path / MANIFEST)
        if self.source and not self._compact.trials:  # A compact copy holds no path.
            self.source.write(self.path / SOURCE)
            publish_file(self.path / SOURCE)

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


def fetch_sweep(path: Path, is_patient: bool = True) -> bool:
    """Bring a working folder up to date, but for large files. Returns whether it has a manifest."""
    if not (trials := Remote.of(path / TRIALS, is_patient)):
        return (path / MANIFEST).exists()
    try:
        listing = trials.listing()
    except StoreError as error:
        raise InputError(f"{error}. {REMEDY}") from None
    documents = [path / name for name in DOCUMENTS]
    for document, is_there in zip(documents, concurrently(fetch_file, documents), strict=True):
        if not is_there:
            document.unlink(missing_ok=True)
    keys = {*published_names(listing), *(own.name for own in (path / TRIALS).glob("*"))}
    refresh_records((path / TRIALS / key for key in keys if key.isalnum()), listing)
    return (path / MANIFEST).exists()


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
