"""A store in an SQLite file, with its artifacts beside it."""

import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

from shortcutbench.errors import InputError
from shortcutbench.files import scratch_folder, sync

SQLITE = "sqlite:///"
ARTIFACTS = "mlartifacts"
ARTIFACT_COLUMNS = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "model_versions": "storage_location",
}
"""By table, where MLflow keeps absolute addresses of artifacts."""


def artifacts_of(database: Path, experiment: str) -> Path:
    return database.parent / ARTIFACTS / experiment


def local_path(address: str) -> Path:
    return Path(url2pathname(urlparse(address).path))


def create_if_missing(database: Path) -> None:
    """MLflow makes its tables one by one, and can never use a file in which it was interrupted."""
    try:
        if database.exists() and not _is_unfinished(database):
            return
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise
        raise InputError(f"restore or remove the damaged store {database}") from error
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    with scratch_folder(database.parent) as scratch:
        draft = scratch / database.name
        SqlAlchemyStore(f"{SQLITE}{draft}", (database.parent / ARTIFACTS).as_uri()).engine.dispose()
        sync(draft)
        # SQLite would play an earlier file's journal back into this one.
        Path(f"{database}-journal").unlink(missing_ok=True)
        draft.replace(database)


def _is_unfinished(database: Path) -> bool:
    """MLflow's last step adds a default experiment. Another program's database is never ours."""
    with closing(sqlite3.connect(database)) as connection:
        found = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        tables = {name for (name,) in found}
        if "experiments" not in tables:
            return not tables
        queries = ["SELECT artifact_location FROM experiments"]
        queries += ["SELECT name FROM registered_models"] * ("registered_models" in tables)
        return not any(connection.execute(query).fetchone() for query in queries)


def follow_move(database: Path) -> None:
    """Point the store at the artifacts beside it, if its folder was moved or copied."""
    with closing(sqlite3.connect(database)) as connection, connection:
        found = connection.execute("SELECT name, artifact_location FROM experiments").fetchall()
        for name, old in found:
            here = artifacts_of(database, name)
            if not _has_moved(old or "", here):
                continue
            for table, column in ARTIFACT_COLUMNS.items():
                connection.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE instr({column} || '/', :old || '/') = 1",
                    {"old": old, "new": here.as_uri()},
                )


def _has_moved(address: str, here: Path) -> bool:
    there = local_path(address)
    is_ours = address.startswith("file:") and there.parts[-2:] == here.parts[-2:]
    # If the database alone was moved, its artifacts are still where it says.
    return is_ours and there != here and (here.exists() or not there.exists())
