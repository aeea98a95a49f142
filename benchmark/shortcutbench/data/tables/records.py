"""The records of delimited text, a block at a time, so that few cells are ever Python's objects.

`csv` parses the cells, in its strict mode. After a stray quote, pyarrow's reader merges rows
without an error. DuckDB silently skips the first rows, or reads one column, where rows differ in
length.
"""

import csv
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortcutbench.data.tables.header import Header
from shortcutbench.errors import InputError
from shortcutbench.preprocessing.columns.column import Codes, Mask
from shortcutbench.preprocessing.columns.numerals import matches

QUOTED = r'"(?:[^"]|"")*+"'
MAX_CELL_LENGTH = 2**26
BLOCK_CELLS = 2**19


class Records(NamedTuple):
    cells: Any
    """An Arrow array with a list of texts for each record. No list is empty."""
    lines: Codes
    """On which each begins."""

    @classmethod
    def of(cls, cells: list[str], ends: list[int], lines: list[int]) -> Self:
        lists = pa.LargeListArray.from_arrays([0, *ends], pa.array(cells, pa.large_string()))
        return cls(lists, np.array(lines, np.int64))

    def unusual(self, header: Header) -> Iterator[tuple[int, list[str]]]:
        """By position, all those that may be blank, or the header again, or of another width."""
        first = pc.utf8_trim_whitespace(pc.list_element(self.cells, 0))
        is_odd = pc.or_(
            pc.is_in(first, pa.array(["", header.names[0].strip()], first.type)),
            pc.not_equal(pc.list_value_length(self.cells), len(header.names)),
        )
        found = pc.indices_nonzero(is_odd)
        return zip(found.to_pylist(), self.cells.take(found).to_pylist(), strict=True)

    def columns(self, kept: Mask, width: int) -> list[Any]:
        """A short record gets empty cells, and a long one is cut."""
        bounds, count = self.cells.offsets.to_numpy(), int(kept.sum())
        at = bounds[:-1][kept] + np.arange(width)[:, None]
        is_absent = (at >= bounds[1:][kept]).ravel()
        taken = self.cells.values.take(pa.array(at.ravel(), mask=is_absent))
        taken = taken.fill_null("") if is_absent.any() else taken
        return [taken.slice(column * count, count) for column in range(width)]


def is_blank(cells: list[str]) -> bool:
    return not any(map(str.strip, cells))


def split_records(lines: Any, header: Header) -> Iterator[Records]:
    """Each line is a record, and each delimiter ends a cell."""
    size = 1 + BLOCK_CELLS // len(header.names)
    for start in range(header.line, len(lines), size):
        cells = pc.split_pattern(lines.slice(start, size), header.delimiter)
        yield Records(cells, start + 1 + np.arange(len(cells)))


def parse_records(path: Path, lines: Any, header: Header) -> Iterator[Records]:
    """As `csv` reads them. Where none of its other rules has anything to act on, it only splits."""
    body, edge = lines.slice(header.line), re.escape(header.delimiter)
    has_syntax = header.delimiter == " " or matches(body, rf'["\r]|(?:^|{edge}) ').any()
    if has_syntax or pc.any(pc.greater(pc.binary_length(body), MAX_CELL_LENGTH)).as_py():
        return _parse(path, body.to_pylist(), header)
    return split_records(lines, header)


def _parse(path: Path, body: list[str], header: Header) -> Iterator[Records]:
    # Strict, because an unclosed quote would otherwise swallow the rows after it.
    rest = _without_stray_spaces(body, header.delimiter)
    reader = csv.reader(rest, delimiter=header.delimiter, skipinitialspace=True, strict=True)
    start = header.line + 1
    cells: list[str] = []
    ends: list[int] = []
    lines: list[int] = []
    try:
        for record in reader:
            cells += record or [""]
            ends.append(len(cells))
            lines.append(start)
            start = header.line + reader.line_num + 1
            if len(cells) > BLOCK_CELLS:
                yield Records.of(cells, ends, lines)
                cells, ends, lines = [], [], []
    except csv.Error as error:
        yield Records.of(cells, ends, lines)  # An earlier mistake is named first.
        raise InputError(f"{path}, line {start}: {error}. Check this row's quotes.") from error
    yield Records.of(cells, ends, lines)


def _without_stray_spaces(lines: list[str], delimiter: str) -> Iterator[str]:
    """A strict reader takes a space after a closing quote for a mistake."""
    if delimiter == " ":
        lines = [line.strip(" ") for line in lines]
    elif any('" ' in line for line in lines):
        edge = re.escape(delimiter)
        cell = re.compile(rf"((?:^|{edge}) *{QUOTED}) *(?={edge}|$)", re.MULTILINE)
        lines = cell.sub(r"\1", "\n".join(lines)).split("\n")
    return (f"{line}\n" for line in lines)
