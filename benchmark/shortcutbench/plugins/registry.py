"""Plugins by name: from packages' entry points, each loaded when asked for, and from files."""

import inspect
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any, Literal

from shortcutbench.errors import InputError, suggest, summarize
from shortcutbench.plugins.base import Plugin
from shortcutbench.plugins.files import PluginFile
from shortcutbench.plugins.mistakes import mistake_in

Kind = Literal[
    "methods", "group_sources", "backbones", "tunings", "datasets", "selection_rules", "metrics"
]

BASES: dict[Kind, str] = {
    "methods": "Method",
    "group_sources": "GroupSource",
    "backbones": "Architecture",
    "tunings": "Tuning",
    "datasets": "Dataset",
    "selection_rules": "SelectionRule",
    "metrics": "Metric",
}
"""By name, since the classes lie in the layers above."""

_added: dict[Kind, dict[str, type[Plugin]]] = {kind: {} for kind in BASES}


def noun(kind: Kind) -> str:
    return kind.removesuffix("s").replace("_", " ")


def names(kind: Kind) -> list[str]:
    return sorted({*installed(kind), *_added[kind]})


def installed(kind: Kind) -> list[str]:
    return sorted(_entry_points(kind))


def load(kind: Kind, name: str) -> type[Plugin]:
    if name in _added[kind]:
        return _added[kind][name]
    found = _entry_points(kind).get(name)
    if found is None:
        raise InputError(f"unknown {noun(kind)} {name!r}. {suggest(name, names(kind))}")
    if len(found) > 1:
        rivals = " and ".join(sorted(found))
        raise InputError(f"the {noun(kind)} {name!r} is registered by both {rivals}. Rename one.")
    (entry,) = found.values()
    try:
        plugin = _imported(entry)
    except Exception as error:  # Importing runs the plugin's own code.
        raise InputError(
            f"the {noun(kind)} {name!r} ({entry.value}) cannot be imported ({summarize(error)}). "
            "Install what it needs, or correct it."
        ) from error
    if getattr(plugin, "name", None) != name:
        raise InputError(f"{entry.value} is registered as {name!r}. Give it that `name` too.")
    return plugin


def load_all(kind: Kind) -> dict[str, type[Plugin]]:
    """By name, those that can be imported."""
    plugins = {}
    for name in names(kind):
        with suppress(InputError):
            plugins[name] = load(kind, name)
    return plugins


def use_file(path: str | Path | PluginFile) -> list[type[Plugin]]:
    """Run a plugin file, and return the plugins that `load` then finds by their names.

    They take the place of any that an earlier file gave those names.
    """
    plugins = _named_plugins(path if isinstance(path, PluginFile) else PluginFile.read(path))
    for plugin in plugins:
        add(plugin)
    return plugins


def use_only(paths: Iterable[str | Path | PluginFile]) -> None:
    """Use these plugin files, and forget all earlier ones."""
    for added in _added.values():
        added.clear()
    _check_distinct([plugin for path in paths for plugin in use_file(path)])


def files_in_use() -> list[PluginFile]:
    plugins = (plugin for added in _added.values() for plugin in added.values())
    return list(dict.fromkeys(filter(None, map(PluginFile.of, plugins))))


def add(plugin: type[Plugin]) -> None:
    kind = kind_of(plugin)
    if rivals := _entry_points(kind).get(plugin.name):
        raise InputError(
            f"{_where(plugin)} is named {plugin.name!r}, but so is the installed {noun(kind)} "
            f"{min(rivals)}. Give yours another `name`."
        )
    _added[kind][plugin.name] = plugin


def kind_of(plugin: type[Plugin]) -> Kind:
    kinds = {base: kind for kind, base in BASES.items()}
    bases = (base.__name__ for base in plugin.__mro__ if Plugin in base.__bases__)
    return next(kinds[base] for base in bases if base in kinds)


def _named_plugins(file: PluginFile) -> list[type[Plugin]]:
    classes = file.run()
    # A class without a name of its own may serve as the base of others.
    plugins = [c for c in classes if "name" in vars(c) or not c.__subclasses__()]
    if not plugins:
        raise InputError(
            f"{file.path} defines no plugin. Subclass one of {', '.join(BASES.values())} in it."
        )
    for plugin in plugins:
        if mistake := mistake_in(plugin):
            raise InputError(f"{_where(plugin)} {mistake}")
    _check_distinct(plugins)
    return plugins


def _check_distinct(plugins: Iterable[type[Plugin]]) -> None:
    seen: dict[tuple[Kind, str], type[Plugin]] = {}
    for plugin in plugins:
        first = seen.setdefault((kind_of(plugin), plugin.name), plugin)
        if first is not plugin:
            raise InputError(
                f"{_where(first)} and {_where(plugin)} are both named {plugin.name!r}. Rename one."
            )


def _where(plugin: type[Plugin]) -> str:
    return f"{plugin.__name__} in {inspect.getfile(plugin)}"


@cache
def _imported(entry: EntryPoint) -> Any:
    """Ranking a sweep's steps asks for every metric thousands of times."""
    return entry.load()


@cache
def _entry_points(kind: Kind) -> dict[str, dict[str, EntryPoint]]:
    found: dict[str, dict[str, EntryPoint]] = {}
    for entry in entry_points(group=f"shortcutbench.{kind}"):
        found.setdefault(entry.name, {})[entry.value] = entry
    return found
