"""Rows of a table, none of which is dropped without a word."""

from collections.abc import Collection, Sequence

from shortcutbench import warn
from shortcutbench_datasets._shared.examples import Row


def kept(rows: list[Row], keep: Sequence[bool], reason: str) -> list[Row]:
    if dropped := [row for row, wanted in zip(rows, keep, strict=True) if not wanted]:
        warn_of("dropped", dropped, reason)
    return [row for row, wanted in zip(rows, keep, strict=True) if wanted]


def without_unknown_classes(
    rows: list[Row], labels: Sequence[str], classes: Collection[str]
) -> list[Row]:
    """An output for a class that only a test split has would change training."""
    unknown = ", ".join(map(repr, sorted({*labels} - {*classes})))
    reason = f"of a class that is in neither train nor val ({unknown:.200})"
    return kept(rows, [name in classes for name in labels], reason)


def index_of(row: Row, column: str, values: Sequence[str], suffix: str = "") -> int:
    """The cell's place among `values`. It may end in `suffix`."""
    value = row.text(column).removesuffix(suffix)
    if value not in values:
        raise row.error(f"{column} is {value!r}. Use one of {', '.join(values)}.")
    return values.index(value)


def warn_of(action: str, rows: Sequence[Row], reason: str) -> None:
    first, count = rows[0], f"{len(rows):,} row{'s' * (len(rows) > 1)}"
    place = f"{first.unit} {first.line}"
    warn("%s: %s %s %s, the first on %s.", first.path, action, count, reason, place)
