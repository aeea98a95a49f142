"""Saved models from the Hugging Face hub, through its cache."""

import logging
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from shortcutbench.errors import explained
from shortcutbench.models.backbones.files import (
    EXPORT_MANIFEST,
    EXTRA_FILES,
    MAIN_FILES,
    OTHER_VOCABULARIES,
    is_adapter,
    is_complete,
    matching,
)

ALL_FILES = [*MAIN_FILES, *EXTRA_FILES, *OTHER_VOCABULARIES, EXPORT_MANIFEST]

logger = logging.getLogger(__name__)


def from_hub(name: str, expected: list[str]) -> Path:
    """The cached copy wins: sweeps then work offline, and new uploads do not change their keys."""
    try:
        folder = _snapshot(name, MAIN_FILES, cached=True)
        if is_complete(folder) and matching(folder, expected):
            return folder
        if is_adapter(folder):  # peft caches nothing but the adapter itself.
            add_files(folder, ALL_FILES)
            return folder
    except (OSError, ValueError):
        logger.info("downloading %s", name)
    with _explained(name):
        return _snapshot(name, ALL_FILES, cached=False)


def add_files(folder: Path, patterns: list[str]) -> None:
    """Complete a cached model from its own commit. The hub lists a commit's files only once."""
    from huggingface_hub.utils.tqdm import disable_progress_bars

    name = pinned_name(folder)
    with suppress(Exception), disable_progress_bars():  # The cache may have them all.
        _snapshot(name, ["config.json", *patterns], cached=False)
    with _explained(name):
        _snapshot(name, patterns, cached=True)


def pinned_name(folder: Path) -> str:
    """OWNER/NAME@COMMIT, which the cache keeps in models--OWNER--NAME/snapshots/COMMIT."""
    return f"{'/'.join(folder.parents[1].name.split('--')[1:])}@{folder.name}"


def _snapshot(name: str, patterns: list[str], cached: bool) -> Path:
    from huggingface_hub import snapshot_download

    repository, _, revision = name.partition("@")
    return Path(
        snapshot_download(
            repository, revision=revision or None, allow_patterns=patterns, local_files_only=cached
        )
    )


def _explained(name: str) -> AbstractContextManager[None]:
    """The hub's errors and its HTTP client's share no base but `Exception`."""
    remedy = "Check the name, your network and your token, or give the folder of a saved model."
    return explained(f"cannot get {name!r} from the Hugging Face hub", remedy)
