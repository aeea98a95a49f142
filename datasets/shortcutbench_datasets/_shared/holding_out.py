"""A seeded, stratified split."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shortcutbench import are_copies

Indices = NDArray[np.int64]
BLOCK_ROWS = 2**14


def identities_of(
    columns: Sequence[tuple[Sequence[str], Indices]], labels: ArrayLike, groups: ArrayLike
) -> list[str]:
    """For `hold_out`: equal for a table's equal rows, unless those are different people.

    A column is some texts, and each row's index into them.
    """
    coded = [(np.array(texts, object), codes) for texts, codes in columns]
    strata = np.stack([labels, groups], axis=1)
    contents: list[str] = []
    for start in range(0, len(strata), BLOCK_ROWS):
        cells = (texts[codes[start : start + BLOCK_ROWS]].tolist() for texts, codes in coded)
        contents += map("\t".join, zip(*cells, strict=True))
    sizes = Counter(contents)
    distinct = (np.unique(texts, return_inverse=True)[1][codes] for texts, codes in coded)
    if len(sizes) == len(contents) or are_copies(distinct, labels):
        return contents
    # Numbered within their class and group, so that the rows' order decides no split's contents.
    earlier: Counter[str] = Counter()
    repeats = [row for row, content in enumerate(contents) if sizes[content] > 1]
    for row, stratum in zip(repeats, strata[repeats].tolist(), strict=True):
        earlier[kind := f"{contents[row]}\n{stratum}"] += 1
        contents[row] = f"{kind} {earlier[kind]}"
    return contents


def hold_out(
    identities: Sequence[str], groups: ArrayLike, shares: Mapping[str, float], seed: int
) -> list[str]:
    """Each row's split: one of `shares`, or else train.

    Every group gives each split its share, and at least one input while it has another left for
    training. Rows with the same identity stay together. The order of the rows does not matter.
    """
    # The inputs are numbered in the order in which they are drawn.
    _, inputs, sizes = np.unique(_ranks(identities, seed), return_inverse=True, return_counts=True)
    strata = np.full(len(sizes), np.iinfo(np.int64).max)
    np.minimum.at(strata, inputs, np.asarray(groups, np.int64))
    order, places = strata.argsort(kind="stable"), np.zeros(len(sizes), np.int64)
    for left in np.split(order, 1 + np.flatnonzero(np.diff(strata[order]))):
        size = int(sizes[left].sum())
        for place, share in enumerate(shares.values(), 1):
            if share and len(left) > 1:
                places[left[_take(sizes[left], round(share * size))]] = place
                left = left[places[left] == 0]
    return np.array(["train", *shares], object)[places[inputs]].tolist()


def _ranks(identities: Sequence[str], seed: int) -> NDArray[np.uint64]:
    """The first 64 bits of a hash, which tell even a hundred million inputs apart."""
    starts = bytearray()
    for identity in identities:
        starts += hashlib.sha256(f"{seed} {identity!a}".encode()).digest()[:8]
    return np.frombuffer(starts, ">u8").astype(np.uint64)


def _take(sizes: Indices, wanted: int) -> Indices:
    """Each input in turn if it still fits, or else the least repeated one. One is always left."""
    taken, rest = [], np.arange(len(sizes) - 1)
    while len(rest := rest[sizes[rest] <= wanted]):
        fitting, rest = np.split(rest, [sizes[rest].cumsum().searchsorted(wanted, "right")])
        taken.append(fitting)
        wanted -= int(sizes[fitting].sum())
    return np.concatenate(taken) if taken else np.array([sizes.argmin()])
