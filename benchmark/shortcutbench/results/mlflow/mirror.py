"""Records mirrored in MLflow: one experiment per sweep, and one run per trial key.

The mirror only ever reads records, so the same code follows a running trial and catches up later.
"""

import logging
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache

from shortcutbench.errors import InputError, summarize
from shortcutbench.hashing import digest
from shortcutbench.results.folder import MANIFEST, SweepFolder
from shortcutbench.results.formats import Result, Status, TrialInfo
from shortcutbench.results.mlflow.descriptions import (
    describe_experiment,
    describe_run,
    description_tags,
)
from shortcutbench.results.mlflow.runs import Point, Update
from shortcutbench.results.mlflow.sqlite_runs import open_runs
from shortcutbench.results.mlflow.tracking import configure_mlflow, open_experiment, sqlite_file
from shortcutbench.results.mlflow.views import LABEL, LAST_SWEPT, runs_route, view_tags
from shortcutbench.results.naming.flat import flatten, show
from shortcutbench.results.naming.labels import trial_names
from shortcutbench.results.record import CONFIG, HISTORY, PREDICTIONS, RESULT, Record

RUN_STATUS = {"finished": "FINISHED", "failed": "FAILED", "diverged": "FAILED", "stopped": "KILLED"}
NOTHING_LOGGED, SETTINGS_LOGGED = -2, -1
"""A run's `mirrored_step` before its first history row, which can be at step 0."""
MANIFEST_RUN = "manifest_run"
"""An experiment's tag: the run that holds the latest sweep.json, as only runs can hold files."""
MAX_GROUPS = 100
"""With more, the groups' numbers are only in a run's artifacts: each metric costs a row a step."""
MAX_NAME_LENGTH = 250
RUNS_AT_ONCE = 64

logger = logging.getLogger(__name__)


@dataclass
class MirroredRun:
    id: str
    status: str
    tags: dict[str, str]

    @property
    def mirrored_step(self) -> int:
        return int(self.tags.get("mirrored_step", NOTHING_LOGGED))


