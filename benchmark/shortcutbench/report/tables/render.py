"""Tables as Markdown and CSV."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from shortcutbench.markup import csv_table, escape_markdown, padded_markdown
from shortcutbench.report.tables.cells import MARK, TIE, Cell, Table


def to_markdown(tables: Sequence[Table]) -> str:
    return "\n\n".join(map(_markdown, tables))


def _markdown(table: Table) -> str:
    def cell(cell: Cell) -> str:
        text = escape_markdown(cell.text)
        return (f"**{text}**" if cell.bold else text) + MARK * cell.marked + f" {TIE}" * cell.tied

    header = [escape_markdown(column.full_title) for column in table.columns]
    body = padded_markdown([header, *([*map(cell, line.cells)] for line in table.lines)])
    notes = "\n".join(f"- {escape_markdown(note)}" for note in table.all_notes)
    return "\n\n".join(filter(None, [escape_markdown(table.caption), body, notes]))


def to_csv(tables: Sequence[Table]) -> str:
    return csv_table(sheet_rows(tables))


def sheet_rows(tables: Sequence[Table]) -> list[dict[str, Any]]:
    """One sheet for all the tables, with a column for each number and nothing rounded away."""
    rows = []
    # Not every row has every number, so the first row's order would scatter a column's numbers.
    titles: dict[str, dict[str, Any]] = defaultdict(dict)
    for table in tables:
        for line in table.lines:
            row: dict[str, Any] = {}
            for column, cell in zip(table.columns, line.cells, strict=True):
                fields: dict[str, Any] = {
                    f"{column.full_title} {suffix}".strip(): number and round(number, 8)
                    for suffix, number in cell.numbers.items()
                } or {column.full_title: cell.text}
                row |= fields
                titles[column.full_title] |= fields
            notes = " ".join([*line.notes, *table.warnings, *table.notes])
            rows.append(row | {"Notes": notes, "Table": table.caption})
    blank = dict.fromkeys(title for own in titles.values() for title in own)
    return [blank | row for row in rows]
