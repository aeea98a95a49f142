"""One object in a bucket, or a prefix. Requests are repeated while the store is away."""

import logging
import os
import re
import shutil
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import IO, Any, Self, TypeVar

from shortcutbench.addresses import address_of, s3_endpoint
from shortcutbench.errors import StoreError, summarize

T = TypeVar("T")
U = TypeVar("U")

PATIENCE_SECONDS = 300
MAX_PAUSE_SECONDS = 5
REQUESTS_AT_ONCE = 32
COPY_BYTES = 32 * 2**20
REFUSAL = re.compile("ACCESS_DENIED|NO_SUCH_BUCKET|INVALID_ACCESS_KEY_ID|SIGNATURE|HTTP status 40")
"""In pyarrow's message, when the store has answered and said no."""
S3_VARIABLES = ("AWS_REGION", "AWS_DEFAULT_REGION", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")

logger = logging.getLogger(__name__)
_warned_at = -float("inf")


@dataclass(frozen=True)
class Remote:
    address: str
    is_patient: bool = True

    @classmethod
    def of(cls, path: Path, is_patient: bool = True) -> Self | None:
        """What a path in a working folder stands for."""
        return cls(address, is_patient) if (address := address_of(path)) else None

    def __add__(self, ending: str) -> Self:
        return replace(self, address=self.address + ending)

    @property
    def name(self) -> str:
        return self.address.rpartition("/")[2]

    def read(self) -> bytes | None:
        def request(system: Any, key: str) -> bytes | None:
            with suppress(FileNotFoundError), system.open_input_stream(key, None) as stream:
                return bytes(stream.read())
            return None

        return self._ask(request)

    def download(self, target: Path) -> None:
        """Raises `FileNotFoundError` if it does not exist."""

        def request(system: Any, key: str) -> bool:
            with (
                suppress(FileNotFoundError),
                system.open_input_stream(key, None) as stream,
                target.open("wb") as file,
            ):
                shutil.copyfileobj(stream, file, COPY_BYTES)
                return True
            return False

        if not self._ask(request):
            raise FileNotFoundError(self.address)

    def write(self, content: bytes | Callable[[IO[bytes]], object]) -> None:
        """Bytes appear whole or not at all. A function that fails can leave a part behind."""

        def request(system: Any, key: str) -> None:
            with system.open_output_stream(key, None) as stream:
                stream.write(content) if isinstance(content, bytes) else content(stream)

        self._ask(request)

    def exists(self) -> bool:
        return self._ask(lambda system, key: bool(system.get_file_info(key).is_file))

    def lacks_bucket(self) -> bool:
        """False if that cannot be told, as with a key that is good for one prefix alone."""
        from pyarrow.fs import FileType

        with suppress(StoreError):
            found = self._ask(lambda system, key: system.get_file_info(key.partition("/")[0]))
            return bool(found.type == FileType.NotFound)
        return False

    def listing(self, recursive: bool = False) -> dict[str, str]:
        """By their names below it, a text for each object that changes when the object does."""
        from pyarrow.fs import FileSelector

        def request(system: Any, key: str) -> dict[str, str]:
            found = system.get_file_info(FileSelector(key, True, recursive))
            files = (own for own in found if own.is_file)
            return {own.path[len(key) + 1 :]: f"{own.size} {own.mtime_ns}" for own in files}

        return self._ask(request)

    def delete(self) -> None:
        """It only frees space, so a store that will not do it is no error."""
        with suppress(StoreError):
            replace(self, is_patient=False)._ask(lambda system, key: system.delete_file(key))

    def _ask(self, request: Callable[[Any, str], T]) -> T:
        global _warned_at
        scheme, _, key = self.address.partition("://")
        deadline, pause = time.monotonic() + PATIENCE_SECONDS * self.is_patient, 0.1
        while True:
            try:
                return request(_file_system(scheme, key.partition("/")[0]), key)
            except OSError as error:
                if error.errno and not isinstance(error, FileNotFoundError):
                    raise  # This machine's own disk has failed.
                cause = summarize(error).removeprefix("OSError: ")
                if time.monotonic() + pause > deadline:
                    is_refusal = bool(REFUSAL.search(cause))
                    raise StoreError(f"cannot use {self.address} ({cause})", is_refusal) from None
            if pause > 1 and time.monotonic() - _warned_at > 60:
                _warned_at = time.monotonic()
                logger.warning("the object store does not answer (%.200s); trying again", cause)
            time.sleep(pause)
            pause = min(2 * pause, MAX_PAUSE_SECONDS)


def concurrently(function: Callable[[T], U], items: Iterable[T]) -> list[U]:
    """For requests, whose time goes into waiting."""
    if len(items := [*items]) < 2:
        return [*map(function, items)]
    pool = ThreadPoolExecutor(REQUESTS_AT_ONCE)
    try:
        return [*pool.map(function, items)]
    finally:
        pool.shutdown(cancel_futures=True)


def _file_system(scheme: str, bucket: str) -> Any:
    return _connected(scheme, bucket, s3_endpoint(), *map(os.environ.get, S3_VARIABLES))


@lru_cache
def _connected(scheme: str, bucket: str, endpoint: str | None, *variables: str | None) -> Any:
    """The library finds the credentials. The variables are arguments so that a change is seen."""
    from pyarrow import fs

    if scheme == "gs":
        return fs.GcsFileSystem()
    # Only Amazon's own service can be asked where a bucket is.
    region = variables[0] or variables[1] or ("us-east-1" if endpoint else None)
    return fs.S3FileSystem(
        region=region or fs.resolve_s3_region(bucket),
        endpoint_override=endpoint,
        connect_timeout=10,
        request_timeout=60,
        retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=1),
        allow_delayed_open=True,  # A small object then takes one request, and not three.
    )
