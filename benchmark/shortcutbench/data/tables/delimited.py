"""Delimited text files, as people and spreadsheets save them."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from shortcutbench.data.data_table import DataTable
from shortcutbench.data.tables.body import table_under
from shortcutbench.data.tables.header import Header, find_header
from shortcutbench.data.tables.lines import read_lines
from shortcutbench.data.tables.records import (
    MAX_CELL_LENGTH,
    QUOTED,
    Records,
    is_blank,
    parse_records,
    split_records,
)
from shortcutbench.data.tables.wanted import Wanted
from shortcutbench.errors import InputError
from shortcutbench.preprocessing.columns.column import Codes, Source
from shortcutbench.preprocessing.columns.numerals import matches
from shortcutbench.preprocessing.warnings import mention, warn


def read_delimited(path: Path, wanted: Wanted) -> DataTable:
    csv.field_size_limit(MAX_CELL_LENGTH)
    lines = read_lines(path)
    if lines[0].as_py().startswith("```"):  # It was copied from a page of Markdown.
        bare = ["" if re.fullmatch(r"```\w*", line) else line for line in lines.to_pylist()]
        lines = pa.array(bare, lines.type)
    header = find_header(path, (line.as_py() for line in lines), wanted)
    wanted.find(header.names, lambda at: None, f"{path}, line {header.line}", "a header")
    above = lines[: max(0, header.line - 1)].to_pylist()
    if not wanted.titled and "".join(above).strip(' ,;\t"'):
        mention("%s: skipped what is above the header, on line %d.", path, header.line)
    is_unquoted = header.delimiter == "\t" and not _is_quoted(path, lines, header)
    blocks = split_records(lines, header) if is_unquoted else parse_records(path, lines, header)
    columns, numbers = _rows_among(blocks, path, header, wanted.skip_broken)
    return table_under(header, columns, numbers, Source(path), wanted)


def _rows_among(
    blocks: Iterable[Records], path: Path, header: Header, skip_broken: bool
) -> tuple[list[Any], Codes]:
    """The columns of the records that are rows of the table, and their lines."""
    parts, numbers, broken, repeated = [], [np.zeros(0, np.int64)], [], []
    width = len(header.names)
    for records in blocks:
        kept = np.ones(len(records.lines), bool)
        for at, cells in records.unusual(header):
            line = records.lines[at]
            if is_blank(cells):
                pass
            elif cells == header.names:
                repeated.append(line)  # Joining two files leaves the second one's header.
            elif header.fits(cells):
                continue
            elif skip_broken:
                broken.append(line)
            else:
                found = f"found {len(cells)} cells under {width} columns"
                quoting = "Put quotes around cells that contain the separator."
                remedy = "Complete or remove the row." if len(cells) < width else quoting
                raise InputError(f"{path}, line {line}: {found}. {remedy}")
            kept[at] = False
        parts.append(records.columns(kept, width))
        numbers.append(records.lines[kept])
    reasons = {"with too few or too many cells": broken, "that repeat the header": repeated}
    for reason, dropped in reasons.items():
        if dropped:
            message = "%s: dropped %d rows %s, the first on line %d."
            warn(message, path, len(dropped), reason, dropped[0])
    columns = [pa.chunked_array([p[at] for p in parts], pa.large_string()) for at in range(width)]
    return columns, np.concatenate(numbers)


def _is_quoted(path: Path, lines: Any, header: Header) -> bool:
    """Spreadsheets quote the cells of a TSV file, while in GLUE's a quote is part of the text.

    Taking the second kind for the first would merge rows without a sign.
    """
    if not (with_quotes := lines.filter(matches(lines, '"')).to_pylist()):
        return False
    if _all_fit(split_records(lines, header), header):
        cells = (cell for line in with_quotes for cell in line.split("\t"))
        quoted = [cell.strip(" ") for cell in cells if '"' in cell]
        # A writer quotes every cell, the header's too, or only those that give it a reason.
        has_reason = header.line > 0 and '"' in lines[header.line - 1].as_py()
        has_reason = has_reason or any('""' in cell or "," in cell for cell in quoted)
        return has_reason and all(re.fullmatch(QUOTED, cell) for cell in quoted)
    try:
        return _all_fit(parse_records(path, lines, header), header)
    except InputError:
        return False


def _all_fit(blocks: Iterable[Records], header: Header) -> bool:
    unusual = (cells for records in blocks for _, cells in records.unusual(header))
    return all(is_blank(cells) or header.fits(cells) for cells in unusual)
