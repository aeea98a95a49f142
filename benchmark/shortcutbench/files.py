"""Where shared files live, how users' text is read, and how files appear whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from uuid import uuid4

import platformdirs
from filelock import FileLock

from shortcutbench.addresses import address_of, is_address, refuse_address, working_folder
from shortcutbench.errors import InputError

TEMPORARY = Path("/tmp" if os.name == "posix" else os.environ.get("TEMP", "."))
"""Not TMPDIR, which can be long: Ray's sockets lie here, and their paths have about 100 bytes."""
DRAFT_LOCKS = f".*.{'[0-9a-f]' * 8}.draft.lock"
"""Each draft has one beside it, which its owner holds for as long as the draft exists."""

_claimed: set[Path] = set()


def cache_folder() -> Path:
    return folder_at(os.environ.get("BENCH_CACHE") or platformdirs.user_cache_path("shortcutbench"))


def cache_beside(records: Path, is_on_cluster: bool) -> Path:
    """Nodes that write their records to a bucket cannot be assumed to share a disk."""
    needs_bucket = is_on_cluster and address_of(records) and not os.environ.get("BENCH_CACHE")
    return records / "cache" if needs_bucket else cache_folder()


def data_folder() -> Path:
    refuse_address(own := os.environ.get("BENCH_DATA", ""))
    return absolute(own or platformdirs.user_data_path("shortcutbench"))


def folder_at(location: str | Path) -> Path:
    """A folder as a user typed it, or the working folder of an address."""
    return working_folder(location) if is_address(location) else absolute(location)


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
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A private temporary folder. If this process is killed, a later command removes it."""
    remove_abandoned(parent)
    with _draft_of(parent / "bench") as folder:
        folder.mkdir(mode=0o700)
        yield folder


@contextmanager
def atomic_folder(target: Path, replace: bool = False) -> Iterator[Path]:
    """Yield a draft folder, which becomes `target` if the block succeeds."""
    remove_abandoned(target.parent)
    with _draft_of(target) as draft, ExitStack() as stack:
        draft.mkdir()
        yield draft
        # Not the folders below: a dataset's can hold a million images, and take as many seconds.
        for path in filter(Path.is_file, draft.iterdir()):
            sync(path)
        if replace and target.exists():
            # Deleting it in place would take time, and a kill would leave a part of it.
            target.replace(stack.enter_context(_draft_of(target)))
        draft.replace(target)


@contextmanager
def atomic_file(target: Path) -> Iterator[Path]:
    """Yield a path to write to, which replaces `target` if the block succeeds."""
    needs_lock = _claimed.isdisjoint([target.parent, target.parent.parent])
    if needs_lock:
        _remove_abandoned_once(target.absolute().parent)
    with _draft_of(target, needs_lock) as draft:
        yield draft
        sync(draft)
        draft.replace(target)


@contextmanager
def without_draft_locks(folder: Path) -> Iterator[None]:
    """For the holder of a lock on the whole folder. The next holder must `remove_drafts`."""
    _claimed.add(folder)
    try:
        yield
    finally:
        _claimed.discard(folder)


def write_atomically(target: Path, text: str) -> None:
    with atomic_file(target) as draft:
        draft.write_text(text, encoding="utf-8")


def sync(path: Path) -> None:
    """Wait until the file's content would survive a power cut."""
    with path.open("rb" if os.name == "posix" else "r+b") as file:
        os.fsync(file.fileno())


def remove_drafts(folder: Path, name: str = "*") -> None:
    """Clear away a target's drafts, with or without locks. Only the holder of its own lock may."""
    for draft in folder.glob(f".{name}.*.draft"):
        _remove(draft)
        _lock_of(draft).unlink(missing_ok=True)


def is_own(path: Path) -> bool:
    return path.lstat().st_uid == (os.getuid() if os.name == "posix" else 0)


def remove_abandoned(folder: Path) -> None:
    """Clear away this user's drafts whose lock is free, which proves that their owner is dead."""
    for lock in folder.glob(DRAFT_LOCKS):
        with suppress(OSError):  # Such as the timeout on a lock that is held.
            if is_own(lock):
                with FileLock(lock, timeout=0):
                    _remove(lock.with_suffix(""))
                lock.unlink()


# Listing a folder again for each of the many files that are written to it would take too long.
_remove_abandoned_once = cache(remove_abandoned)


@contextmanager
def _draft_of(target: Path, locked: bool = True) -> Iterator[Path]:
    """A free path beside the target. Whatever is there when the block ends is removed."""
    refuse_address(target)
    draft = target.with_name(f".{target.name}.{uuid4().hex[:8]}.draft")
    target.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        if locked:
            stack.callback(_remove, _lock_of(draft))
            try:
                stack.enter_context(FileLock(_lock_of(draft)))
            except OSError as error:
                error.filename = str(target)  # The user knows nothing of the lock.
                raise
        stack.callback(_remove, draft)
        yield draft


def _lock_of(draft: Path) -> Path:
    return draft.with_name(f"{draft.name}.lock")


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()
