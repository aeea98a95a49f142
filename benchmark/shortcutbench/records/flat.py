"""A trial's nested settings as dotted paths."""

from collections.abc import Mapping
from itertools import groupby
from typing import Any

from shortcutbench.hashing import digest
from shortcutbench.plugins.catalogue import as_yaml

Flat = dict[str, Any]

MAX_ENTRIES_SHOWN = 12
MAX_RUNS_SHOWN = 5


def flatten(block: Mapping[str, Any], parent: str = "") -> dict[str, Any]:
    """A named block's own path holds its name: {"method": "cpt", "method.c": [1, 2]}."""
    flat: dict[str, Any] = {}
    for key, value in block.items():
        path = f"{parent}.{key}" if parent else key
        if isinstance(value, Mapping):
            flat |= flatten(value, path)
        else:
            flat[parent if key == "name" and parent else path] = value
    return flat


def show(value: Any) -> str:
    """A setting's whole value, as it would be typed in a sweep file, but never quoted."""
    return as_yaml(value, quoted=False)


def show_briefly(value: Any) -> str:
    """For labels. A long list gives its runs, as in [4, 1 x 199], or else its start and a hash."""
    if not isinstance(value, list) or len(value) <= MAX_ENTRIES_SHOWN:
        return show(value)
    entries = [*map(show, value)]
    runs = [(entry, len([*run])) for entry, run in groupby(entries)]
    if len(runs) <= MAX_RUNS_SHOWN:
        return show([entry if count == 1 else f"{entry} x {count}" for entry, count in runs])
    return show([*entries[:3], f"... {len(entries)} values #{digest(entries)[:8]}"])
