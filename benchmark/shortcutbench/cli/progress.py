"""Progress on standard error: a live display on a terminal, and plain lines in a log."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TaskID,
    TextColumn,
    TimeElapsedColumn,
)

from shortcutbench.markup import escape_controls
from shortcutbench.sweep.display import Display, Work


class LiveDisplay(Display):
    """A bar for the sweep and for each running job, below the lines of those that ended."""

    def __init__(self, progress: Progress, title: str = "sweep") -> None:
        super().__init__()
        self._progress = progress
        self._whole = progress.add_task(title, start=False)
        self._bars: dict[str, TaskID] = {}

    def expect(self, jobs: int) -> None:
        super().expect(jobs)
        self._progress.update(self._whole, total=self._jobs)
        if jobs:
            self._progress.start()
            self._progress.start_task(self._whole)

    def advanced(self, job: Work, done: int, total: int) -> None:
        self._progress.update(self._bars[job.key], completed=done, total=total)

    def ended(self, job: Work, status: str, reason: str) -> None:
        if job.key in self._bars:
            self._progress.remove_task(self._bars.pop(job.key))
        self._progress.advance(self._whole)
        super().ended(job, status, reason)

    def _show_start(self, job: Work) -> None:
        if job.key not in self._bars:  # A job whose worker was lost starts again.
            label = f"  {escape_controls(job.label)}"
            self._bars[job.key] = self._progress.add_task(label, total=None)


@contextmanager
def open_display(title: str = "sweep") -> Iterator[Display]:
    console = Console(stderr=True)
    if not console.is_interactive:
        yield Display()
        return
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
    )
    progress = Progress(*columns, console=console, transient=True, refresh_per_second=2)
    try:
        yield LiveDisplay(progress, title)
    finally:
        progress.stop()
