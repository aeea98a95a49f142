"""Delimited text files, as people and spreadsheets save them."""

import csv
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from shortcutbench.errors import InputError
from shortcutbench.files import read_text

DELIMITERS = ",;\t"


@dataclass(frozen=True)
class Row:
    path: Path
    line: int
    cells: dict[str, str]

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.path}, line {self.line}: {problem}")

    def text(self, column: str) -> str:
        if not self.cells[column]:
            raise self.error(f"{column} is empty. Fill it in, or remove the row.")
        return self.cells[column]

    def code(self, column: str, meanings: Sequence[str]) -> int:
        """The cell as an index into `meanings`. Spreadsheets may have saved 1 as 1.0 or 1,0."""
        text = self.text(column)
        whole, _, fraction = text.replace(",", ".").partition(".")
        if whole.isdecimal() and not fraction.strip("0") and int(whole) < len(meanings):
            return int(whole)
        allowed = ", ".join(f"{code} ({meaning})" for code, meaning in enumerate(meanings))
        raise self.error(f"{column} is {text!r}. Use one of {allowed}.")


def read_table(path: Path, columns: Sequence[str]) -> list[Row]:
    """The named columns of a UTF-8 table with a header, without its blank rows.

    Columns are found in any order and letter case, and cells lose their surrounding spaces.
    """
    text = read_text(path)
    first_line = next((line for line in text.splitlines() if line.strip(DELIMITERS + ' "')), "")
    lines = _filled_lines(path, text, delimiter=max(DELIMITERS, key=first_line.count))
    header_line, header = next(lines, (1, []))
    header = [name.lower() for name in header]
    for column in columns:
        if header.count(column.lower()) != 1:
            raise InputError(
                f"{path}, line {header_line}: expected a header with one column {column!r}, "
                f"found {first_line[:100]!r}. Start the file with a header that names "
                f"{', '.join(columns)}, separated by commas, semicolons or tabs."
            )
    positions = {column: header.index(column.lower()) for column in columns}
    rows = []
    for line, cells in lines:
        if any(cells[len(header) :]):
            raise InputError(
                f"{path}, line {line}: found {len(cells)} cells under {len(header)} columns. "
                "Put quotes around cells that contain the separator."
            )
        cells += [""] * (len(header) - len(cells))
        rows.append(Row(path, line, {column: cells[at] for column, at in positions.items()}))
    return rows


def _filled_lines(path: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    # Strict, because an unclosed quote would otherwise swallow the rows after it.
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    start = 1
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                yield start, stripped
            start = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {start}: {error}. Check this row's quotes.") from error
