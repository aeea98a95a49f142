"""The row that another is measured against."""

from collections.abc import Iterable

from shortcutbench.analysis.rows import ResultRow
from shortcutbench.records.naming.patterns import matches

DEFAULT_BASELINE = "erm"
"""The report's pattern, if the user gives none."""


def baseline_of(row: ResultRow, rows: Iterable[ResultRow], pattern: str) -> ResultRow | None:
    """The matching row on the same data that is most like it. That may be the row itself."""

    def likeness(other: ResultRow) -> tuple[object, ...]:
        same = {path for path, value in row.compared.items() if other.compared.get(path) == value}
        parts = ("model.backbone" in same, other.task == row.task, "model.tuning" in same)
        return other is row, *parts, len(same), -len(other.compared)

    alike = (other for other in rows if other.info.fingerprint == row.info.fingerprint)
    return max((own for own in alike if matches(pattern, own.compared)), key=likeness, default=None)
