"""One trial's folder, and the state that its files show the trial to be in."""

import json
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from shortcutbench.store.formats import Provenance, Result, Status, TrialInfo

CONFIG = "config.json"
PROVENANCE = "provenance.json"
HISTORY = "history.jsonl"
PREDICTIONS = "predictions.parquet"
WEIGHTS = "weights"
ERROR_LOG = "error.log"
RESULT = "result.json"
LOCK = ".lock"


@dataclass(frozen=True)
class Record:
    folder: Path
    info: TrialInfo

    def result(self) -> Result | None:
        path = self.folder / RESULT
        return Result.read(path) if path.exists() else None

    def provenance(self) -> Provenance | None:
        path = self.folder / PROVENANCE
        return Provenance.read(path) if path.exists() else None

    def history(self) -> list[dict[str, Any]]:
        path = self.folder / HISTORY
        text = path.read_text(encoding="utf-8") if path.exists() else ""
        # What follows the last line end is still being written, or was cut off.
        return [json.loads(line) for line in text.split("\n")[:-1]]

    def status(self) -> Status:
        if result := self.result():
            return result.status
        if not (self.folder / CONFIG).exists():
            return "pending"
        return "running" if self._is_claimed() else "stopped"

    def is_settled(self) -> bool:
        """Divergence follows from the trial's key. A failure may not, so it is tried again."""
        return self.status() in ("finished", "diverged")

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the sole right to write. The system releases it if the process dies."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / LOCK):
            yield

    def begin(self, provenance: Provenance) -> None:
        """Clear away what an unsettled attempt left."""
        for name in (RESULT, ERROR_LOG, HISTORY, PREDICTIONS):
            (self.folder / name).unlink(missing_ok=True)
        shutil.rmtree(self.folder / WEIGHTS, ignore_errors=True)
        self.info.write(self.folder / CONFIG)
        provenance.write(self.folder / PROVENANCE)

    def append_history(self, step: int, metrics: Mapping[str, float | None]) -> None:
        with (self.folder / HISTORY).open("a", encoding="utf-8") as file:
            file.write(json.dumps({"step": step, "time": round(time.time(), 3), **metrics}) + "\n")

    def end(self, result: Result) -> None:
        result.write(self.folder / RESULT)

    def fail(self, error: str, details: str) -> None:
        with self.claimed():
            if not self.is_settled():
                self.info.write(self.folder / CONFIG)
                (self.folder / ERROR_LOG).write_text(details, encoding="utf-8")
                self.end(Result(status="failed", ended=time.time(), error=error))

    def _is_claimed(self) -> bool:
        if not (self.folder / LOCK).exists():
            return False
        try:
            with FileLock(self.folder / LOCK, timeout=0):
                return False
        except Timeout:
            return True
