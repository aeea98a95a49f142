"""Where shared files live, how users' text is read, and how files appear whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import platformdirs

from shortcutbench.errors import InputError


def cache_folder() -> Path:
    return _folder("BENCH_CACHE", platformdirs.user_cache_path("shortcutbench"))


def data_folder() -> Path:
    return _folder("BENCH_DATA", platformdirs.user_data_path("shortcutbench"))


def _folder(variable: str, default: Path) -> Path:
    return absolute(os.environ.get(variable) or default)


def absolute(path: str | Path, start: Path = Path()) -> Path:
    """A path as a user typed it. Path.expanduser would raise for a ~name that is no user's."""
    return (start / os.path.expanduser(path)).resolve()  # noqa: PTH111


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text. Save the file as UTF-8.") from error


@contextmanager
def atomic_folder(target: Path) -> Iterator[Path]:
    """Yield a draft folder, which becomes `target` if the block succeeds."""
    draft = _draft_of(target)
    draft.mkdir()
    try:
        yield draft
        draft.replace(target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


@contextmanager
def atomic_file(target: Path) -> Iterator[Path]:
    """Yield a path to write to, which replaces `target` if the block succeeds."""
    draft = _draft_of(target)
    try:
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_atomically(target: Path, text: str) -> None:
    with atomic_file(target) as draft:
        draft.write_text(text, encoding="utf-8")


def remove_drafts(folder: Path, name: str = "*") -> None:
    """Clear away what a killed process left. Only the holder of the target's lock may."""
    for draft in folder.glob(f".{name}.*.draft"):
        if draft.is_dir():
            shutil.rmtree(draft)
        else:
            draft.unlink()


def _draft_of(target: Path) -> Path:
    target.parent.mkdir(parents=True, exist_ok=True)
    return target.with_name(f".{target.name}.{uuid4().hex[:8]}.draft")
