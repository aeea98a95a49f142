"""The rows under a header, without the rows of units and totals that spreadsheets have."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shortcutbench.data.data_table import DataTable
from shortcutbench.data.tables.header import Header
from shortcutbench.data.tables.wanted import Wanted
from shortcutbench.markup import without_formula_guard
from shortcutbench.preprocessing.columns.cells import NO_NUMBER
from shortcutbench.preprocessing.columns.column import DecimalMark, Places, Source
from shortcutbench.preprocessing.columns.numerals import Numerals, decimal_mark
from shortcutbench.preprocessing.warnings import warn

SAMPLED_CELLS = 20_000
TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)

Cells = NDArray[np.object_]


def table_under(
    header: Header, cells: list[str], lines: Sequence[int], source: Source, wanted: Wanted
) -> DataTable:
    """`cells` has one row after another, since a list for each row would double the time."""
    rows = np.fromiter(cells, object, len(cells)).reshape(len(lines), len(header.names))
    is_unit = len(rows) > 2 and _gives_units(rows[0], rows[1:20])
    sample = rows[:: 1 + len(rows) * len(header.names) // SAMPLED_CELLS]
    usual: dict[str, DecimalMark] = {";": "either", "\t": "", "|": ""}
    decimal = decimal_mark(map(str.strip, sample.flat), usual.get(header.delimiter, "."))
    is_total = len(rows) > 2 and _gives_totals(rows[-1], rows[is_unit:-1], decimal)
    for at, what in [(0, "units")] * is_unit + [(-1, "totals")] * is_total:
        warn("%s: skipped the %s on %s %d.", source.path, what, source.unit, lines[at])
    kept = slice(is_unit, len(rows) - is_total)
    # `bench predict` puts a quote before text that a spreadsheet would run as a formula.
    is_ours = "prediction" in header.names and any("probability." in n for n in header.names)

    def column(at: int) -> Any:
        texts = [*map(without_formula_guard, rows[kept, at])] if is_ours else rows[kept, at]
        return pc.utf8_trim_whitespace(pa.array(texts, pa.large_string()))

    place = f"{source.path}, {source.unit} {header.line}"
    columns = wanted.find(header.names, column, place, "a header")
    return DataTable.of(columns, Places.of(source, lines[kept]), decimal)


def _gives_units(first: Cells, below: Cells) -> bool:
    """Whether it has words, such as kg, above columns of numbers and nowhere else."""
    units = {at: cell.strip() for at, cell in enumerate(first) if cell.strip()}
    units = {at: unit for at, unit in units.items() if unit != "-"} or units
    if any(re.search(r"\b\d", u) or u.lower() in NO_NUMBER - {"-"} for u in units.values()):
        return False
    cells = [row[at] for row in below for at in units if row[at].strip()]
    numbered = sum(bool(re.match(r"\W*\d", cell)) for cell in cells)
    return len(first) > 1 and numbered > 0.9 * len(cells) and len(cells) >= 2 * len(units)


def _gives_totals(last: Cells, above: Cells, decimal: DecimalMark) -> bool:
    filled = [at for at, cell in enumerate(last) if cell.strip()]
    if not TOTAL.fullmatch(last[filled[0]].strip()):
        return False
    for at in filled[1:]:
        numerals = Numerals.of(pa.array([row[at].strip() for row in (*above, last)]))
        *parts, total = numerals.values(numerals.fit[","] & (~numerals.fit["."] | (decimal == ",")))
        if np.isclose(np.nansum(parts), total, rtol=1e-3):
            return True
    return len(filled) == 1 < len(last)
