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
from shortcutbench.preprocessing.columns.column import Codes, DecimalMark, Places, Source
from shortcutbench.preprocessing.columns.numerals import Numerals, decimal_mark
from shortcutbench.preprocessing.warnings import warn

SAMPLED_CELLS = 20_000
TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)

Cells = NDArray[np.object_]


def table_under(
    header: Header, cells: Sequence[Any], lines: Codes, source: Source, wanted: Wanted
) -> DataTable:
    """`cells` has a chunked Arrow array of texts for each of the header's names."""
    count = len(lines)
    top = _rows(cells, range(min(count, 20)))
    is_unit = count > 2 and _gives_units(top[0], top[1:])
    sample = _rows(cells, range(0, count, 1 + count * len(cells) // SAMPLED_CELLS))
    usual: dict[str, DecimalMark] = {";": "either", "\t": "", "|": ""}
    decimal = decimal_mark(
        map(str.strip, sample.ravel().tolist()), usual.get(header.delimiter, ".")
    )
    is_total = count > 2 and _gives_totals([own[int(is_unit) :] for own in cells], decimal)
    for at, what in [(0, "units")] * is_unit + [(-1, "totals")] * is_total:
        warn("%s: skipped the %s on %s %d.", source.path, what, source.unit, lines[at])
    kept = slice(int(is_unit), count - is_total)
    # `bench predict` puts a quote before text that a spreadsheet would run as a formula.
    is_ours = "prediction" in header.names and any("probability." in n for n in header.names)

    def column(at: int) -> Any:
        texts = cells[at][kept]
        if is_ours and pc.any(pc.starts_with(texts, "'")).as_py():
            texts = pa.chunked_array([[*map(without_formula_guard, texts.to_pylist())]], texts.type)
        return pc.utf8_trim_whitespace(texts.combine_chunks())

    place = f"{source.path}, {source.unit} {header.line}"
    columns = wanted.find(header.names, column, place, "a header")
    return DataTable.of(columns, Places.of(source, lines[kept]), decimal)


def _rows(cells: Sequence[Any], rows: range) -> Cells:
    at = pa.array(rows, pa.int64())
    return np.array([own[: rows.stop].take(at).to_pylist() for own in cells], object).T


def _gives_units(first: Cells, below: Cells) -> bool:
    """Whether it has words, such as kg, above columns of numbers and nowhere else."""
    units = {at: cell.strip() for at, cell in enumerate(first) if cell.strip()}
    units = {at: unit for at, unit in units.items() if unit != "-"} or units
    if any(re.search(r"\b\d", u) or u.lower() in NO_NUMBER - {"-"} for u in units.values()):
        return False
    cells = [row[at] for row in below for at in units if row[at].strip()]
    numbered = sum(bool(re.match(r"\W*\d", cell)) for cell in cells)
    return len(first) > 1 and numbered > 0.9 * len(cells) and len(cells) >= 2 * len(units)


def _gives_totals(cells: Sequence[Any], decimal: DecimalMark) -> bool:
    """Whether the last row does."""
    last = [own[-1].as_py() for own in cells]
    filled = [at for at, cell in enumerate(last) if cell.strip()]
    if not TOTAL.fullmatch(last[filled[0]].strip()):
        return False
    for at in filled[1:]:
        numerals = Numerals.of(pc.utf8_trim_whitespace(cells[at].combine_chunks()))
        *parts, total = numerals.values(numerals.fit[","] & (~numerals.fit["."] | (decimal == ",")))
        if np.isclose(np.nansum(parts), total, rtol=1e-3):
            return True
    return len(filled) == 1 < len(last)
