"""Delimited text files, as people and spreadsheets save them."""

import csv
import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from statistics import median_high

from shortcutbench.data.lines import MAX_LINE_BYTES, read_lines
from shortcutbench.data.rows import Columns, Row
from shortcutbench.errors import InputError

DELIMITERS = ",;\t| "
HEADER_SEARCH_LINES = 20
"""How far down to look for the header, which titles and row counts may precede."""
QUOTED_CELL = re.compile(r' *"[^"]*(?:""[^"]*)*" *')

Cells = Iterator[tuple[int, list[str]]]
logger = logging.getLogger("shortcutbench.datasets")


@dataclass(frozen=True)
class _Header:
    line: int
    """Counted from 1, and 0 if the file has none."""
    delimiter: str
    names: list[str]

    def fits(self, cells: list[str]) -> bool:
        """A missing cell may be any of them, and would shift the rest into the wrong columns."""
        if len(cells) == len(self.names):
            return True
        named = max(at for at, name in enumerate(self.names, 1) if name)
        return len(cells) >= named and not any(map(str.strip, cells[named:]))


def read_delimited(
    path: Path, columns: Columns, unnamed: int, titled: bool, quotes: bool, skip_broken: bool
) -> Iterator[Row]:
    csv.field_size_limit(MAX_LINE_BYTES)
    lines = list(read_lines(path))
    header = _find_header(path, lines, columns, unnamed, titled)
    positions = columns.find(header.names, f"{path}, line {header.line}")
    if header.delimiter == "\t" and not (quotes and _is_quoted(path, lines, header)):
        rows = _split_at_tabs(lines, header)
    else:
        rows = _parse_quoted(path, lines, header)
    broken = []
    for line, cells in rows:
        if header.fits(cells):
            yield Row(path, line, {name: cells[at].strip() for name, at in positions.items()})
        elif skip_broken:
            broken.append(line)
        else:
            width = len(header.names)
            remedy = (
                "Complete or remove the row."
                if len(cells) < width
                else "Put quotes around cells that contain the separator."
            )
            raise InputError(
                f"{path}, line {line}: found {len(cells)} cells under {width} columns. {remedy}"
            )
    if broken:
        message = "%s: dropped %d rows with too few or too many cells, the first on line %d."
        logger.warning(message, path, len(broken), broken[0])


def _find_header(
    path: Path, lines: list[str], columns: Columns, unnamed: int, titled: bool
) -> _Header:
    # Excel takes a line such as "sep=;" for the separator, and shows no row for it.
    filled = (
        (number, line)
        for number, line in enumerate(lines, 1)
        if line.strip(DELIMITERS + '"') not in ("", "sep=")
    )
    readings = [
        _Header(number, delimiter, _names(line, delimiter))
        for number, line in islice(filled, HEADER_SEARCH_LINES)
        for delimiter in DELIMITERS
    ]
    if not readings:
        raise InputError(f"{path} is empty. Restore the file.")
    header = max(readings, key=lambda reading: columns.count_among(_lowered(reading.names)))
    found, leading = _lowered(header.names), [*columns.spellings][:unnamed]
    if unnamed == len(columns.spellings) and columns.count_among(found) < min(unnamed, 2):
        for first_row in sorted(readings[: len(DELIMITERS)], key=lambda r: r.delimiter != "\t"):
            if len(first_row.names) == unnamed:
                return _Header(0, first_row.delimiter, leading)
    elif unnamed and not {*_lowered(leading)} & {*found}:
        # Only the rows tell whether those columns lack a name, or have another one.
        rows = readings[readings.index(header) :: len(DELIMITERS)]
        lacks_names = median_high(len(row.names) for row in rows) > len(found)
        header = replace(header, names=leading + header.names[0 if lacks_names else unnamed :])
    first = readings[0].line
    if header.line > first and not titled:
        if columns.count_among(found) < len(columns.spellings) - len(columns.optional):
            return max(readings[: len(DELIMITERS) - 1], key=lambda reading: len(reading.names))
        raise InputError(
            f"{path}, line {first}: found {lines[first - 1][:60]!r} above the header, which is on "
            f"line {header.line}. Remove the title, so that the header is the first row."
        )
    return header


def _lowered(names: list[str]) -> list[str]:
    return [name.lower() for name in names]


def _names(line: str, delimiter: str) -> list[str]:
    start = line.strip(" ").replace("\r", " ")
    cells = next(csv.reader([start], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _is_quoted(path: Path, lines: list[str], header: _Header) -> bool:
    """Spreadsheets quote the cells of a TSV file, while in GLUE's a quote is part of the text.

    Taking the second kind for the first would merge rows without a sign.
    """
    if all(header.fits(cells) for _, cells in _split_at_tabs(lines, header)):
        cells = (cell for line in lines if '"' in line for cell in line.split("\t"))
        return all(QUOTED_CELL.fullmatch(cell) for cell in cells if '"' in cell)
    try:
        return all(header.fits(cells) for _, cells in _parse_quoted(path, lines, header))
    except InputError:
        return False


def _split_at_tabs(lines: list[str], header: _Header) -> Cells:
    rest = enumerate(lines[header.line :], header.line + 1)
    return ((number, line.split("\t")) for number, line in rest if line.strip())


def _parse_quoted(path: Path, lines: list[str], header: _Header) -> Cells:
    # Strict, because an unclosed quote would otherwise swallow the rows after it.
    rest = (f"{line.strip(' ')}\n" for line in lines[header.line :])
    reader = csv.reader(rest, delimiter=header.delimiter, skipinitialspace=True, strict=True)
    start = header.line + 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield start, cells
            start = header.line + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {start}: {error}. Check this row's quotes.") from error
