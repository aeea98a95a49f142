"""Addresses in an object store, and the working folders that stand for them on this machine.

The engine reads and writes only folders. `stores` keeps a working folder in step with its address,
which the folder's path spells out.
"""

import hashlib
import os
import re
from functools import cache
from pathlib import Path

import platformdirs

from shortcutbench.errors import InputError

LOCAL_CACHE = "BENCH_LOCAL_CACHE"
SCHEMES = ("s3", "gs")
ADDRESS = re.compile(r"([A-Za-z][A-Za-z0-9+]+):/+(.*)", re.DOTALL)
"""As a `Path`, an address has lost a slash."""
BUCKET = re.compile(r"[A-Za-z0-9][\w.-]*")

_resolved = cache(Path.resolve)
"""Every file of a working folder asks for the root."""


def is_address(location: str | Path) -> bool:
    return bool(ADDRESS.fullmatch(Path(location).as_posix()))


def refuse_address(location: str | Path) -> None:
    if is_address(location):
        raise InputError(
            f"{location} is an address, but only a sweep's records and BENCH_CACHE can lie in an "
            "object store. Give a path on this machine."
        )


def s3_endpoint() -> str | None:
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL") or None


def working_root() -> Path:
    own = os.environ.get(LOCAL_CACHE) or platformdirs.user_cache_path("shortcutbench")
    return _resolved(Path(os.path.expanduser(own), "stores").absolute())  # noqa: PTH111


def working_folder(address: str | Path) -> Path:
    found = ADDRESS.fullmatch(Path(address).as_posix())
    assert found
    scheme, parts = found[1].lower(), found[2].split("/")
    if "@" in found[2] or "?" in found[2]:  # It would reach records and logs.
        raise InputError(
            "an object store's address cannot hold a login or options. Give s3://BUCKET/PATH, and "
            "set AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL."
        )
    if scheme not in SCHEMES or not BUCKET.fullmatch(parts[0]) or ".." in parts:
        raise InputError(
            f"found {scheme}://{found[2]}. Give a folder, s3://BUCKET/PATH or gs://BUCKET/PATH."
        )
    # Two servers can have buckets of one name.
    server = hashlib.sha256((s3_endpoint() or "").encode()).hexdigest()[:8]
    return working_root().joinpath(f"{scheme}-{server}", *parts)


def address_of(path: Path) -> str | None:
    """None for a path that is in no working folder."""
    if "stores" not in path.parts or not path.is_relative_to(root := working_root()):
        return None
    server, *parts = path.relative_to(root).parts or [""]
    return f"{server.partition('-')[0]}://{'/'.join(parts)}" if parts else None


def shown(path: Path) -> str:
    """As its user knows it."""
    return address_of(working_folder(path) if is_address(path) else path) or str(path)
