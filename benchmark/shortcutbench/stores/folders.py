"""A trial's or a stage's folder in a bucket, with no lock and no rename.

The folder NAME is the archive NAME.zip, which holds its small entries and is written last. Each
large entry is an archive of its own, under a prefix that only this attempt writes to. So a reader
gets all of one attempt, however many wrote at once. Work in progress has other names, and never
hides finished work.
"""

import io
import logging
import shutil
import threading
import zlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, Self
from uuid import uuid4
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from pydantic import BaseModel, ValidationError

from shortcutbench.files import scratch_folder
from shortcutbench.stores.objects import Remote, concurrently

FINISHED, UNFINISHED = "", ".unfinished"
INDEX = ".published.json"
ARCHIVE = ".published.zip"
"""A working folder keeps the archive, whose subfolders are unpacked only when they are read."""
SMALL_BYTES = 2**16
ALWAYS_SMALL = (".json", ".jsonl", ".log")
"""These say what state the work is in."""
DAMAGE = (BadZipFile, EOFError, KeyError, NotImplementedError, ValueError, zlib.error)
"""What reading an archive with a wrong byte can raise."""

logger = logging.getLogger(__name__)
_unpacking = threading.Lock()
"""Threads that all write small files spend most of their time in passing the GIL around."""


class Index(BaseModel):
    """It lies in the archive, and in a working folder that has been published or fetched."""

    format: int = 1
    attempt: str
    state: str
    small: dict[str, int] = {}
    """The sizes of the files that the archive itself holds."""
    large: dict[str, str] = {}
    """By entry, the attempt that wrote it."""
    version: str = ""
    """In a working folder: what a listing last said of the archive."""

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        with suppress(OSError, ValidationError):
            return cls.model_validate_json((folder / INDEX).read_bytes())
        return None

    def write(self, folder: Path) -> None:
        (draft := folder / f"{INDEX}.{uuid4().hex}").write_text(self.model_dump_json())
        draft.replace(folder / INDEX)

    @property
    def subfolders(self) -> set[str]:
        """The small ones."""
        return {name.partition("/")[0] for name in self.small if "/" in name}

    def without(self, entry: str) -> Self:
        small = {name: size for name, size in self.small.items() if name.split("/")[0] != entry}
        large = {name: attempt for name, attempt in self.large.items() if name != entry}
        return self.model_copy(update={"small": small, "large": large})

    def matches(self, folder: Path) -> bool:
        """Unfinished work may have gone on since."""
        with suppress(OSError):
            sizes = self.small.items() if self.state == FINISHED else ()
            is_packed = (folder / ARCHIVE).exists()
            files = ((folder / n, size) for n, size in sizes if not (is_packed and "/" in n))
            return all(file.stat().st_size == size for file, size in files)
        return False


def publish(folder: Path, is_finished: bool, amends: bool = False, is_patient: bool = True) -> None:
    """With `amends`, the large entries that are published stay as they are."""
    if not (remote := Remote.of(folder, is_patient)):
        return
    earlier = Index.read(folder)
    index = Index(attempt=uuid4().hex[:12], state=FINISHED if is_finished else UNFINISHED)
    for name in earlier.subfolders if earlier else ():
        fetch(folder, name)
    if amends and earlier and earlier.state == index.state:
        index.large = dict(earlier.large)
    entries = {own.name: _files(own) for own in _entries(folder) if own.name not in index.large}
    large = [name for name, files in entries.items() if not _is_small(name, files)]
    small = [file for name, files in entries.items() if name not in large for file in files]
    index.large |= dict.fromkeys(large, index.attempt)
    index.small = {file.relative_to(folder).as_posix(): file.stat().st_size for file in small}

    def upload(name: str) -> None:
        _entry(remote, index, name).write(partial(_archive, folder, entries[name], None))

    concurrently(upload, large)
    _archive(folder, small, index, content := io.BytesIO())
    (remote + f"{index.state}.zip").write(content.getvalue())
    index.write(folder)
    (folder / ARCHIVE).unlink(missing_ok=True)
    if earlier and earlier.state == UNFINISHED:
        _withdraw_unfinished(remote, kept=index)


def refresh(folder: Path, last: str = "", listing: Mapping[str, str] | None = None) -> None:
    """Give the folder the small files that are published. The entry `last` appears last.

    `listing` is that of its parent, which spares the requests for what is not there.
    """
    if not (remote := Remote.of(folder)):
        return
    own = Index.read(folder)
    for state in (FINISHED, UNFINISHED):
        marker = remote + f"{state}.zip"
        if listing is not None and marker.name not in listing:
            continue
        version = listing[marker.name] if listing else ""
        if not (content := marker.read()):
            continue
        try:
            with _unpacking, ZipFile(io.BytesIO(content)) as archive:
                index = Index.model_validate_json(archive.read(INDEX))
                index.version = version
                if own and own.attempt == index.attempt and own.matches(folder):
                    index.write(folder)
                else:
                    _replace(folder, archive, content, index, last)
        except DAMAGE:
            logger.warning("%s is damaged, and counts as missing.", marker.address)
            continue
        return
    if own and listing is not None:  # It may have been published since the listing.
        refresh(folder, last)
    elif own:  # Someone has deleted it, so that it is done again.
        _clear(folder, last)


