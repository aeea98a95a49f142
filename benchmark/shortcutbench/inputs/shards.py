"""An input stage's work, in shards that any number of workers claim and that survive a kill.

A shard is a file of arrays, one after another, and a note that says how much of it is on the disk.
"""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from random import SystemRandom
from typing import Any, NamedTuple

import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError

from shortcutbench.files import write_atomically
from shortcutbench.stage import OnProgress
from shortcutbench.stores.objects import Remote
from shortcutbench.stores.single_files import fetch_file, publish_file, withdraw_file

SHARD_ROWS = 2048
SYNC_SECONDS = 10
"""With the piece that is under way, this is the most that a kill loses."""


class Piece(NamedTuple):
    """The stored form of a few examples."""

    values: NDArray[Any]
    digests: NDArray[np.bytes_]
    """One for each example's input, or none if those cannot be told."""


class Progress(BaseModel):
    stamp: str
    """Of the data's files. Rows that were read under another stamp are not trusted."""
    rows: int = 0
    size: int = 0
    seconds: float = 0.0


Compute = Callable[[str, range], tuple[Piece, float]]
"""From a split and some of its rows to their piece, and the seconds that reuse has saved."""


@dataclass(frozen=True)
class Shard:
    folder: Path
    split: str
    rows: range
    stamp: str

    @property
    def path(self) -> Path:
        return self.folder / f"{self.split}-{self.rows.start}.arrays"

    @property
    def note(self) -> Path:
        return self.path.with_suffix(".json")

    def progress(self) -> Progress:
        with suppress(FileNotFoundError, ValidationError):
            found = Progress.model_validate_json(self.note.read_bytes())
            if found.stamp == self.stamp and found.size <= self.path.stat().st_size:
                return found
        return Progress(stamp=self.stamp)

    def fill(self, compute: Compute, chunk: int, on_rows: Callable[[int], None]) -> None:
        """Only the holder of its lock may."""
        done = self.progress()
        with self.path.open("ab") as file:
            file.truncate(done.size)
            synced = time.perf_counter()
            for start in range(done.rows, len(self.rows), chunk):
                rows = self.rows[start : start + chunk]
                piece, saved = compute(self.split, rows)
                for array in piece:
                    # Not np.save, whose own writing does not report a full disk as such.
                    header = np.lib.format.header_data_from_array_1_0(array.copy(order="C"))
                    np.lib.format.write_array_header_1_0(file, header)
                    file.write(array.tobytes())
                done.rows, done.seconds = start + len(rows), done.seconds + saved
                if done.rows == len(self.rows) or time.perf_counter() - synced >= SYNC_SECONDS:
                    file.flush()
                    os.fsync(file.fileno())
                    done.size = self.path.stat().st_size
                    done.seconds += time.perf_counter() - synced
                    write_atomically(self.note, done.model_dump_json())
                    synced = time.perf_counter()
                on_rows(done.rows)

    def fetch(self) -> bool:
        """Whether another node has published it. Only the holder of its lock may."""
        if not (Remote.of(self.folder) and fetch_file(self._finished)):
            return False
        done = Progress.model_validate_json(self._finished.read_bytes())
        # Each node has its own copy of the data's files, and so its own stamp.
        if fetch_file(self.path) and self.path.stat().st_size == done.size:
            write_atomically(
                self.note, done.model_copy(update={"stamp": self.stamp}).model_dump_json()
            )
            return True
        self.note.unlink(missing_ok=True)
        return False

    def publish(self) -> None:
        write_atomically(self._finished, self.progress().model_dump_json())
        publish_file(self.path)
        publish_file(self._finished)

    def withdraw(self) -> None:
        withdraw_file(self._finished)
        withdraw_file(self.path)

    @property
    def _finished(self) -> Path:
        return self.path.with_suffix(".finished")

    def pieces(self) -> Iterator[tuple[range, Piece]]:
        start = 0
        with self.path.open("rb") as file:
            while start < len(self.rows):
                piece = Piece(np.load(file), np.load(file))
                yield self.rows[start : start + len(piece.values)], piece
                start += len(piece.values)


def shards_of(folder: Path, sizes: Mapping[str, int], stamp: str) -> list[Shard]:
    return [
        Shard(folder, split, range(size)[start : start + SHARD_ROWS], stamp)
        for split, size in sizes.items()
        for start in range(0, size, SHARD_ROWS)
    ]


def fill_shards(
    shards: list[Shard],
    compute: Compute,
    chunk: int,
    on_progress: OnProgress,
    is_needless: Callable[[], bool],
    on_filled: Callable[[Shard], None],
    wait: bool,
) -> None:
    """Unless it is to `wait`, it leaves those that other workers hold."""
    total, before = sum(len(shard.rows) for shard in shards), 0
    if Remote.of(shards[0].folder):
        # A bucket has no locks. In an order of its own, a node seldom takes up another's shard.
        shards = SystemRandom().sample(shards, len(shards))
    for shard in shards:
        if shard.progress().rows < len(shard.rows):
            lock = FileLock(shard.path.with_suffix(".lock"), timeout=-1 if wait else 0)
            with suppress(Timeout), lock:
                if is_needless():
                    return
                if not shard.fetch():
                    shard.fill(compute, chunk, lambda n, at=before: on_progress(at + n, total))  # type: ignore[misc]
                    on_filled(shard)
        before += len(shard.rows)
