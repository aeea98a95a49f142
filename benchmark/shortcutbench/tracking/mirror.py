"""A folder's records mirrored in an MLflow experiment, with one run for each trial key.

The mirror only ever reads records, so the same code follows a running trial and catches up later.
"""

import logging
import re
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

from shortcutbench.errors import InputError
from shortcutbench.records.folder import MANIFEST, SweepFolder
from shortcutbench.records.naming.labels import trial_names
from shortcutbench.records.record import Record
from shortcutbench.tracking.client import explain
from shortcutbench.tracking.descriptions import (
    describe_experiment,
    describe_run,
    description_tags,
)
from shortcutbench.tracking.runs import KEY, FolderRuns, Run, Update
from shortcutbench.tracking.updates import missing_from
from shortcutbench.tracking.views import LABEL, LAST_SWEPT, runs_route, view_tags

MANIFEST_RUN = "manifest_run"
"""An experiment's tag: the run that holds the latest sweep.json, as only runs can hold files."""
MAX_PAUSE_SECONDS = 60
FAILURES_BEFORE_WARNING = 3
STORE = ""
"""In the place of a trial's key, for a failure of the whole store."""
RERUN = "Running the sweep again copies what is still missing."

logger = logging.getLogger(__name__)


class Mirror:
    """Tracking must never cost a result: what fails is tried again, after ever longer pauses."""

    _sweep: SweepFolder

    def __init__(self, uri: str, experiment: str) -> None:
        self._uri, self._experiment = uri, experiment
        self._records: dict[str, Record] = {}
        self._names: Mapping[str, str] = {}
        self._starts: dict[str, float] = {}
        self._runs: FolderRuns | None = None
        self._is_presented = False
        self._manifest_run: Run | None = None
        self._waiting: dict[str, None] = {}
        """The keys of the records that may hold more than their runs, in the order of copying."""
        self._failures: Counter[str] = Counter()
        self._paused_until = 0.0
        self._warned: set[str] = set()

    def open(self, sweep: SweepFolder, starts: Mapping[str, float]) -> None:
        """`starts` is `start_times` of its records, from before any of them could begin again."""
        earlier = [*sweep.earlier_records()]
        self._sweep, self._is_presented, self._manifest_run = sweep, False, None
        self._starts |= start_times(earlier) | {**starts} | self._starts  # The first known stands.
        self._records = {record.info.key: record for record in sweep.records() + earlier}
        # A sweep's own names need not tell its trials from those of an earlier one.
        self._names = trial_names([record.info for record in self._records.values()])
        self._waiting = dict.fromkeys(self._records)

    def follow(self, keys: Iterable[str]) -> None:
        self._waiting |= dict.fromkeys(keys)

    def catch_up(self, has_time: Callable[[], bool] = lambda: True) -> None:
        if time.monotonic() >= self._paused_until and (error := self._copy_waiting(has_time)):
            failures = max(self._failures.values())
            self._paused_until = time.monotonic() + min(2 ** (failures - 1), MAX_PAUSE_SECONDS)
            if failures >= FAILURES_BEFORE_WARNING:
                self._warn(error)

    def close(self) -> str | None:
        """Copy the rest. Returns the route to the runs in MLflow's pages, if that worked."""
        runs = self._runs.by_key if self._runs else {}
        # These come first, since an interrupted command does not wait long.
        unfinished = [k for k in self._records if k in runs and runs[k].status != "FINISHED"]
        self._waiting = dict.fromkeys([*unfinished, *self._waiting])
        self.follow(self._records.keys() - runs.keys())
        if self._copy_waiting() and (error := self._copy_waiting()):  # One request may fail.
            self._warn(error)
            return None
        return runs_route(self._runs.experiment) if self._runs else None

    def _copy_waiting(self, has_time: Callable[[], bool] = lambda: True) -> Exception | None:
        """Try each record once. Returns the last error, of which each kind of store has its own."""
        failure = None
        try:
            for key in [*self._waiting]:
                if not has_time():
                    break
                runs = self._connected()
                del self._waiting[key]
                try:
                    self._copy(runs, self._records[key])
                    del self._failures[key]
                except InputError as error:
                    self._warn_once(key, f"not copied to MLflow: {error}")
                except Exception as error:
                    failure, self._waiting[key] = error, None
                    self._failures[key] += 1
                    runs.by_key.pop(key, None)  # The request may have had its effect all the same.
                    # Unless the store has failed too, one run must not hold up the others.
                    runs.client.get_experiment(runs.experiment)
        except Exception as error:
            self._runs, self._is_presented = None, False
            self._failures[STORE] += 1
            return error
        if STORE in self._warned and not self._waiting:
            self._warned.remove(STORE)
            logger.info("MLflow has caught up with the records.")
        return failure

    def _warn(self, error: Exception) -> None:
        cause, remedy = explain(error, RERUN)
        message = f"cannot write to MLflow ({cause}). The records on disk are complete. {remedy}"
        self._warn_once(STORE, message)

    def _warn_once(self, key: str, message: str) -> None:
        if key not in self._warned:
            self._warned.add(key)
            logger.warning("%s", message)

    def _connected(self) -> FolderRuns:
        if not self._runs:
            self._runs = FolderRuns(self._uri, self._experiment, self._sweep.path, self._starts)
        if not self._is_presented:
            self._present(self._runs)
            self._is_presented = True
            del self._failures[STORE]
        return self._runs

    def _present(self, runs: FolderRuns) -> None:
        manifest, experiment = self._sweep.manifest, runs.client.get_experiment(runs.experiment)
        info = next(iter(manifest.trials.values()))
        tags = view_tags(info, experiment.creation_time or 0, runs.is_shared)
        tags |= description_tags(describe_experiment(manifest, runs.experiment), experiment.tags)
        for key, value in (tags | {LAST_SWEPT: repr(time.time())}).items():
            if experiment.tags.get(key) != value:
                runs.client.set_experiment_tag(runs.experiment, key, value)

    def _copy(self, runs: FolderRuns, record: Record) -> None:
        key = record.info.key
        if key not in self._sweep.manifest.trials and key not in runs.by_key:
            return
        # Read before the history, so that a trial seen as ended has no rows still to come.
        started, status, result = _started(record), record.status(), record.result()
        status = result.status if result else status
        if not started or started != _started(record):  # If it has begun again, it is followed.
            return
        run = runs.run_for(key, started, record.info.first_rule, self._names[key])
        # The run that holds the manifest may just have been replaced.
        holder = self._manifest_run
        takes_manifest = not holder or (holder.tags[KEY] == key and holder.id != run.id)
        update = missing_from(run, record, status, result)
        text = describe_run(self._names[key], self._sweep.path, record.info, status, result)
        self._describe(runs, run, update, text)
        if takes_manifest:
            update.texts[MANIFEST] = self._sweep.manifest.model_dump_json()
        runs.write(run, update)
        if takes_manifest:
            runs.client.set_experiment_tag(runs.experiment, MANIFEST_RUN, run.id)
            self._manifest_run = run

    def _describe(self, runs: FolderRuns, run: Run, update: Update, text: str) -> None:
        """A name or a description that a user has changed stays."""
        key = run.tags[KEY]
        name, config = self._names[key], self._records[key].info.config
        if LABEL in run.tags and (description_tags(text, run.tags) or name != run.name):
            fresh = Run.of(runs.client.get_run(run.id))
            run.name, run.tags = fresh.name, fresh.tags
        update.tags |= {LABEL: name.rsplit(", seed ", 1)[0]} | description_tags(text, run.tags)
        ours = rf"{re.escape(config.method)}(, [\w.]+=.*)?, seed {config.seed}"
        update.name = name if re.fullmatch(ours, run.name) else None


def start_times(records: Iterable[Record]) -> dict[str, float]:
    """By key, for those that have begun."""
    found = {}
    for record in records:
        with suppress(InputError):  # The mirror names a damaged record when it comes to it.
            if started := _started(record):
                found[record.info.key] = started
    return found


def _started(record: Record) -> float | None:
    """A trial that failed before it began has only the time of its result."""
    if provenance := record.provenance():
        return provenance.started
    return result.ended if (result := record.result()) else None
