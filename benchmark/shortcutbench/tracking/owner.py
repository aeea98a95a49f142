"""Whose a run is: several people, and several folders of one person, can share an experiment."""

import getpass
import os
from contextlib import suppress
from pathlib import Path
from typing import Self
from uuid import uuid4

from filelock import FileLock
from pydantic import BaseModel, Field, ValidationError

from shortcutbench.addresses import shown
from shortcutbench.files import write_atomically
from shortcutbench.hashing import digest

USER, FOLDER, FOLDER_ID = "mlflow.user", "folder", "folder_id"
"""A run's tags."""
NOTE = ".mlflow.json"


class FolderNote(BaseModel):
    """What the mirror leaves in a sweep's folder."""

    token: str = Field(default_factory=lambda: uuid4().hex)
    """Random, since folders on two machines can have the same path and user."""
    experiment: str | None = None
    """That of the folder's latest sweep."""

    @classmethod
    def read(cls, folder: Path) -> Self:
        # With a new token, the folder still knows its runs by when their trials started.
        with suppress(FileNotFoundError, ValidationError):
            return cls.model_validate_json((folder / NOTE).read_bytes())
        return cls()

    def folder_id(self, folder: Path) -> str:
        """It covers the path, so that a copy of the folder has another."""
        return digest([self.token, str(folder)])


def folder_lock(folder: Path) -> FileLock:
    """Two commands can mirror one folder at once."""
    return FileLock(folder / f"{NOTE}.lock")


def owner_tags(folder: Path, experiment: str) -> dict[str, str]:
    """Those that mark a run as this folder's."""
    with folder_lock(folder):
        note = FolderNote.read(folder)
        if note.experiment != experiment:
            note.experiment = experiment
            write_atomically(folder / NOTE, note.model_dump_json() + "\n")
    return {USER: user_name(), FOLDER: shown(folder), FOLDER_ID: note.folder_id(folder)}


def user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user need not have a name.
        return str(os.getuid())
