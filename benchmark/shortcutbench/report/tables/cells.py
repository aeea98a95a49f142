"""A table in no format yet. All its text is plain, and each renderer escapes it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal

from shortcutbench.report.citations import Citation

MARK, TIE = "†", "≈"

Role = Literal["heading", "name", "score", "detail", "command"]


@dataclass(frozen=True)
class ShownColumn:
    title: str
    block: str = ""
    """A heading that neighbouring columns share, such as their dataset."""
    numeric: bool = False
    role: Role = "detail"
    """The report puts a line under its heading, and its name before its scores."""

    @property
    def full_title(self) -> str:
        return f"{self.block} {self.title}".strip()


@dataclass(frozen=True)
class Cell:
    text: str = ""
    bold: bool = False
    tied: bool = False
    """Whether it cannot be told from the best."""
    marked: bool = False
    """Whether one of its line's notes is about it."""
    numbers: Mapping[str, float | None] = field(default_factory=dict)
    """What the text rounds, by the suffix of its CSV column. The main number has none."""
    citations: tuple[Citation, ...] = ()


@dataclass(frozen=True)
class Line:
    name: str
    cells: list[Cell]
    notes: list[str] = field(default_factory=list)
    starts_section: bool = False
    """Whether the lines above it have other rivals."""
    contest: str = ""
    """What it shares with its rivals, if the table has several sets of them."""


@dataclass(frozen=True)
class Table:
    caption: str
    columns: list[ShownColumn]
    lines: list[Line]
    notes: list[str] = field(default_factory=list)
    """Notes on the table as a whole."""
    warnings: list[str] = field(default_factory=list)
    """A paper's author needs these, and its readers do not."""
    title: str = "Results"

    @property
    def all_notes(self) -> list[str]:
        return [*self.line_notes, *self.warnings, *self.notes]

    @property
    def line_notes(self) -> list[str]:
        return [f"{MARK} {line.name}: {note}" for line in self.lines for note in line.notes]

    def columns_with(self, role: Role) -> list[int]:
        return [n for n, column in enumerate(self.columns) if column.role == role]

    def text_of(self, line: Line, role: Role) -> str:
        return " · ".join(filter(None, (line.cells[n].text for n in self.columns_with(role))))

    @property
    def blocks(self) -> list[tuple[str, int]]:
        """Each shared heading with the number of columns under it, or nothing if there is none."""
        runs = [(block, len([*run])) for block, run in groupby(c.block for c in self.columns)]
        return runs if any(block for block, _ in runs) else []
