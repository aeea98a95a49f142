"""Excel and OpenDocument workbooks."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from shortcutbench.data.data_table import DataTable
from shortcutbench.data.tables.body import table_under
from shortcutbench.data.tables.header import HEADER_SEARCH_LINES, Header, likeliest
from shortcutbench.data.tables.wanted import Wanted
from shortcutbench.errors import InputError, summarize
from shortcutbench.preprocessing.columns.cells import cell_text
from shortcutbench.preprocessing.columns.column import Source

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_workbook(path: Path, wanted: Wanted) -> DataTable:
    """The sheet that has the wanted columns."""
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            # The others are charts, macros and hidden sheets.
            usual = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
            names = [own.name for own in book.sheets_metadata if (own.typ, own.visible) == usual]
            sheets = {n: _filled(book.get_sheet_by_name(n).to_python(False)) for n in names}
    except CalamineError as error:
        raise InputError(
            f"{path} is not a whole workbook ({summarize(error)}). Restore it."
        ) from error
    headers = {
        name: likeliest([Header(n, "", rows[n]) for n in [*rows][:HEADER_SEARCH_LINES]], wanted)
        for name, rows in sheets.items()
        if rows
    }
    if not headers:
        raise InputError(f"{path} is empty. Restore the file.")
    counts = {name: wanted.count_among(header.names) for name, header in headers.items()}
    best, *rivals = (name for name, count in counts.items() if count == max(counts.values()))
    body = {line: row for line, row in sheets[best].items() if line > headers[best].line}
    positions = range(len(headers[best].names))
    cells = ([row[at] for row in body.values()] for at in positions)
    columns = [pa.chunked_array([own], pa.large_string()) for own in cells]
    table = table_under(headers[best], columns, np.array([*body], np.int64), Source(path), wanted)
    if rivals:
        raise InputError(
            f"{path}: the sheets {best!r} and {rivals[0]!r} both have the columns. Save the one "
            "that you mean as a file of its own."
        )
    return table


def _filled(rows: list[list[Any]]) -> dict[int, list[str]]:
    """By their numbers. A workbook stores 28 as a float."""
    texts = ([cell_text(v).removesuffix(".0" * isinstance(v, float)) for v in row] for row in rows)
    return {line: row for line, row in enumerate(texts, 1) if any(row)}
