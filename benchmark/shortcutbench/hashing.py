"""The hashes behind keys and fingerprints. Stored records depend on them staying as they are."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

from shortcutbench.files import cache_folder, write_atomically

DIGEST_LENGTH = 16


def digest(value: object) -> str:
    """A short hash of a JSON value, whatever the order of its mappings."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:DIGEST_LENGTH]


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest_files(paths: Sequence[Path]) -> str:
    """A hash of the files' contents, remembered for as long as none of them is touched."""
    stats = [(str(path), path.stat()) for path in paths]
    stamp = digest([(path, stat.st_size, stat.st_ctime_ns) for path, stat in stats])
    memo = cache_folder() / "digests" / stamp
    if not memo.exists():
        write_atomically(memo, digest([sha256_of(path) for path in paths]))
    return memo.read_text(encoding="utf-8")
