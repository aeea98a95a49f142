"""A job is one stage or one trial: a plain function that can run here or in a Ray worker."""

import time
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import torch

from shortcutbench.errors import InputError, summarize
from shortcutbench.stage import Context, OnProgress
from shortcutbench.sweep.resources import Share

SECONDS_BETWEEN_REPORTS = 1.0


@dataclass(frozen=True)
class Failure:
    message: str
    details: str = ""
    is_bad_input: bool = False


@dataclass(frozen=True)
class Job:
    key: str
    label: str
    share: Share
    work: Callable[[Context], None]
    """Its results go to disk."""
    checkpoint_seconds: float = 300

    def run(self, on_progress: OnProgress) -> Failure | None:
        torch.set_num_threads(self.share.threads)
        reported = time.monotonic()

        def throttled(done: int, total: int) -> None:
            nonlocal reported
            if time.monotonic() - reported >= SECONDS_BETWEEN_REPORTS:
                on_progress(done, total)
                reported = time.monotonic()

        try:
            self.work(Context(self.share.device, throttled, self.checkpoint_seconds))
        except InputError as error:
            return Failure(str(error), traceback.format_exc(), is_bad_input=True)
        except (Exception, SystemExit) as error:
            return Failure(summarize(error), traceback.format_exc())
        return None


class Listener(Protocol):
    """Hears of jobs, in the driver."""

    def started(self, job: Job) -> None: ...

    def advanced(self, job: Job, done: int, total: int) -> None: ...

    def ended(self, job: Job, failure: Failure | None) -> None: ...


Executor = Callable[[Sequence[Job], Listener], None]


def run_inline(jobs: Sequence[Job], listener: Listener) -> None:
    for job in jobs:
        listener.started(job)
        listener.ended(job, job.run(partial(listener.advanced, job)))
