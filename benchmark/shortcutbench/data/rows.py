"""A row of a user's table, as text that knows its place."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from shortcutbench.errors import InputError
from shortcutbench.preprocessing.columns.cells import name_of, whole_number
from shortcutbench.preprocessing.columns.column import DecimalMark


@dataclass(slots=True)
class Row:
    path: Path
    line: int
    cells: dict[str, str]
    unit: str = "line"
    """What `line` counts. A Parquet file or a Hugging Face dataset has only rows."""
    decimal: DecimalMark = "."

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.path}, {self.unit} {self.line}: {problem}")

    def text(self, column: str) -> str:
        if not self.cells[column]:
            raise self.error(f"{column} is empty. Fill it in, or remove the row.")
        return self.cells[column]

    def name(self, column: str) -> str:
        """The cell as the name of a class or the like, so that 1.0 is 1 and TRUE is true."""
        return name_of(self.text(column))

    def code(self, column: str, meanings: Sequence[str]) -> int:
        """The cell as an index into `meanings`."""
        text = self.text(column)
        number = whole_number(text)
        if number is not None and 0 <= number < len(meanings):
            return number
        allowed = ", ".join(f"{code} ({meaning})" for code, meaning in enumerate(meanings))
        raise self.error(f"{column} is {text!r}. Use one of {allowed}.")

    def flag(self, column: str) -> bool:
        """The cell as yes or no, whichever of the usual pairs of values the file uses."""
        text = self.text(column)
        number = {"true": 1, "false": 0}.get(text.lower(), whole_number(text))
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
