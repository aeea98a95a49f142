"""One trial's folder, and the state that its files show the trial to be in."""

import json
import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout

from shortcutbench.errors import InputError, explained, hide_secrets
from shortcutbench.files import remove_drafts, sync, write_atomically
from shortcutbench.records.formats import Provenance, Result, Status, TrialInfo
from shortcutbench.stores import folders
from shortcutbench.stores.objects import Remote, concurrently

CONFIG = "config.json"
PROVENANCE = "provenance.json"
HISTORY = "history.jsonl"
PREDICTIONS = "predictions.parquet"
WEIGHTS = "weights"
EVALUATED = "evaluated"
ERROR_LOG = "error.log"
CHECKPOINT = "checkpoint.safetensors"
RESULT = "result.json"
LOCK = ".lock"
PARQUET_MAGIC = b"PAR1"
"""The first and the last bytes of a Parquet file."""


@dataclass(frozen=True)
class Record:
    folder: Path
    info: TrialInfo

    @property
    def result_file(self) -> Path:
        return self.folder / RESULT

    def file(self, name: str) -> Path:
        """A large entry of its folder, which is fetched if it lies in an object store."""
        return folders.fetch(self.folder, name)

    def has(self, name: str) -> bool:
        return (self.folder / name).exists() or name in folders.unfetched(self.folder)

    def evaluated_weights(self, step: int) -> Path:
        return self.folder / EVALUATED / f"step-{step}.safetensors"

    def result(self) -> Result | None:
        return Result.read(self.result_file) if self.result_file.exists() else None

    def provenance(self) -> Provenance | None:
        path = self.folder / PROVENANCE
        return Provenance.read(path) if path.exists() else None

    def history(self) -> list[dict[str, Any]]:
        path = self.folder / HISTORY
        content = path.read_bytes() if path.exists() else b""
        with explained(f"{path} is damaged", "Run the sweep again, to redo the trial.", ValueError):
            # What follows the last line end is still being written, or was cut off.
            return [json.loads(line) for line in content.decode().split("\n")[:-1]]

    def damaged_file(self) -> Path | None:
        """One that only training again can mend. Of the predictions, just the ends are read."""
        history, predictions = self.folder / HISTORY, self.folder / PREDICTIONS
        try:
            self.history()
        except InputError:
            return history
        if (result := self.result()) and result.status == "finished":
            if not _has_ends(history, b"{", b"\n"):
                return history
            is_whole = _has_ends(predictions, PARQUET_MAGIC, PARQUET_MAGIC)
            if not (is_whole or PREDICTIONS in folders.unfetched(self.folder)):
                return predictions
        return None

    def status(self) -> Status:
        if result := self.result():
            return result.status
        if not (self.folder / CONFIG).exists():
            return "pending"
        return "running" if self._is_claimed() else "stopped"

    def has_own_checkpoint(self) -> bool:
        return self.has(CHECKPOINT)

    def checkpoints(self) -> list[Path]:
        """Its own, and any of a run that it shares with other trials."""
        stored = (name for name in folders.unfetched(self.folder) if name.endswith(CHECKPOINT))
        return [*self.folder.glob(f"*{CHECKPOINT}"), *map(self.file, stored)]

    def is_settled(self) -> bool:
        """Divergence follows from the trial's key. A failure may not, so it is tried again."""
        return self.status() in ("finished", "diverged") and not self.damaged_file()

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the sole right to write. The system releases it if the process dies."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / LOCK):
            yield

    def synchronize(self) -> None:
        """For the holder of its claim, in a bucket. All of an unsettled attempt is fetched."""
        if folders.awaits_publishing(self.folder) and self.is_settled():
            self.publish()
            return
        folders.refresh(self.folder, RESULT)
        self.file(PREDICTIONS)  # If they are damaged, only this shows it.
        if not self.is_settled():
            folders.fetch_all(self.folder)

    def publish(self, amends: bool = False, is_patient: bool = True) -> None:
        """With `amends`, only its small files have changed."""
        if Remote.of(self.folder):
            folders.publish(self.folder, self.is_settled(), amends, is_patient)

    def begin(self, provenance: Provenance, resumes: bool) -> Provenance:
        """Clear away an unsettled attempt. If this one resumes it, its provenance stands."""
        folders.begin_anew(self.folder, resumes)
        self._clear_ending()
        self.info.write(self.folder / CONFIG)
        if resumes and not self.damaged_file() and (earlier := self.provenance()):
            return earlier
        self._remove_checkpoints()
        (self.folder / HISTORY).unlink(missing_ok=True)
        shutil.rmtree(self.folder / EVALUATED, ignore_errors=True)
        provenance.write(self.folder / PROVENANCE)
        return provenance

    def history_writer(self) -> Callable[[int, Mapping[str, float | None]], None]:
        """A function that appends a row, and skips those that a resumed trial repeats."""
        rows = self.history()
        if (self.folder / HISTORY).exists():  # Its last line may be cut off.
            write_atomically(self.folder / HISTORY, "".join(json.dumps(row) + "\n" for row in rows))

        def append(step: int, metrics: Mapping[str, float | None]) -> None:
            if not rows or step > rows[-1]["step"]:
                row = {"step": step, "time": round(time.time(), 3), **metrics}
                with (self.folder / HISTORY).open("a", encoding="utf-8") as file:
                    file.write(json.dumps(row) + "\n")

        return append

    def end(self, result: Result) -> None:
        if (self.folder / HISTORY).exists():
            sync(self.folder / HISTORY)
        result.write(self.folder / RESULT)
        if result.status != "failed":
            self._remove_checkpoints()

    def fail(self, status: Literal["failed", "diverged"], error: str, details: str) -> None:
        with self.claimed():
            if not self.is_settled():
                self.end_badly(status, error, details)
                self.publish(amends=True)

    def end_badly(self, status: Literal["failed", "diverged"], error: str, details: str) -> None:
        self._clear_ending()
        self.info.write(self.folder / CONFIG)
        write_atomically(self.folder / ERROR_LOG, hide_secrets(details))
        self.end(Result(status=status, ended=time.time(), error=error))

    def _remove_checkpoints(self) -> None:
        for path in self.folder.glob(f"*{CHECKPOINT}"):
            path.unlink()

    def _clear_ending(self) -> None:
        """Remove all that an attempt wrote as it ended, whether it got through that or not."""
        for name in (RESULT, ERROR_LOG, PREDICTIONS):
            (self.folder / name).unlink(missing_ok=True)
        shutil.rmtree(self.folder / WEIGHTS, ignore_errors=True)
        remove_drafts(self.folder)

    def _is_claimed(self) -> bool:
        if not (self.folder / LOCK).exists():
            return False
        try:
            with FileLock(self.folder / LOCK, timeout=0):
                return False
        except Timeout:
            return True
        except OSError:  # A read-only folder's lock cannot be tried.
            return False


