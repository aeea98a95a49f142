"""Find a table's header among the titles above it, by the columns that are wanted."""

import csv
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice, zip_longest
from pathlib import Path
from statistics import median_high

from shortcutbench.data.tables.wanted import Wanted
from shortcutbench.errors import InputError

DELIMITERS = ",;\t| "
HEADER_SEARCH_LINES = 50


@dataclass(frozen=True)
class Header:
    line: int
    """Counted from 1. In a file without a header, the last line above the rows."""
    delimiter: str
    names: list[str]

    def fits(self, cells: list[str]) -> bool:
        """A missing cell may be any of them, and would shift the rest into the wrong columns."""
        if len(cells) == len(self.names):
            return True
        named = max(at for at, name in enumerate(self.names, 1) if name)
        return len(cells) >= named and not any(map(str.strip, cells[named:]))


def likeliest(readings: Sequence[Header], wanted: Wanted, step: int = 1) -> Header:
    """The first with the most wanted columns. Each is followed by its next row after `step`."""

    def rank(pair: tuple[Header, Header | None]) -> tuple[int, bool]:
        own, below = pair
        # A title can mention a column too, but it is not as wide as the table.
        is_wide = sum(map(bool, own.names)) > 1 and below is not None and own.fits(below.names)
        return wanted.count_among(own.names), is_wide

    return max(zip_longest(readings, readings[step:]), key=rank)[0]


def find_header(path: Path, lines: Iterable[str], wanted: Wanted) -> Header:
    # Excel takes a line such as "sep=;" for the separator, and shows no row for it.
    filled = (
        (number, line)
        for number, line in enumerate(lines, 1)
        if line.strip(DELIMITERS + '"') not in ("", "sep=")
    )
    readings = [
        Header(number, delimiter, _names(line, delimiter))
        for number, line in islice(filled, HEADER_SEARCH_LINES)
        for delimiter in DELIMITERS
    ]
    if not readings:
        raise InputError(f"{path} is empty. Restore the file.")
    header = likeliest(readings, wanted, len(DELIMITERS))
    unnamed, titled = wanted.unnamed, wanted.titled
    leading = [*wanted.spellings][:unnamed]
    if unnamed == len(wanted.spellings) and wanted.count_among(header.names) < min(unnamed, 2):
        candidates = readings if titled else readings[: len(DELIMITERS)]
        for first_row in sorted(candidates, key=lambda row: (row.line, row.delimiter != "\t")):
            above = first_row.line - 1 if titled else 0
            implied = Header(above, first_row.delimiter, leading)
            # A row that lacks a few cells is to be refused, and not skipped as a title.
            if implied.fits(first_row.names) or (titled and len(first_row.names) > unnamed / 2):
                return implied
    elif unnamed and not Wanted.of(leading).count_among(header.names):
        # Only the rows tell whether those columns lack a name, or have another one.
        rows = readings[readings.index(header) :: len(DELIMITERS)]
        lacks_names = median_high(len(row.names) for row in rows) > len(header.names)
        header = replace(header, names=leading + header.names[0 if lacks_names else unnamed :])
    return header


def _names(line: str, delimiter: str) -> list[str]:
    start = line.strip(" ").replace("\r", " ")
    cells = next(csv.reader([start], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells]
