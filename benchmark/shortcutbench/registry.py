"""Plugins by name. They register through entry points, and each loads only when it is asked for."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Literal

from shortcutbench.errors import InputError, suggest, summarize
from shortcutbench.settings import Plugin

Kind = Literal["methods", "tunings", "datasets", "selection_rules"]


def names(kind: Kind) -> list[str]:
    return sorted(_entry_points(kind))


def load(kind: Kind, name: str) -> type[Plugin]:
    noun = kind.removesuffix("s").replace("_", " ")
    found = _entry_points(kind).get(name)
    if found is None:
        raise InputError(f"unknown {noun} {name!r}. {suggest(name, names(kind))}")
    if len(found) > 1:
        rivals = " and ".join(sorted(found))
        raise InputError(f"the {noun} {name!r} is registered by both {rivals}. Rename one.")
    (entry,) = found.values()
    try:
        plugin = entry.load()
    except Exception as error:  # Importing runs the plugin's own code.
        raise InputError(
            f"the {noun} {name!r} ({entry.value}) cannot be imported ({summarize(error)}). "
            "Install what it needs, or correct it."
        ) from error
    if getattr(plugin, "name", None) != name:
        raise InputError(f"{entry.value} is registered as {name!r}. Give it that `name` too.")
    return plugin


@cache
def _entry_points(kind: Kind) -> dict[str, dict[str, EntryPoint]]:
    found: dict[str, dict[str, EntryPoint]] = {}
    for entry in entry_points(group=f"shortcutbench.{kind}"):
        found.setdefault(entry.name, {})[entry.value] = entry
    return found
