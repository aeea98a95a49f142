"""Carry out a schedule, and keep the records, MLflow and the display in step with it."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from shortcutbench.errors import InputError, summarize
from shortcutbench.records.folder import SweepFolder
from shortcutbench.records.record import Record, publish_leftovers, refresh_records
from shortcutbench.records.trials import TrialState, outcome
from shortcutbench.records.warnings import trial_warnings
from shortcutbench.stores.objects import Remote
from shortcutbench.sweep.backends.base import Backend
from shortcutbench.sweep.combining import combine
from shortcutbench.sweep.display import Display
from shortcutbench.sweep.jobs import Failure, Job
from shortcutbench.sweep.schedule import Schedule
from shortcutbench.sweep.search.searcher import Searcher
from shortcutbench.tracking.background import BackgroundMirror

logger = logging.getLogger(__name__)


class Runner:
    """It lasts for all the rounds of a search."""

    _schedule: Schedule
    _folder: SweepFolder

    def __init__(
        self,
        backend: Backend,
        searcher: Searcher,
        mirror: BackgroundMirror | None,
        display: Display,
    ) -> None:
        self._backend = backend
        self._searcher = searcher
        self._mirror = mirror
        self._display = display
        self.failures: dict[str, Failure] = {}
        self._unpacked: set[str] = set()

    def run(self, schedule: Schedule, folder: SweepFolder) -> None:
        self._schedule, self._folder = schedule, folder
        self._display.expect(
            sum(job.key not in self.failures for job in schedule.stages + schedule.trials)
        )
        self._run_wave(schedule.data_stages)
        for job in schedule.data_stages:
            if (failure := self.failures.get(job.key)) and failure.is_bad_input:
                raise InputError(failure.message)
        # Not before: a sweep with bad input leaves the output folder as it was.
        folder.save_manifest()
        if self._mirror:
            self._mirror.open(folder)
        for wave in (*schedule.later_stages, schedule.trials):
            self._run_wave(wave)

    def started(self, job: Job) -> None:
        self._display.started(job)

    def advanced(self, job: Job, done: int, total: int) -> None:
        self._display.advanced(job, done, total)
        if self._mirror and self._is_trial(job):
            self._mirror.follow([job.key])

    def should_continue(self, job: Job, spent: float, score: float) -> bool:
        return self._searcher.should_continue(job.key, spent, score)

    def ended(self, job: Job, failure: Failure | None) -> None:
        if failure and failure.is_of_pack:
            logger.info("no pack for %s: %s. They train alone.", job.label, failure.message)
            self._unpacked |= job.members.keys()
            return
        if self._is_trial(job) and Remote.of(self._folder.path):
            self._fetch([self._folder.record(part.key) for part in job.parts()])
        for part in job.parts():
            self._end(part, failure)
        if self._mirror and self._is_trial(job):
            self._mirror.follow([part.key for part in job.parts()])

    def _fetch(self, records: Sequence[Record]) -> None:
        """Those that ran on another node. One that ran here may have failed to be published."""
        refresh_records(record.folder for record in records if not record.is_settled())
        publish_leftovers(records)

    def _is_trial(self, job: Job) -> bool:
        return job.key in self._folder.manifest.trials

    def _end(self, job: Job, failure: Failure | None) -> None:
        if failure:
            self.failures[job.key] = failure
        if not self._is_trial(job):
            reason = failure.message if failure and not failure.is_bad_input else ""
            self._display.ended(job, failure.status if failure else "finished", reason)
        elif job.key in self._searcher.stopped_early:
            self._display.ended(job, "stopped", "behind the other configurations")
        else:
            self._end_trial(job, failure)

    def _end_trial(self, job: Job, failure: Failure | None) -> None:
        record = self._folder.record(job.key)
        if failure:
            try:
                record.fail(failure.status, failure.message, failure.details)
            except OSError as error:  # Such as the full disk that failed the trial.
                logger.warning("cannot record the failure of %s: %s", job.label, summarize(error))
                self._display.ended(job, "failed", failure.message)
                return
        trial = TrialState.read(record)
        self._display.ended(job, trial.status, outcome(trial))
        for warning in (
            trial_warnings(trial.info, trial.result, trial.info.first_rule) if trial.result else ()
        ):
            logger.warning("%s: %s", job.label, warning)

    def _run_wave(self, jobs: Sequence[Job]) -> None:
        ready = []
        for job in (job for job in jobs if job.key not in self.failures):
            causes = [self.failures[k] for k in self._schedule.needs[job.key] if k in self.failures]
            if causes:
                self.ended(
                    job,
                    replace(causes[0], message=f"a stage {causes[0].status}: {causes[0].message}"),
                )
            else:
                ready.append(job)
        if ready:
            combined = combine(ready, self._backend.places, self._schedule.settled)
            self._backend.execute(combined, self)
        if alone := [job for job in ready if job.key in self._unpacked]:
            self._unpacked.clear()
            self._backend.execute(alone, self)
