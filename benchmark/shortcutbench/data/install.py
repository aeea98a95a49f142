"""Fetch a dataset's archive, check it and unpack it. Its folder appears only once it loads."""

import logging
import os
from pathlib import Path

from shortcutbench.data.dataset import FolderDataset
from shortcutbench.data.download.archives import unpack
from shortcutbench.data.download.checksums import check_sha256, check_unpacked
from shortcutbench.data.download.fetching import fetch
from shortcutbench.errors import InputError, SettingError, hide_secrets
from shortcutbench.files import absolute, atomic_folder, scratch_folder

logger = logging.getLogger(__name__)


def download(dataset: FolderDataset, source: str | None, sha256: str | None) -> None:
    """Fill the dataset's folder from `source` (an address or a file), or from its own addresses."""
    if not source and dataset.download_files():
        return
    folder = dataset.folder
    if folder.exists() and any(folder.iterdir()):
        try:
            dataset.load()
        except InputError as error:
            raise InputError(
                f"{folder} is not empty, and holds no usable {dataset.name} ({error}) "
                "Empty it, or choose another folder with --set root=FOLDER."
            ) from error
        return
    causes = []
    for candidate in [source] if source else dataset.urls:
        logger.info("fetching %s", hide_secrets(candidate))
        try:
            _install(dataset, candidate, sha256, is_declared=not source)
        except InputError as error:
            causes.append(f"  {candidate}: {error}")
        else:
            return
    lines = [
        f"could not get {dataset.name}."
        if causes
        else f"{dataset.name} has no automatic download.",
        *causes,
        dataset.by_hand,
        f"Download the archive by hand, then run `bench data get {dataset.name} --from FILE`, "
        f"or unpack it into {folder}.",
    ]
    raise InputError("\n".join(filter(None, lines)))


def _install(dataset: FolderDataset, source: str, sha256: str | None, is_declared: bool) -> None:
    """The dataset's checksums are for its own addresses. A user's archive may be another copy."""
    with atomic_folder(dataset.folder) as draft, scratch_folder(draft.parent) as scratch:
        archive = _fetch(source, scratch, dataset.folder)
        if not archive.stat().st_size:
            raise InputError("the archive is empty.")
        check_sha256(archive, sha256 or (dataset.archive_sha256 if is_declared else None))
        unpack(archive, draft)
        if is_declared:
            check_unpacked(draft, dataset.checksums)
        try:
            dataset.model_copy(update={"root": draft}).load()
        except SettingError as error:
            # Its advice on the root would be about the draft, which the user never sees.
            held = ", ".join(sorted(path.name for path in draft.iterdir())[:5]) or "nothing"
            raise InputError(f"it holds {held}, and no whole copy of {dataset.name}.") from error
        except InputError as error:
            raise InputError(str(error).replace(f"{draft}{os.sep}", "")) from error


def _fetch(source: str, scratch: Path, folder: Path) -> Path:
    if not source.startswith(("http://", "https://")):
        local = absolute(source)
        if local.is_dir():
            raise InputError(
                "this is a folder. Use it where it is, by making it the dataset's root."
            )
        if not local.is_file():
            raise InputError("no such file.")
        return local
    archive = scratch / "archive"
    fetch(source, archive, folder)
    return archive
