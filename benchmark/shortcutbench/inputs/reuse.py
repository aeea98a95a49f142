"""Rows that another stage has converted already, found by the content of their inputs.

New labels, attributes or splits give the data another fingerprint, and so another stage. Its
examples are then copied from the earlier stages that converted them in the same way.
"""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shortcutbench.data.images import ImageArrays, ImageFiles
from shortcutbench.data.texts import Texts
from shortcutbench.stage import cost_of, is_whole

DIGESTS = "{}.digests.npy"
"""In a stage's folder, for each split."""
DIGEST = np.dtype("S32")
MAX_DONORS = 8


def input_digests(inputs: Any, rows: Sequence[int]) -> NDArray[np.bytes_]:
    """Empty for a plugin's own kind of inputs, which may make anything of its files."""
    contents: Iterator[bytes] = iter(())
    if type(inputs) is ImageFiles:
        contents = (inputs.paths[row].read_bytes() for row in rows)
    elif type(inputs) is ImageArrays:
        contents = (repr(own.shape).encode() + own.tobytes() for own in inputs.pixels[[*rows]])
    elif type(inputs) is Texts:
        sides = [side for side in (inputs.first, inputs.second) if side is not None]
        contents = (ascii([str(side[row]) for side in sides]).encode() for row in rows)
    return np.array(
        [hashlib.sha256(own).hexdigest()[: DIGEST.itemsize] for own in contents], DIGEST
    )


class Donor(NamedTuple):
    stored: Any
    seconds_per_row: float


def converted_rows(
    listing: Path, stages: Path, read: Callable[[Path, str], Any]
) -> dict[bytes, tuple[Donor, int]]:
    """By digest, from the latest of the `stages` that have an empty file in `listing`."""
    found: dict[bytes, tuple[Donor, int]] = {}
    listed = sorted(listing.glob("*"), key=lambda path: path.stat().st_mtime)
    for folder in [own for path in listed if is_whole(own := stages / path.name)][-MAX_DONORS:]:
        with suppress(OSError, ValueError):  # It is being purged, or is damaged.
            files = folder.glob(DIGESTS.format("*"))
            splits = {path.name.removesuffix(DIGESTS[2:]): np.load(path) for path in files}
            rate = cost_of(folder).seconds / max(1, sum(map(len, splits.values())))
            for split, digests in splits.items():
                donor = Donor(read(folder, split), rate)
                found |= {own: (donor, row) for row, own in enumerate(digests.tolist())}
    return found