class Mirror:
    """Tracking must never cost a result: after any error it warns, and rests until `close`."""

    def __init__(self, uri: str) -> None:
        configure_mlflow()
        self._uri = uri
        self._sweep: SweepFolder | None = None
        self._run_names: Mapping[str, str] = {}
        self._names: Mapping[str, str] = {}
        self._runs: dict[str, MirroredRun] = {}
        self._manifest_run: MirroredRun | None = None
        self._connected = False
        self._warned = False
        self._unreadable: set[str] = set()

    def open(self, sweep: SweepFolder, run_names: Mapping[str, str]) -> None:
        """Connect, and mirror all that MLflow lacks."""
        self._sweep, self._run_names = sweep, run_names
        with self._guard():
            self._connect(sweep.manifest.name)
            self._present(sweep)
            earlier = [*sweep.earlier_records()]
            # A sweep's own names need not tell its trials from those of an earlier one.
            self._names = trial_names([record.info for record in sweep.records() + earlier])
            known = [(key, run) for key, run in self._runs.items() if key in self._names]
            self._store.write(
                [
                    Update(run.id, tags=_new_tags(run, {LABEL: self._label(key)}))
                    for key, run in known
                ]
            )
            left_running = [
                record
                for record in earlier
                if (run := self._runs.get(record.info.key)) and run.status == "RUNNING"
            ]
            self._sync(sweep.records() + left_running)

    def close(self) -> None:
        """Look afresh, since the server may be back and another command may have written to it."""
        if self._sweep:
            self.open(self._sweep, self._run_names)

    @property
    def route(self) -> str | None:
        """To the sweep's runs in MLflow's pages, unless the store has failed."""
        return runs_route(self._experiment) if self._connected else None

    def follow(self, records: Sequence[Record]) -> None:
        if self._connected:
            with self._guard():
                self._sync(records)

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._connected = False
            if not self._warned:
                self._warned = True
                logger.warning(
                    "cannot write to MLflow (%.200s). The records on disk are complete, and "
                    "running the sweep again copies what is missing.",
                    summarize(error),
                )

    def _connect(self, experiment: str) -> None:
        self._client, self._experiment = open_experiment(self._uri, experiment)
        self._store = open_runs(self._client, self._experiment, sqlite_file(self._uri))
        self._runs, self._manifest_run = {}, None
        # Two commands at once can each make a run for a key. Both must keep the same one, so the
        # order rests on nothing that can change between their looks.
        for run_id, status, tags in sorted(self._store.find()):
            if tags.get("trial_key") in self._runs:
                self._client.delete_run(run_id)
            elif "trial_key" in tags and "attempt" in tags:
                self._runs[tags["trial_key"]] = MirroredRun(run_id, status, tags)
        self._connected = True

    def _present(self, sweep: SweepFolder) -> None:
        experiment = self._client.get_experiment(self._experiment)
        info = next(iter(sweep.manifest.trials.values()))
        tags = view_tags(info, experiment.creation_time or 0) | {LAST_SWEPT: repr(time.time())}
        description = describe_experiment(sweep.manifest, self._experiment)
        for key, value in (tags | description_tags(description, experiment.tags)).items():
            if experiment.tags.get(key) != value:
                self._client.set_experiment_tag(self._experiment, key, value)

    def _label(self, key: str) -> str:
        return self._names.get(key, key).rsplit(", seed ", 1)[0]

    def _describe(
        self, run: MirroredRun, record: Record, status: Status, result: Result | None
    ) -> dict[str, str]:
        assert self._sweep, "`open` comes first"
        key = record.info.key
        text = describe_run(
            self._names.get(key, key), self._sweep.path, record.info, status, result
        )
        if LABEL in run.tags and description_tags(text, run.tags):  # A user may have written since.
            run.tags = dict(self._client.get_run(run.id).data.tags)
        return _new_tags(run, {LABEL: self._label(key)} | description_tags(text, run.tags))

    def _sync(self, records: Sequence[Record]) -> None:
        for start in range(0, len(records), RUNS_AT_ONCE):
            updates: list[Update] = []
            for record in records[start : start + RUNS_AT_ONCE]:
                try:
                    self._note_changes(record, updates)
                except InputError as error:  # One damaged record must not hold up the others.
                    if record.info.key not in self._unreadable:
                        self._unreadable.add(record.info.key)
                        logger.warning("not copied to MLflow: %s", error)
            self._store.write(updates)
            for update in (update for update in updates if MANIFEST in update.texts):
                self._client.set_experiment_tag(self._experiment, MANIFEST_RUN, update.run)

    def _note_changes(self, record: Record, updates: list[Update]) -> None:
        assert self._sweep, "`open` comes first"
        # Read before the history, so that a trial seen as ended has no rows still to come.
        status, result, provenance = record.status(), record.result(), record.provenance()
        started = provenance.started if provenance else result and result.ended
        if not started:
            return
        run = self._run_of(record, started)
        updates.append(update := Update(run.id, tags=self._describe(run, record, status, result)))
        if not self._manifest_run:
            update.texts[MANIFEST] = self._sweep.manifest.model_dump_json()
            self._manifest_run = run
        run_status = RUN_STATUS.get(status, "RUNNING")
        is_rescored = run.tags.get("rescored", "None") != str(result and result.rescored)
        if run.status == run_status != "RUNNING" and not is_rescored:
            return
        if result and record.damaged_file():  # The sweep names it, and trains it again.
            return
        _note_progress(update, run, record)
        if run_status != "RUNNING":
            _note_end(update, record, status, result)
        elif run.status != "RUNNING":  # A stopped trial has resumed.
            update.status = run_status
        run.status = run_status
        run.tags |= update.tags

    def _run_of(self, record: Record, started: float) -> MirroredRun:
        """A trial gets a fresh run if it begins again, or if another rule names its metrics."""
        key, attempt = record.info.key, f"{started!r} {record.info.first_rule}"
        if run := self._runs.get(key):
            if run.tags["attempt"] == attempt:
                return run
            self._client.delete_run(run.id)
            if run is self._manifest_run:
                self._manifest_run = None
        tags = {"trial_key": key, "attempt": attempt}
        run_id = self._store.create(self._run_names.get(key, key), _milliseconds(started), tags)
        self._runs[key] = MirroredRun(run_id, "RUNNING", tags)
        return self._runs[key]


