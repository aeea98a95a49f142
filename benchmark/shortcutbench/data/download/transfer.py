"""One file over HTTP, tried again after a passing fault, and continued from its last byte."""

import json
import logging
import re
import sys
import time
from pathlib import Path
from typing import NamedTuple

import requests
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TransferSpeedColumn
from urllib3.exceptions import MaxRetryError

from shortcutbench.errors import summarize
from shortcutbench.hashing import digest

logger = logging.getLogger(__name__)

PAUSES = (1, 2, 4, 8, 16)
"""Seconds before each further try. They start over whenever a try gets further than any before."""
TIMEOUT = 30
CHUNK_BYTES = 2**16
CONTENT_RANGE = re.compile(r"bytes (\d+)-\d+/(\d+)")


class Version(NamedTuple):
    """What a server says of a file. Bytes are joined only if they came with equal versions."""

    address: str
    """Hashed, since it may hold a token."""
    validator: str | None
    size: int | None


class Transfer:
    """It keeps its state in `folder`, where a later one goes on."""

    def __init__(self, url: str, folder: Path) -> None:
        self.url, self.file, self._note = url, folder / "bytes", folder / "version.json"
        self._address = digest(url)

    def run(self) -> None:
        """Complete `file`, or raise an `OSError`."""
        furthest, failures = self.size, 0
        while True:
            try:
                if self._request():
                    return
                raise requests.ConnectionError("the server sent only a part of the file")
            except requests.RequestException as error:
                if self.size > furthest:
                    furthest, failures = self.size, 0
                if failures == len(PAUSES) or not _may_pass(error, has_begun=furthest > 0):
                    raise
                logger.info("trying again in %g s (%s)", PAUSES[failures], summarize(error))
            time.sleep(PAUSES[failures])
            failures += 1

    @property
    def size(self) -> int:
        return self.file.stat().st_size if self.file.exists() else 0

    def can_resume(self) -> bool:
        """From any address, since a dataset may have several."""
        version = self._held()
        return bool(version and version.validator and self.size)

    def _held(self) -> Version | None:
        try:
            return Version(*json.loads(self._note.read_bytes()))
        except (OSError, TypeError, ValueError):
            return None

    def _request(self) -> bool:
        """Whether the file is whole afterwards."""
        held = self._held()
        if held and held.address == self._address and held.validator and (start := self.size):
            with self._get({"Range": f"bytes={start}-", "If-Range": held.validator}) as response:
                if response.status_code not in (206, 416):
                    return self._begin(response)
                # Some servers heed Range, and not If-Range.
                if self._continues(response, held, start):
                    return self._append(response, held._replace(size=_range(response)[1]))
        with self._get({}) as response:
            return self._begin(response)

    def _get(self, headers: dict[str, str]) -> requests.Response:
        # A range counts the bytes as they are sent, so they must not be compressed on the way.
        headers = {"Accept-Encoding": "identity", **headers}
        return requests.get(self.url, headers=headers, stream=True, timeout=TIMEOUT)

    def _continues(self, response: requests.Response, held: Version, start: int) -> bool:
        first, size = _range(response)
        is_same = _validator(response) == held.validator and held.size in (None, size)
        return is_same and first == start

    def _begin(self, response: requests.Response) -> bool:
        response.raise_for_status()
        if response.status_code != 200:
            raise requests.HTTPError(f"{response.status_code} is no whole file", response=response)
        length = "" if _is_encoded(response) else response.headers.get("Content-Length", "")
        version = Version(
            self._address, _validator(response), int(length) if length.isdecimal() else None
        )
        self.file.write_bytes(b"")  # First, so that a kill never leaves old bytes under a new note.
        self._note.write_text(json.dumps(version))
        return self._append(response, version)

    def _append(self, response: requests.Response, version: Version) -> bool:
        columns = (BarColumn(), DownloadColumn(), TransferSpeedColumn())
        bar = Progress(
            *columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()
        )
        with bar, self.file.open("ab") as file:
            task = bar.add_task("", total=version.size, completed=self.size)
            for chunk in response.iter_content(CHUNK_BYTES):
                bar.advance(task, file.write(chunk))
        return version.size in (None, self.size)


def _range(response: requests.Response) -> tuple[int | None, int | None]:
    """The first byte of a partial response, and the size of the whole file."""
    found = CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", ""))
    return (int(found[1]), int(found[2])) if found else (None, None)


def _validator(response: requests.Response) -> str | None:
    """A value that changes with any byte of the file, if the server gives one (RFC 9110, 8.8)."""
    if _is_encoded(response):
        return None
    if tag := response.headers.get("ETag"):
        return None if tag.startswith("W/") else tag
    modified = response.headers.get("Last-Modified")
    # A file that was written in this very second may change again under the same date.
    return None if modified == response.headers.get("Date") else modified


def _is_encoded(response: requests.Response) -> bool:
    return response.headers.get("Content-Encoding", "identity") != "identity"


def _may_pass(error: requests.RequestException, has_begun: bool) -> bool:
    if error.response is not None and isinstance(error, requests.HTTPError):
        return error.response.status_code >= 500 or error.response.status_code in (408, 429)
    if isinstance(error, requests.Timeout | requests.exceptions.ChunkedEncodingError):
        return True
    # Someone who is offline, or whose address is dead, should hear so at once.
    is_unreachable = any(isinstance(cause, MaxRetryError) for cause in error.args)
    is_dropped = isinstance(error, requests.ConnectionError)
    return is_dropped and (has_begun or not is_unreachable)
