"""Unpack a tar or zip archive, checking it on the way."""

import gzip
import lzma
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from shortcutbench.errors import InputError, summarize

MAX_BYTES = 200 * 2**30
MAX_FILES = 5_000_000
MAX_GROWTH = 100
"""How many times its own size an archive may unpack to, once that is over `ANY_GROWTH_BYTES`."""
ANY_GROWTH_BYTES = 2**30

Members = Iterator[tuple[str, IO[bytes] | None]]
"""The name and content of everything but folders. A link or a device has no content."""

DAMAGE = (
    EOFError,
    gzip.BadGzipFile,
    lzma.LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
)


def unpack(archive: Path, folder: Path) -> None:
    """Copy out plain files only, and only below `folder`.

    tarfile's own filters would do this, but Python has them only from 3.11.4.
    """
    with archive.open("rb") as file:
        # Told by its start, since a download has no name and a cut-off zip has no end.
        is_zip = file.read(4) in (b"PK\x03\x04", b"PK\x05\x06")
    try:
        for name, content in _zip_members(archive) if is_zip else _tar_members(archive):
            target = (folder / name).resolve()
            if content is None or not target.is_relative_to(folder):
                raise InputError(f"{name!r} is a link, or lies outside the archive.")
            target.parent.mkdir(parents=True, exist_ok=True)
            with content, target.open("wb") as copy:
                shutil.copyfileobj(content, copy)
    except DAMAGE as error:
        raise InputError(f"not a complete tar or zip archive ({summarize(error)}).") from error


def _check_size(archive: Path, size: int, files: int = 0) -> None:
    limit = min(MAX_BYTES, max(ANY_GROWTH_BYTES, MAX_GROWTH * archive.stat().st_size))
    if size > limit:
        raise InputError(
            f"it unpacks to over {limit:,} bytes, the limit for an archive of its size."
        )
    if files > MAX_FILES:
        raise InputError(f"it holds over {MAX_FILES:,} files, the limit for an archive.")


def _tar_members(archive: Path) -> Members:
    with tarfile.open(archive) as tar:
        size = 0
        for count, member in enumerate(tar, 1):
            _check_size(archive, size := size + member.size, count)
            if not member.isdir():
                yield member.name, tar.extractfile(member) if member.isfile() else None
        # gzip checks its checksum only on reaching the end of the stream.
        while padding := tar.fileobj.read(2**20):
            _check_size(archive, size := size + len(padding))


def _zip_members(archive: Path) -> Members:
    with zipfile.ZipFile(archive) as zipped:
        members = zipped.infolist()
        # zipfile never yields more than a member's stated size.
        _check_size(archive, sum(member.file_size for member in members), len(members))
        for member in members:
            # Windows PowerShell writes backslashes.
            name = member.filename.replace("\\", "/")
            if name.endswith("/"):
                continue
            try:
                content = None if stat.S_ISLNK(member.external_attr >> 16) else zipped.open(member)
            except RuntimeError as error:
                raise InputError(
                    f"{name!r} is encrypted, or compressed in a way that Python cannot read."
                ) from error
            yield name, content
