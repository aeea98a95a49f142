"""The runs of a local store, read and written in SQL.

MLflow's client makes a transaction of each call and an object of each point, which takes far longer
than a small trial's training. A test holds these rows to those that the client writes.
"""

import shutil
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from math import isfinite
from pathlib import Path
from typing import Any
from uuid import uuid4

from shortcutbench.fast_paths import fast_paths_on
from shortcutbench.results.mlflow.runs import FoundRun, Runs, Update
from shortcutbench.results.mlflow.sqlite_store import local_path

CACHE_KIB = 64_000
"""Room for all that a pack's runs change. With less, pages are written many times over."""
FIND = """SELECT run_uuid, status, "key", value FROM runs JOIN tags USING (run_uuid)
    WHERE experiment_id = ? AND lifecycle_stage = 'active'"""
CREATE = """INSERT INTO runs (run_uuid, name, start_time, artifact_uri, experiment_id, status,
    lifecycle_stage, user_id, source_type, source_name, source_version, entry_point_name)
    VALUES (?, ?, ?, ?, ?, 'RUNNING', 'active', 'unknown', 'UNKNOWN', '', '', '')"""
PAIRS = 'INSERT OR REPLACE INTO {} (run_uuid, "key", value) VALUES (?, ?, substr(?, 1, {}))'
POINTS = '(run_uuid, "key", value, timestamp, step, is_nan) VALUES (?, ?, ?, ?, ?, 0)'
LATEST = f"""INSERT INTO latest_metrics {POINTS} ON CONFLICT ("key", run_uuid) DO UPDATE
    SET (value, timestamp, step, is_nan) = (excluded.value, excluded.timestamp, excluded.step, 0)
    WHERE (excluded.step, excluded.timestamp, excluded.value) > (step, timestamp, value)"""
END = "UPDATE runs SET status = ?, end_time = coalesce(?, end_time) WHERE run_uuid = ?"


def open_runs(client: Any, experiment: str, database: Path | None) -> Runs:
    address = client.get_experiment(experiment).artifact_location
    if database and address.startswith("file:") and fast_paths_on():
        return SqliteRuns(client, experiment, database, address)
    return Runs(client, experiment)


class SqliteRuns(Runs):
    def __init__(self, client: Any, experiment: str, database: Path, artifacts: str) -> None:
        super().__init__(client, experiment)
        self._database, self._artifacts = database, artifacts.rstrip("/")
        self._new: list[tuple[str, str, int, dict[str, str]]] = []

    def find(self) -> list[FoundRun]:
        found: dict[str, FoundRun] = {}
        with self._transaction() as connection:
            for run, status, key, value in connection.execute(FIND, [self._experiment]):
                found.setdefault(run, FoundRun(run, status, {})).tags[key] = value
        return [*found.values()]

    def create(self, name: str, started: int, tags: Mapping[str, str]) -> str:
        self._new.append((run := uuid4().hex, name, started, {**tags, "mlflow.runName": name}))
        return run

    def write(self, updates: Sequence[Update]) -> None:
        new, self._new = self._new, []
        finite: list[Update] = []
        others: list[Update] = []  # MLflow has its own spelling of NaN and infinity.
        for update in updates:
            (finite if all(isfinite(p[1]) for p in update.points) else others).append(update)
        for update in finite:
            self._write_artifacts(update)
        with self._transaction() as connection:
            for run, name, started, tags in new:
                row = run, name, started, self._artifacts_of(run), self._experiment
                connection.execute(CREATE, row)
                _insert(connection, Update(run, tags=tags))
            for update in finite:
                _insert(connection, update)
        super().write(others)

    def _artifacts_of(self, run: str) -> str:
        return f"{self._artifacts}/{run}/artifacts"

    def _write_artifacts(self, update: Update) -> None:
        if update.texts or update.files:
            folder = local_path(self._artifacts_of(update.run))
            folder.mkdir(parents=True, exist_ok=True)
            for name, text in update.texts.items():
                (folder / name).write_text(text, encoding="utf-8")
            for path in update.files:
                shutil.copyfile(path, folder / path.name)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self._database, timeout=60)) as connection, connection:
            connection.execute(f"PRAGMA cache_size = -{CACHE_KIB}")
            yield connection


def _insert(connection: sqlite3.Connection, update: Update) -> None:
    from mlflow.utils.validation import MAX_PARAM_VAL_LENGTH, MAX_TAG_VAL_LENGTH

    for table, pairs, length in (
        ("params", update.params, MAX_PARAM_VAL_LENGTH),
        ("tags", update.tags, MAX_TAG_VAL_LENGTH),
    ):
        connection.executemany(
            PAIRS.format(table, length), ((update.run, *pair) for pair in pairs.items())
        )
    points = [(update.run, *point) for point in update.points]
    connection.executemany(f"INSERT OR IGNORE INTO metrics {POINTS}", points)
    connection.executemany(LATEST, {point[1]: point for point in points}.values())
    if update.status:
        connection.execute(END, (update.status, update.ended, update.run))