def _new_tags(run: MirroredRun, tags: Mapping[str, str]) -> dict[str, str]:
    """Those that the run lacks. From now on they count as its own."""
    new = {key: value for key, value in tags.items() if run.tags.get(key) != value}
    run.tags |= new
    return new


def _note_progress(update: Update, run: MirroredRun, record: Record) -> None:
    done = run.mirrored_step
    rows = [row for row in record.history() if row["step"] > done]
    if done < SETTINGS_LOGGED:
        update.params = {_legal(k): show(v) for k, v in flatten(record.info.config).items()}
        update.texts[CONFIG] = record.info.model_dump_json(indent=1)
    for row in rows:
        # Apart from the final metrics, since MLflow sums up a curve by its last point.
        curves = {
            f"curves/{name}": value
            for name, value in row.items()
            if name not in ("step", "time") and ".group_size." not in name
        }
        update.points += _points(record.info, curves, row["time"], row["step"])
    step = rows[-1]["step"] if rows else max(done, SETTINGS_LOGGED)
    update.tags |= _new_tags(run, {"mirrored_step": str(step)})


def _note_end(update: Update, record: Record, status: str, result: Result | None) -> None:
    update.tags["status"], update.status = status, RUN_STATUS[status]
    update.ended = _milliseconds(result.ended if result else time.time())
    if not result:
        return
    numbers = result.numbers(record.info.first_rule)
    update.points += _points(record.info, numbers, result.rescored or result.ended, step=0)
    optional = {"rescored": result.rescored, "error": result.error}
    update.tags |= {name: str(value) for name, value in optional.items() if value}
    if _groups_left_out(record.info):
        update.tags["group_metrics"] = f"in the artifacts {RESULT} and {HISTORY}"
    # Metrics lose their nulls and their names' spelling, so tables are made from these.
    files = (record.folder / name for name in (RESULT, PREDICTIONS, HISTORY))
    update.files = [path for path in files if path.exists()]


def _points(
    info: TrialInfo, values: Mapping[str, float | None], seconds: float, step: int
) -> list[Point]:
    """Stamped with the record's own times, so that MLflow drops a point that is sent twice."""
    left_out, stamp = _groups_left_out(info), _milliseconds(seconds)
    return [
        (_legal(name), value, stamp, step)
        for name, value in values.items()
        if value is not None and not (left_out and _group_in(name, info.splits) in left_out)
    ]


def _groups_left_out(info: TrialInfo) -> set[str]:
    sets = (info.groups, info.evaluation_groups, info.inferred_groups)
    return {group for groups in sets if len(groups) > MAX_GROUPS for group in groups}


def _group_in(name: str, splits: Sequence[str]) -> str | None:
    """What follows the metric in [RULE.]SPLIT.METRIC.GROUP. A group's name may hold dots."""
    parts = name.removeprefix("curves/").split(".")
    return next((".".join(parts[n + 2 :]) for n, part in enumerate(parts) if part in splits), None)


@lru_cache(maxsize=4096)
def _legal(name: str) -> str:
    """Spell out the characters that MLflow refuses, which group names may hold."""
    prefix = "curves/" if name.startswith("curves/") else ""
    escaped = re.sub(r"[^\w .-]", lambda m: f"_x{ord(m[0]):x}_", name.removeprefix(prefix))
    if len(legal := prefix + escaped) <= MAX_NAME_LENGTH:
        return legal
    ending = f"-{digest(name)}"  # Long names may differ only in what is cut off.
    return legal[: MAX_NAME_LENGTH - len(ending)] + ending


def _milliseconds(seconds: float) -> int:
    return int(seconds * 1000)