def refresh_records(paths: Iterable[Path], listing: Mapping[str, str] | None = None) -> None:
    """Give these records' folders what others have published. `listing` is of their parent."""

    def refresh(folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        # A trial that runs on this machine is newer than anything published.
        with suppress(Timeout), FileLock(folder / LOCK, timeout=1):
            if not (_has_settled(folder) and folders.awaits_publishing(folder)):
                folders.refresh(folder, RESULT, listing)

    stale = (path for path in paths if not (listing and folders.is_current(path, listing)))
    concurrently(refresh, filter(Remote.of, stale))


def publish_leftovers(records: Iterable[Record]) -> None:
    """Those that finished on this machine while the store was away."""
    left = (record for record in records if folders.awaits_publishing(record.folder))
    concurrently(Record.publish, filter(Record.is_settled, left))


def fetch_files(records: Iterable[Record], name: str) -> None:
    """Ahead of reading them one by one."""
    lacking = [record for record in records if name in folders.unfetched(record.folder)]
    concurrently(lambda record: record.file(name), lacking)


def _has_settled(folder: Path) -> bool:
    with suppress(InputError, OSError):
        return Result.read(folder / RESULT).status != "failed"
    return False


def _has_ends(path: Path, first: bytes, last: bytes) -> bool:
    if not path.exists() or path.stat().st_size < len(first + last):
        return False
    with path.open("rb") as file:
        start = file.read(len(first))
        file.seek(-len(last), os.SEEK_END)
        return (start, file.read()) == (first, last)
