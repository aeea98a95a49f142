"""Warnings about data, as values that whoever reads the data can keep."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

logger = logging.getLogger("shortcutbench.datasets")
_reader: ContextVar[tuple[list[str], bool] | None] = ContextVar("reader", default=None)


def warn(message: str, *values: object) -> None:
    """Report something about the data, with `values` in the message's `%s` places.

    The log gets whole paths. Records get only their last parts, since they leave this machine.
    """
    kept, is_logged = _reader.get() or ([], True)
    names = (value.name if isinstance(value, Path) else value for value in values)
    kept.append(message % (*names,) if values else message)
    if is_logged:
        logger.warning(message, *values)


def recall(warnings: Iterable[str]) -> None:
    """Give a later reader of the same data the warnings that have been logged already."""
    kept, _ = _reader.get() or ([], True)
    kept.extend(warnings)


def mention(message: str, *values: object) -> None:
    """Log a choice that was made in reading the data. No record keeps it."""
    _, is_logged = _reader.get() or ([], True)
    if is_logged:
        logger.info(message, *values)


@contextmanager
def keeping_warnings(is_logged: bool = True) -> Iterator[list[str]]:
    kept: list[str] = []
    token = _reader.set((kept, is_logged))
    try:
        yield kept
    finally:
        _reader.reset(token)
