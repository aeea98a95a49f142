"""The original model beside its best fix, group by group."""

from shortcutbench.analysis.verdict import HEADS, Verdict
from shortcutbench.report.tables.cells import Cell, Line, ShownColumn, Table


def verdict_tables(verdict: Verdict) -> list[Table]:
    tables = []
    for split, caption, comparison in verdict.tables(with_test=True):
        changes, note = comparison.listed()
        rows = [change.cells(*HEADS) for change in changes]
        name, *others = rows[0]
        columns = [ShownColumn(name, role="name")]
        columns += [ShownColumn(title, numeric=True, role="score") for title in others]
        lines = [Line(row[name], [*map(Cell, row.values())]) for row in rows]
        title = f"The original and the fix, on {split}"
        tables.append(Table(caption, columns, lines, [note] * bool(note), title=title))
    return tables