def is_current(folder: Path, listing: Mapping[str, str]) -> bool:
    """Whether it holds what its parent's listing shows, so that it needs no refresh."""
    markers = ((state, f"{folder.name}{state}.zip") for state in (FINISHED, UNFINISHED))
    listed = next(((state, listing[name]) for state, name in markers if name in listing), None)
    own = Index.read(folder)
    return bool(own and (own.state, own.version) == listed and own.matches(folder))


def published_names(listing: Iterable[str]) -> set[str]:
    """Of the folders, finished or not, in their parent's listing."""
    archives = (name.removesuffix(".zip") for name in listing if name.endswith(".zip"))
    return {name.removesuffix(UNFINISHED) for name in archives}


def fetch(folder: Path, name: str) -> Path:
    """An entry's path. If the entry cannot be had, nothing is there."""
    path = folder / name
    if path.exists() or not (remote := Remote.of(folder)):
        return path
    if (index := Index.read(folder)) and name in {*index.large, *index.subfolders}:
        with scratch_folder(folder) as scratch, suppress(FileNotFoundError, *DAMAGE):
            source = scratch / ".zip" if name in index.large else folder / ARCHIVE
            if name in index.large:
                _entry(remote, index, name).download(source)
            with ZipFile(source) as archive:
                archive.extractall(scratch)
            with suppress(OSError):  # Another process has been quicker.
                (scratch / name).rename(path)
        if not path.exists():  # So that it counts as damaged, and is made again.
            index.without(name).write(folder)
    return path


def fetch_all(folder: Path) -> None:
    concurrently(partial(fetch, folder), unfetched(folder))


def unfetched(folder: Path) -> list[str]:
    index = Index.read(folder) if Remote.of(folder) else None
    names = [*index.large, *index.subfolders] if index else []
    return [name for name in names if not (folder / name).exists()]


def awaits_publishing(folder: Path) -> bool:
    """Of work that is finished on this machine."""
    if not Remote.of(folder):
        return False
    return not ((index := Index.read(folder)) and index.state == FINISHED)


def begin_anew(folder: Path, resumes: bool) -> None:
    """From now on, only what is on this machine belongs to the folder."""
    if Remote.of(folder) and (index := Index.read(folder)):
        if index.state == UNFINISHED:
            # Unless it resumes, the published checkpoint does not fit the history to come.
            attempt = index.attempt if resumes else ""
            Index(attempt=attempt, state=UNFINISHED, version=index.version).write(folder)
        else:
            (folder / INDEX).unlink()


def _entry(remote: Remote, index: Index, name: str) -> Remote:
    return remote + f"{index.state}.large/{index.large[name]}/{name}.zip"


def _withdraw_unfinished(remote: Remote, kept: Index) -> None:
    """Earlier checkpoints. Another command that counted on one only starts from step 0."""
    if kept.state == FINISHED:
        (remote + f"{UNFINISHED}.zip").delete()
    attempts = {*kept.large.values()} if kept.state == UNFINISHED else set()
    large = remote + f"{UNFINISHED}.large"
    names = [name for name in large.listing(recursive=True) if name.split("/")[0] not in attempts]
    concurrently(lambda name: (large + f"/{name}").delete(), names)


def _entries(folder: Path) -> list[Path]:
    """Locks and drafts begin with a dot."""
    return sorted(own for own in folder.glob("*") if not own.name.startswith("."))


def _files(entry: Path) -> list[Path]:
    return [path for path in (entry, *sorted(entry.rglob("*"))) if path.is_file()]


def _is_small(name: str, files: Iterable[Path]) -> bool:
    return name.endswith(ALWAYS_SMALL) or sum(file.stat().st_size for file in files) <= SMALL_BYTES


def _archive(folder: Path, files: Iterable[Path], index: Index | None, stream: IO[bytes]) -> None:
    compression = ZIP_DEFLATED if index else ZIP_STORED
    with ZipFile(stream, "w", compression, compresslevel=1, strict_timestamps=False) as archive:
        for file in files:
            archive.write(file, file.relative_to(folder))
        if index:
            archive.writestr(INDEX, index.model_dump_json())


def _replace(folder: Path, archive: ZipFile, content: bytes, index: Index, last: str) -> None:
    """`last` never stands without the index, or it would pass for work of this machine."""
    names = archive.namelist()
    ending = archive.read(last) if last in names else None
    _clear(folder, last)
    folder.mkdir(parents=True, exist_ok=True)
    archive.extractall(folder, {name for name in names if "/" not in name} - {INDEX, last})
    if index.subfolders:
        (folder / ARCHIVE).write_bytes(content)
    index.write(folder)
    if ending is not None:
        (draft := folder / f".{last}.fetched").write_bytes(ending)
        draft.replace(folder / last)


def _clear(folder: Path, last: str) -> None:
    for entry in sorted(_entries(folder), key=lambda own: own.name != last):
        shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
    for name in (INDEX, ARCHIVE):
        (folder / name).unlink(missing_ok=True)
