"""Rows of cells as Markdown or CSV, in which users' text stays text."""

import csv
import json
import re
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

# An underscore inside a word, or a bracket that starts no link, has no meaning in Markdown.
MARKDOWN_SYNTAX = re.compile(r"[\\`*<>|~&$]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])")
# What a spreadsheet would run, which a quote in front keeps as text. A negative number needs none.
# Text that has such a quote already gets another, so that reading can always take one off.
FORMULA = re.compile(r"(?!-\d+(\.\d+)?\Z)'*[-=+@\t\r]")
# Control characters other than tab and newline, marks that reverse text, and halves of emoji.
CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_controls(text: str) -> str:
    """Spell out what a terminal would obey rather than show, as Python does: ESC becomes \\x1b."""
    return CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def escape_markdown(text: str) -> str:
    return MARKDOWN_SYNTAX.sub(r"\\\g<0>", escape_controls(" ".join(text.split())))


def markdown_table(rows: Sequence[Mapping[str, str]]) -> str:
    """Padded, so that it also reads well in a terminal. The first row's keys are the header."""
    header = list(rows[0])
    lines = [header, *([row[column] for column in header] for row in rows)]
    return padded_markdown([[escape_markdown(cell) for cell in line] for line in lines])


def padded_markdown(lines: list[list[str]]) -> str:
    """A table of cells that are escaped already. The first line is the header."""
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines = [lines[0], ["-" * width for width in widths], *lines[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def csv_table(rows: Sequence[Mapping[str, Any]], keep_controls: bool = False) -> str:
    """Keep control characters only in what is to be read back, and is not going to a terminal."""
    header = list(dict.fromkeys(column for row in rows for column in row))
    lines: list[Sequence[Any]] = [header, *([row.get(column) for column in header] for row in rows)]
    # The writer quotes only the characters of its own line end, and a bare \r would start a row.
    written: list[str] = []
    writer = csv.writer(SimpleNamespace(write=written.append), lineterminator="\r\n")
    writer.writerows(map(_csv_cell, line) for line in lines)
    text = "\n".join(line.removesuffix("\r\n") for line in written)
    return text if keep_controls else escape_controls(text)


def _csv_cell(value: Any) -> Any:
    if isinstance(value, list):
        return json.dumps(value)
    return f"'{value}" if isinstance(value, str) and FORMULA.match(value) else value


def without_formula_guard(cell: str) -> str:
    """The text that `csv_table` was given for this cell."""
    return cell.removeprefix("'") if FORMULA.match(cell) else cell
