"""Carry out a schedule, and keep the records, MLflow and the display in step with it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Protocol

from shortcutbench.errors import InputError
from shortcutbench.report.trials import TrialState, outcome
from shortcutbench.store.folder import SweepFolder
from shortcutbench.store.mirror import Mirror
from shortcutbench.sweep.jobs import Executor, Failure, Job, run_inline
from shortcutbench.sweep.local_ray import local_ray
from shortcutbench.sweep.resources import Machine
from shortcutbench.sweep.schedule import Schedule


class Display(Protocol):
    def started(self, job: Job) -> None: ...

    def advanced(self, job: Job, done: int, total: int) -> None: ...

    def ended(self, job: Job, status: str, remark: str) -> None: ...


@contextmanager
def open_executor(machine: Machine, inline: bool) -> Iterator[Executor]:
    if inline:
        yield run_inline
        return
    with local_ray(machine) as scratch:
        # Only now: `local_ray` must configure Ray before anything imports it.
        from shortcutbench.sweep.tune import run_with_tune

        yield partial(run_with_tune, scratch)


class Runner:
    def __init__(
        self, schedule: Schedule, folder: SweepFolder, tracking_uri: str, display: Display
    ) -> None:
        self._schedule = schedule
        self._folder = folder
        self._mirror = Mirror(tracking_uri, folder, schedule.names)
        self._display = display
        self._failures: dict[str, Failure] = {}

    def run(self, machine: Machine, inline: bool) -> None:
        schedule = self._schedule
        accepted = False
        try:
            with open_executor(machine, inline or not schedule.trials) as execute:
                self._run_wave(execute, schedule.data_stages)
                for failure in self._failures.values():
                    if failure.is_bad_input:
                        raise InputError(failure.message)
                # Not before: a sweep with bad input leaves the output folder as it was.
                accepted = True
                self._folder.save_manifest()
                self._mirror.catch_up()
                for wave in (*schedule.later_stages, schedule.trials):
                    self._run_wave(execute, wave)
        finally:
            # Once the workers are gone, so that the runs of interrupted trials are closed too.
            if accepted:
                self._mirror.catch_up()

    def started(self, job: Job) -> None:
        self._display.started(job)

    def advanced(self, job: Job, done: int, total: int) -> None:
        self._display.advanced(job, done, total)
        if job.key in self._folder.manifest.trials:
            self._mirror.follow(self._folder.record(job.key))

    def ended(self, job: Job, failure: Failure | None) -> None:
        if failure:
            self._failures[job.key] = failure
        if job.key not in self._folder.manifest.trials:
            remark = failure.message if failure and not failure.is_bad_input else ""
            self._display.ended(job, "failed" if failure else "finished", remark)
            return
        record = self._folder.record(job.key)
        if failure:
            record.fail(failure.message, failure.details)
        self._mirror.follow(record)
        trial = TrialState.read(record)
        self._display.ended(job, trial.status, outcome(trial))

    def _run_wave(self, execute: Executor, jobs: Sequence[Job]) -> None:
        ready = []
        for job in jobs:
            causes = [
                self._failures[k] for k in self._schedule.needs[job.key] if k in self._failures
            ]
            if causes:
                self.ended(job, Failure(f"a stage failed: {causes[0].message}", causes[0].details))
            else:
                ready.append(job)
        if ready:
            execute(ready, self)
