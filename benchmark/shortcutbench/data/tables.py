"""Delimited text files, as people and spreadsheets save them."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path
from statistics import median_high

from shortcutbench.errors import InputError
from shortcutbench.files import read_text

DELIMITERS = ",;\t| "
HEADER_SEARCH_LINES = 20
"""How far down the header may be: titles and row counts come before it."""


@dataclass(frozen=True, slots=True)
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
        """The cell as an index into `meanings`."""
        text = self.text(column)
        number = _whole_number(text)
        if number is not None and 0 <= number < len(meanings):
            return number
        allowed = ", ".join(f"{code} ({meaning})" for code, meaning in enumerate(meanings))
        raise self.error(f"{column} is {text!r}. Use one of {allowed}.")

    def flag(self, column: str) -> bool:
        """The cell as yes or no, whichever of the usual pairs of values the file uses."""
        text = self.text(column)
        number = {"true": 1, "false": 0}.get(text.lower(), _whole_number(text))
        if number not in (-1, 0, 1):
            raise self.error(f"{column} is {text!r}. Use 1 for yes, and -1 or 0 for no.")
        return number == 1

    def image(self, folder: Path, name: str) -> Path:
        """The path of the image that this row stands for, which must exist."""
        path = folder / name
        try:
            if path.is_file():
                return path
        except OSError as error:
            raise self.error(f"cannot use the image {path}: {error.strerror}.") from error
        raise self.error(f"there is no image {path}. Restore it, or remove the row.")


def read_table(
    path: Path, columns: Sequence[str], *, unique: str | None = None, unnamed: int = 0
) -> list[Row]:
    """The named columns of a UTF-8 table, without its blank rows and whatever precedes its header.

    Columns are found in any order and letter case, and cells lose their surrounding spaces.
    No two rows may agree in the column `unique`. The header may leave out the first `unnamed` of
    `columns`, which then begin each row; if that is all of them, the file needs no header.
    """
    lines = read_text(path).split("\n")
    header = _find_header(path, lines, [column.lower() for column in columns], unnamed)
    positions = {column: header.names.index(column.lower()) for column in columns}
    width = len(header.names)
    named = max(at for at, name in enumerate(header.names, 1) if name)
    rows = []
    for line, cells in _filled_lines(path, lines, header.line, header.delimiter):
        # A missing cell may be any of them, and would shift the rest into the wrong columns.
        if len(cells) != width and (len(cells) < named or any(map(str.strip, cells[named:]))):
            remedy = (
                "Complete or remove the row."
                if len(cells) < width
                else "Put quotes around cells that contain the separator."
            )
            raise InputError(
                f"{path}, line {line}: found {len(cells)} cells under {width} columns. {remedy}"
            )
        rows.append(Row(path, line, {name: cells[at].strip() for name, at in positions.items()}))
    if not rows:
        raise InputError(f"{path} has no rows under its header. Restore the file.")
    if unique:
        _check_unique(rows, unique)
    return rows


@dataclass(frozen=True)
class _Header:
    line: int
    """Counted from 1, and 0 if the file has none."""
    delimiter: str
    names: list[str]


def _find_header(path: Path, lines: list[str], columns: list[str], unnamed: int) -> _Header:
    filled = ((n, line) for n, line in enumerate(lines, 1) if line.strip(DELIMITERS + '"'))
    readings = [
        _Header(number, delimiter, _names(line, delimiter))
        for number, line in islice(filled, HEADER_SEARCH_LINES)
        for delimiter in DELIMITERS
    ]
    if not readings:
        raise InputError(f"{path} is empty. Restore the file.")
    header = max(readings, key=lambda reading: len({*columns} & {*reading.names}))
    names = header.names
    if unnamed == len(columns) and not {*columns} & {*names}:
        for first_row in readings[: len(DELIMITERS)]:
            if len(first_row.names) == unnamed:
                return _Header(0, first_row.delimiter, columns)
    elif unnamed and not {*columns[:unnamed]} & {*names}:
        # Only the rows tell whether those columns lack a name, or have another one.
        rows = readings[readings.index(header) :: len(DELIMITERS)]
        lacks_names = median_high(len(row.names) for row in rows) > len(names)
        names = columns[:unnamed] + (names if lacks_names else names[unnamed:])
    for column in columns:
        if names.count(column) != 1:
            raise InputError(
                f"{path}, line {header.line}: expected a header with one column {column!r}, "
                f"found {lines[header.line - 1][:100]!r}. Give the file a header that names "
                f"{', '.join(columns)}, separated by commas, semicolons, tabs or spaces."
            )
    return _Header(header.line, header.delimiter, names)


def _names(line: str, delimiter: str) -> list[str]:
    start = line.strip(" ")[: csv.field_size_limit()]
    cells = next(csv.reader([start], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip().lower() for cell in cells]


def _filled_lines(
    path: Path, lines: list[str], skipped: int, delimiter: str
) -> Iterator[tuple[int, list[str]]]:
    # Strict, because an unclosed quote would otherwise swallow the rows after it.
    rest = (f"{line.strip(' ')}\n" for line in lines[skipped:])
    reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=True)
    start = skipped + 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield start, cells
            start = skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {start}: {error}. Check this row's quotes.") from error


def _check_unique(rows: list[Row], column: str) -> None:
    first_lines: dict[str, int] = {}
    for row in rows:
        if (first := first_lines.setdefault(row.text(column), row.line)) != row.line:
            raise row.error(f"{row.text(column)} is on line {first} too. Keep one of the rows.")


@lru_cache
def _whole_number(text: str) -> int | None:
    """Spreadsheets and NumPy may have saved 1 as 1.0, 1,0 or 1e+00."""
    try:
        number = float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None
    return int(number) if number.is_integer() else None
