"""A sweep's progress, as lines in the log."""

import logging
import time
from typing import Protocol

SECONDS_BETWEEN_LINES = 60

logger = logging.getLogger(__name__)


class Work(Protocol):
    """A sweep's job, or a step of another command."""

    @property
    def key(self) -> str: ...

    @property
    def label(self) -> str: ...


class Display:
    def __init__(self, failure_level: int = logging.INFO) -> None:
        self.failure_level = failure_level
        self._jobs = 0
        self._ended = 0
        self._started_at: dict[str, float] = {}
        self._logged_at: dict[str, float] = {}

    def expect(self, jobs: int) -> None:
        self._jobs += jobs

    def started(self, job: Work) -> None:
        self._logged_at[job.key] = time.monotonic()
        self._started_at |= dict.fromkeys([job.key, *getattr(job, "members", ())], time.monotonic())
        self._show_start(job)

    def advanced(self, job: Work, done: int, total: int) -> None:
        if time.monotonic() - self._logged_at[job.key] >= SECONDS_BETWEEN_LINES:
            self._logged_at[job.key] = time.monotonic()
            logger.info("at %d of %d: %s", done, total, job.label)

    def ended(self, job: Work, status: str, reason: str) -> None:
        self._ended += 1
        now = time.monotonic()
        seconds = now - self._started_at.get(job.key, now)
        line = f"[{self._ended}/{self._jobs}] {status} in {seconds:.0f} s: {job.label}"
        level = self.failure_level if status in ("failed", "diverged") else logging.INFO
        logger.log(level, "%s", f"{line} ({reason})" if reason else line)

    def _show_start(self, job: Work) -> None:
        logger.info("started: %s", job.label)
