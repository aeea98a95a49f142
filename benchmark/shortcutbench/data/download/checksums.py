"""Refuse files that are not the ones that a dataset or a user has named by their hashes."""

from collections.abc import Mapping
from pathlib import Path

from shortcutbench.errors import InputError
from shortcutbench.hashing import sha256_of


def check_sha256(path: Path, expected: str | None, whose: str = "its") -> None:
    if expected and (found := sha256_of(path)) != expected.strip().lower():
        raise InputError(f"{whose} SHA-256 is {found}, not {expected}.")


def check_unpacked(folder: Path, checksums: Mapping[str, str]) -> None:
    """Each key is the end of a path, since mirrors pack the same files under other folders."""
    paths = [path for path in folder.rglob("*") if path.is_file()] if checksums else []
    for name, expected in checksums.items():
        if not (named := [path for path in paths if path.as_posix().endswith(f"/{name}")]):
            raise InputError(f"it holds no {name}.")
        for path in named:
            check_sha256(path, expected, whose=f"{name}'s")
