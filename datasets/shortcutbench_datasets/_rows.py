"""Rows of a table, none of which is dropped without a word."""

import logging
from collections.abc import Sequence

from shortcutbench_datasets._examples import Row

logger = logging.getLogger("shortcutbench.datasets")


def kept(rows: list[Row], keep: Sequence[bool], reason: str) -> list[Row]:
    if dropped := [row for row, wanted in zip(rows, keep, strict=True) if not wanted]:
        warn_of("dropped", dropped, reason)
    return [row for row, wanted in zip(rows, keep, strict=True) if wanted]


def warn_of(action: str, rows: Sequence[Row], reason: str) -> None:
    first, count = rows[0], f"{len(rows):,} row{'s' * (len(rows) > 1)}"
    place = f"{first.unit} {first.line}"
    logger.warning("%s: %s %s %s, the first on %s.", first.path, action, count, reason, place)
