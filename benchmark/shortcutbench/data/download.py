"""Fetch a dataset's archive, check it and unpack it. Its folder appears only once it loads."""

import gzip
import logging
import shutil
import sys
import tarfile
import zlib
from pathlib import Path
from tempfile import TemporaryDirectory

import pooch

from shortcutbench.data.dataset import FolderDataset
from shortcutbench.errors import InputError, summarize
from shortcutbench.files import atomic_folder
from shortcutbench.hashing import sha256_of

logger = logging.getLogger(__name__)


def download(dataset: FolderDataset, source: str | None, sha256: str | None) -> None:
    """Fill the dataset's folder from `source` (an address or a file), or from its own addresses."""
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
        logger.info("fetching %s", candidate)
        try:
            _install(dataset, candidate, sha256)
        except InputError as error:
            causes.append(f"\n  {candidate}: {error}")
        else:
            return
    raise InputError(
        f"could not get {dataset.name}.{''.join(causes)}\nDownload the archive by hand, then run "
        f"`bench data get {dataset.name} --from FILE`, or unpack it into {folder}."
    )


def _install(dataset: FolderDataset, source: str, sha256: str | None) -> None:
    with (
        atomic_folder(dataset.folder) as draft,
        TemporaryDirectory(dir=draft.parent, prefix=".download") as scratch,
    ):
        archive = _fetch(source, Path(scratch))
        if not archive.stat().st_size:
            raise InputError("the archive is empty.")
        if sha256 and (found := sha256_of(archive)) != sha256.strip().lower():
            raise InputError(f"its SHA-256 is {found}, not {sha256}.")
        _unpack(archive, draft)
        dataset.model_copy(update={"root": draft}).load()


def _fetch(source: str, scratch: Path) -> Path:
    if not source.startswith(("http://", "https://")):
        if not (local := Path(source).expanduser()).is_file():
            raise InputError("no such file.")
        return local
    archive = scratch / "archive"
    try:
        pooch.HTTPDownloader(progressbar=sys.stderr.isatty())(source, archive, None)
    except OSError as error:
        raise InputError(f"the download failed ({summarize(error)}).") from error
    return archive


def _unpack(archive: Path, folder: Path) -> None:
    """Copy out plain files only, and only below `folder`.

    tarfile's own filters would do this, but Python has them only from 3.11.4.
    """
    try:
        with tarfile.open(archive) as tar:
            for member in tar:
                target = (folder / member.name).resolve()
                if not (target.is_relative_to(folder) and (member.isfile() or member.isdir())):
                    raise InputError(f"{member.name!r} is a link, or lies outside the archive.")
                if content := tar.extractfile(member):
                    target.parent.mkdir(parents=True, exist_ok=True)
                    with target.open("wb") as file:
                        shutil.copyfileobj(content, file)
            # gzip checks its checksum only on reaching the end of the stream.
            tar.fileobj.read(-1)
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise InputError(f"not a complete tar archive ({summarize(error)}).") from error
