"""A node's own copy of cached inputs, which spares the shared disk a random read for each."""

import logging
import os
import shutil
from pathlib import Path

from filelock import FileLock

from shortcutbench.addresses import LOCAL_CACHE, address_of
from shortcutbench.errors import summarize
from shortcutbench.files import absolute, atomic_folder
from shortcutbench.stage import is_whole

logger = logging.getLogger(__name__)
_failed: set[Path] = set()


def nearest_copy(folder: Path) -> Path:
    """Of a finished stage's folder. The first trial on a node to ask makes the copy."""
    if not (root := os.environ.get(LOCAL_CACHE)) or folder in _failed or not is_whole(folder):
        return folder
    if address_of(folder):  # A working folder is on this node already.
        return folder
    copy = absolute(root) / folder.parent.name / folder.name
    try:
        with FileLock(copy.with_suffix(".copying")):
            if not is_whole(copy):
                with atomic_folder(copy, replace=True) as draft:
                    shutil.copytree(folder, draft, dirs_exist_ok=True)
    except OSError as error:  # The copy only saves time.
        _failed.add(folder)
        logger.warning("cannot copy inputs to %s (%.200s).", LOCAL_CACHE, summarize(error))
        return folder
    return copy
