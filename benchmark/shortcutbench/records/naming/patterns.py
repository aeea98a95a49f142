"""Rows picked by the words of their labels, such as "cpt, c=[4, 1, 1, 4]"."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any

from shortcutbench.records.flat import show, show_briefly

NAMED = ("method", "model.tuning", "dataset", "model.backbone", "groups")
"""The settings that a bare word can name."""
COMMA_OUTSIDE_LISTS = re.compile(r",(?![^\[]*\])")


def matches(pattern: str, settings: Mapping[str, Any]) -> bool:
    """Each term is a name, or KEY=VALUE. A key is a dotted path, or the end of one."""
    return all(
        any(value in _spellings(settings[path]) for path in paths_of(key, settings))
        for key, value in terms(pattern)
    )


def _spellings(value: Any) -> set[tuple[str | float, ...]]:
    """A long list can be typed in full, or as a label shows it."""
    return {_normalized(show(value)), _normalized(show_briefly(value))}


def paths_of(key: str | None, settings: Mapping[str, Any]) -> list[str]:
    if key is None:
        return [path for path in NAMED if path in settings]
    if key in settings:
        return [key]
    # The shortest, so that `lr` is the trial's own and not its auxiliary model's.
    found = [path for path in settings if path.endswith(f".{key}")]
    return [path for path in found if path.count(".") == min(p.count(".") for p in found)]


@cache
def terms(pattern: str) -> list[tuple[str | None, tuple[str | float, ...]]]:
    parts = (term.partition("=") for term in COMMA_OUTSIDE_LISTS.split(pattern) if term.strip())
    return [
        (a.strip(), _normalized(b)) if equals else (None, _normalized(a)) for a, equals, b in parts
    ]


@cache
def _normalized(value: str) -> tuple[str | float, ...]:
    """So that 3e-3 is 0.003, and [1,2] is [1.0, 2.0]."""

    def item(text: str) -> str | float:
        try:
            return float(text)
        except ValueError:
            return text.strip().lower()

    return tuple(map(item, value.strip().strip("[]").split(",")))
