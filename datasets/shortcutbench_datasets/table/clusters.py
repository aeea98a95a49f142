"""The rows of one patient or customer, which stay in one split."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from shortcutbench import ColumnRules, DataTable, InputError, warn

Codes = NDArray[np.int64]

MAX_JOINED_SHARE = 0.05
"""Of the rows. A text such as "Thanks" could otherwise join most customers into one."""
PERSON = re.compile(
    r"(patient|customer|subject|participant|user|speaker)[ _.-]?(id|nbr|no|number)?", re.IGNORECASE
)
MIN_PEOPLE = 20
"""A column with fewer values more likely says of what kind a customer or a subject is."""


def warn_of_people(table: DataTable) -> None:
    """For a table that is split by rows."""
    for name in filter(PERSON.fullmatch, table.columns):
        values, codes = table[name].distinct
        filled = np.array([*map(bool, values)])
        if MIN_PEOPLE <= filled.sum() < filled[codes].sum():
            warn(
                "%s: rows share a value of %s, and the random split parts them, which can make "
                "scores too good. Add `keep_together: %s`.",
                *(table.path, name, name),
            )


@dataclass(frozen=True)
class Clusters:
    table: DataTable
    column: str
    names: list[str]
    """Each row's."""
    codes: Codes

    @classmethod
    def read(cls, table: DataTable, column: str, rules: ColumnRules) -> Self:
        names = rules.cluster_names(table[column])
        return cls(table, column, names.by_row(), names.codes)

    def check(self, places: Sequence[str]) -> None:
        splits = np.array(places)
        firsts = np.unique(self.codes, return_index=True)[1][self.codes]
        if not len(parted := np.flatnonzero(splits != splits[firsts])):
            return
        one, other = (f"{places[r]} ({self._where(r)})" for r in (firsts[parted[0]], parted[0]))
        raise InputError(
            f"{self.table.path}: the given splits part {len(np.unique(self.codes[parted])):,} of "
            f"the {self.codes.max() + 1:,} values of {self.column}, which makes scores too good. "
            f"{self.names[parted[0]]!r:.60} is in {one} and in {other}. Move each one's rows into "
            "one split, or add `split: none` to have the splits drawn."
        )

    def units(self, rows: Codes, identities: Sequence[str]) -> list[str]:
        """For `hold_out`: equal for the rows of one cluster, and of clusters that share a copy."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        codes, count = self.codes[rows], self.codes.max() + 1
        holders: dict[str, int] = {}
        earlier = [*map(holders.setdefault, identities, codes.tolist())]
        links = coo_array((np.ones(len(codes)), (codes, earlier)), (count, count))
        joined = connected_components(links, directed=False)[1][codes]
        is_large = np.bincount(joined)[joined] > MAX_JOINED_SHARE * len(codes)
        # The names are sorted, so the order of the rows does not decide which one leads.
        leaders = np.full(count, count)
        np.minimum.at(leaders, joined, codes)
        names = dict(zip(self.codes.tolist(), self.names, strict=True))
        return [names[code] for code in np.where(is_large, codes, leaders[joined]).tolist()]

    def _where(self, row: int) -> str:
        return self.table.places.line(int(row))
