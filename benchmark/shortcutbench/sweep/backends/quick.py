"""Work that is shorter than Ray's start runs in this process."""

import random
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch

from shortcutbench.stage import always_continue
from shortcutbench.sweep.jobs import Job, Listener
from shortcutbench.sweep.signals import raise_if_stopping
from shortcutbench.train.checkpoint import StoppedError

MAX_STEPS = 10_000
"""A light step takes about a millisecond, and Ray with its workers about ten seconds to start."""
MAX_SECONDS = 20
"""For steps that turn out heavier, and for a search that asks for round after round."""


class QuickJobs:
    def __init__(self) -> None:
        self._seconds_left = float(MAX_SECONDS)

    def run(self, jobs: Sequence[Job], listener: Listener) -> Sequence[Job]:
        """Returns those that are left for Ray. One that took too long begins again there."""
        if sum(job.light_steps for job in jobs) > MAX_STEPS:
            return jobs
        deadline = time.monotonic() + self._seconds_left

        def advanced(job: Job, done: int, total: int) -> None:
            listener.advanced(job, done, total)
            if time.monotonic() > deadline:
                raise StoppedError

        for position, job in enumerate(jobs):
            raise_if_stopping()
            if time.monotonic() > deadline:
                return jobs[position:]
            listener.started(job)
            try:
                with _callers_state():
                    failure = job.run(partial(advanced, job), always_continue)
            except StoppedError:
                raise_if_stopping()
                return jobs[position:]
            listener.ended(job, failure)
        self._seconds_left = deadline - time.monotonic()
        return []


@contextmanager
def _callers_state() -> Iterator[None]:
    """A trial seeds the global generators and sets the threads, which may be a notebook's."""
    python, numpy, threads = random.getstate(), np.random.get_state(), torch.get_num_threads()
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
        torch.set_num_threads(threads)
