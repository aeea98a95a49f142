"""The commands about plugins: `list` and `check`."""

import json
import logging
import textwrap
from collections.abc import Callable
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from shortcutbench.cli.options import AsJson, PluginFiles, use_plugins
from shortcutbench.errors import InputError, suggest
from shortcutbench.files import read_text

if TYPE_CHECKING:
    from shortcutbench.plugins.base import Plugin
    from shortcutbench.plugins.registry import Kind

Entry = dict[str, Any]

WIDTH = 100
FAILED = 1

logger = logging.getLogger(__name__)


def list_plugins(
    kind: Annotated[
        Literal[
            "methods",
            "group_sources",
            "backbones",
            "tunings",
            "datasets",
            "selection_rules",
            "metrics",
            "sweeps",
            "tasks",
        ],
        typer.Argument(),
    ],
    name: Annotated[str | None, typer.Argument(help="Show this one in full.")] = None,
    plugins: PluginFiles = None,
    as_json: AsJson = False,
) -> None:
    """List what a sweep can name, with its settings, or the shipped sweeps or tasks."""
    if kind == "sweeps":
        entries = _sweeps(name)
    elif kind == "tasks":
        entries = _tasks(name)
    else:
        use_plugins(plugins)
        entries = _plugins(kind, name)
    if as_json:
        print(json.dumps(entries[0] if name else entries, indent=1))
    elif name:
        print(entries[0]["text"].rstrip() if "text" in entries[0] else _in_full(entries[0]))
    else:
        print("\n".join(line for entry in entries for line in _in_brief(entry)))


def _plugins(kind: "Kind", only: str | None) -> list[Entry]:
    from shortcutbench.plugins import registry
    from shortcutbench.plugins.catalogue import describe

    names = registry.names(kind)
    load: Callable[[str], Any] = partial(registry.load, kind)
    if kind == "selection_rules":
        from shortcutbench.evaluate.selection import rule_class, rule_names

        names, load = rule_names(), rule_class
    if only:
        return [describe(load(only))]
    entries = []
    for name in names:
        try:
            entries.append(describe(load(name)))
        except InputError as error:
            entries.append({"name": name, "summary": f"Unavailable: {error}", "settings": []})
    return entries


def _sweeps(only: str | None) -> list[Entry]:
    from shortcutbench.config.shipped import shipped_sweep, shipped_sweeps

    entries = []
    for name, path in ({only: shipped_sweep(only)} if only else shipped_sweeps()).items():
        text = path.read_text(encoding="utf-8")
        comment = takewhile(lambda line: line.startswith("#"), text.splitlines())
        summary = " ".join(line.lstrip("# ") for line in comment).partition(". ")[0]
        entries.append({"name": name, "summary": f"{summary.rstrip('.')}.", "text": text})
    return entries


def _tasks(only: str | None) -> list[Entry]:
    from shortcutbench.leaderboard.tasks import find_tasks

    return [
        {"name": task.name, **task.keys.model_dump(), "text": read_text(Path(task.location.source))}
        for task in find_tasks([only] if only else [])
    ]


def _in_brief(entry: Entry) -> list[str]:
    lines = [_wrapped(f"{entry['name']}: {entry['summary']}", 0)]
    for setting in entry.get("settings", []):
        about = setting["description"].partition("\n\n")[0] or " | ".join(setting["choices"])
        lines.append(_wrapped(f"{_assignment(setting):<28}  {about}", 4, hanging=34))
    return lines


def _in_full(entry: Entry) -> str:
    metadata = [f"Version: {entry['version']}"]
    metadata += [f"{key.title()}: {entry[key]}" for key in ("citation", "terms") if entry.get(key)]
    metadata += [f"Declares: {', '.join(entry['declares'])}"] if entry["declares"] else []
    settings = []
    for setting in entry["settings"]:
        choices = " | ".join(setting["choices"])
        searched = setting["search_space"] and f"Search space: {setting['search_space']}"
        settings.append(f"    {_assignment(setting)}")
        settings += [
            _wrapped(text, 8) for text in (choices, setting["description"], searched) if text
        ]
    parts = [
        f"{entry['name']}: {entry['description']}",
        "\n".join(_wrapped(f, 0) for f in metadata),
    ]
    return "\n\n".join([*parts, "\n".join(["Settings:", *settings])] if settings else parts)


def _assignment(setting: Entry) -> str:
    from shortcutbench.plugins.catalogue import as_yaml

    value = "(required)" if setting["required"] else as_yaml(setting["default"])
    return f"{setting['name']}: {value}"


def _wrapped(text: str, indent: int, hanging: int | None = None) -> str:
    below = " " * (hanging or indent or 2)
    return textwrap.fill(text, WIDTH, initial_indent=" " * indent, subsequent_indent=below)


def check(
    plugin: Annotated[
        str,
        typer.Argument(
            metavar="NAME|FILE",
            help="A plugin's name, or a .py file of plugins.",
        ),
    ],
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="One of its settings. Repeatable."),
    ] = None,
    plugins: PluginFiles = None,
) -> None:
    """Check that a plugin keeps the contract, on tiny models and without downloads."""
    use_plugins(plugins)
    found = _find(plugin)

    from shortcutbench.testing.harness import Harness
    from shortcutbench.testing.suite import plugins_under_test, run_checks

    failures = 0
    with Harness() as harness:
        for tested in plugins_under_test(found, assignments or [], harness):
            print(tested.title)
            for result in run_checks(tested):
                cause = f": {result.cause}" if result.cause else ""
                print(f"  {result.status:<8}{result.claim}{cause}", flush=True)
                failures += result.status == "FAILED"
    if failures:
        logger.error("%d %s failed.", failures, "check" if failures == 1 else "checks")
        raise typer.Exit(FAILED)


def _find(reference: str) -> list["type[Plugin]"]:
    from shortcutbench.plugins import registry

    if Path(reference).suffix or len(Path(reference).parts) > 1:
        return registry.use_file(reference)
    kinds = [kind for kind in registry.BASES if reference in registry.names(kind)]
    if not kinds:
        known = {name for kind in registry.BASES for name in registry.names(kind)}
        raise InputError(
            f"no plugin is named {reference!r}, and a plugin file's name ends in .py. "
            f"{suggest(reference, known)}"
        )
    return [registry.load(kind, reference) for kind in kinds]
