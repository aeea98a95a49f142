"""Delimited text files, as people and spreadsheets save them.

`csv` parses the cells, in its strict mode. After a stray quote, pyarrow merges rows without an
error. DuckDB silently skips the first rows, or reads one column, where rows differ in length.
"""

import csv
import re
from collections.abc import Iterator
from pathlib import Path

from shortcutbench.data.data_table import DataTable
from shortcutbench.data.tables.body import table_under
from shortcutbench.data.tables.header import Header, find_header
from shortcutbench.data.tables.lines import read_lines
from shortcutbench.data.tables.wanted import Wanted
from shortcutbench.errors import InputError
from shortcutbench.preprocessing.columns.column import Source
from shortcutbench.preprocessing.warnings import mention, warn

QUOTED = r'"(?:[^"]|"")*+"'
MAX_CELL_LENGTH = 2**26

Cells = Iterator[tuple[int, list[str]]]


def read_delimited(path: Path, wanted: Wanted) -> DataTable:
    csv.field_size_limit(MAX_CELL_LENGTH)
    lines = read_lines(path)
    if lines[0].startswith("```"):  # It was copied from a page of Markdown.
        lines = ["" if re.fullmatch(r"```\w*", line) else line for line in lines]
    header = find_header(path, lines, wanted)
    wanted.find(header.names, lambda at: None, f"{path}, line {header.line}", "a header")
    if not wanted.titled and "".join(lines[: max(0, header.line - 1)]).strip(' ,;\t"'):
        mention("%s: skipped what is above the header, on line %d.", path, header.line)
    is_unquoted = header.delimiter == "\t" and not _is_quoted(path, lines, header)
    parsed = _split_at_tabs(lines, header) if is_unquoted else _parse_quoted(path, lines, header)
    kept, numbers, broken, repeated = [], [], [], []
    width = len(header.names)
    for line, cells in parsed:
        if cells == header.names:
            repeated.append(line)  # Joining two files leaves the second one's header.
        elif len(cells) == width or header.fits(cells):
            kept += cells if len(cells) == width else [*cells, *[""] * width][:width]
            numbers.append(line)
        elif wanted.skip_broken:
            broken.append(line)
        else:
            found = f"found {len(cells)} cells under {width} columns"
            quoting = "Put quotes around cells that contain the separator."
            remedy = "Complete or remove the row." if len(cells) < width else quoting
            raise InputError(f"{path}, line {line}: {found}. {remedy}")
    reasons = {"with too few or too many cells": broken, "that repeat the header": repeated}
    for reason, dropped in reasons.items():
        if dropped:
            message = "%s: dropped %d rows %s, the first on line %d."
            warn(message, path, len(dropped), reason, dropped[0])
    return table_under(header, kept, numbers, Source(path), wanted)


def _is_quoted(path: Path, lines: list[str], header: Header) -> bool:
    """Spreadsheets quote the cells of a TSV file, while in GLUE's a quote is part of the text.

    Taking the second kind for the first would merge rows without a sign.
    """
    if all(header.fits(cells) for _, cells in _split_at_tabs(lines, header)):
        cells = (cell for line in lines if '"' in line for cell in line.split("\t"))
        quoted = [cell.strip(" ") for cell in cells if '"' in cell]
        # A writer quotes every cell, the header's too, or only those that give it a reason.
        has_reason = header.line > 0 and '"' in lines[header.line - 1]
        has_reason = has_reason or any('""' in cell or "," in cell for cell in quoted)
        return has_reason and all(re.fullmatch(QUOTED, cell) for cell in quoted)
    try:
        return all(header.fits(cells) for _, cells in _parse_quoted(path, lines, header))
    except InputError:
        return False


def _split_at_tabs(lines: list[str], header: Header) -> Cells:
    rest = enumerate(lines[header.line :], header.line + 1)
    return ((number, line.split("\t")) for number, line in rest if line.strip())


def _without_stray_spaces(lines: list[str], delimiter: str) -> Iterator[str]:
    """A strict reader takes a space after a closing quote for a mistake."""
    if delimiter == " ":
        lines = [line.strip(" ") for line in lines]
    elif any('" ' in line for line in lines):
        edge = re.escape(delimiter)
        cell = re.compile(rf"((?:^|{edge}) *{QUOTED}) *(?={edge}|$)", re.MULTILINE)
        lines = cell.sub(r"\1", "\n".join(lines)).split("\n")
    return (f"{line}\n" for line in lines)


def _parse_quoted(path: Path, lines: list[str], header: Header) -> Cells:
    # Strict, because an unclosed quote would otherwise swallow the rows after it.
    rest = _without_stray_spaces(lines[header.line :], header.delimiter)
    reader = csv.reader(rest, delimiter=header.delimiter, skipinitialspace=True, strict=True)
    start = header.line + 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield start, cells
            start = header.line + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {start}: {error}. Check this row's quotes.") from error
