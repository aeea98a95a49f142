"""`bench list`."""

import json
import textwrap
from itertools import takewhile
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from shortcutbench.cli.options import AsJson, PluginFiles, use_plugins
from shortcutbench.errors import InputError

if TYPE_CHECKING:
    from shortcutbench.registry import Kind

Entry = dict[str, Any]

WIDTH = 100


def list_plugins(
    kind: Annotated[
        Literal["methods", "tunings", "datasets", "selection_rules", "sweeps"], typer.Argument()
    ],
    name: Annotated[str | None, typer.Argument(help="Show this one in full.")] = None,
    plugins: PluginFiles = None,
    as_json: AsJson = False,
) -> None:
    """List what a sweep can name, with its settings, or the shipped sweeps."""
    if kind == "sweeps":
        entries = _sweeps(name)
    else:
        use_plugins(plugins)
        entries = _plugins(kind, name)
    if as_json:
        print(json.dumps(entries[0] if name else entries, indent=1))
    elif name:
        print(entries[0]["text"].rstrip() if kind == "sweeps" else _in_full(entries[0]))
    else:
        print("\n".join(line for entry in entries for line in _in_brief(entry)))


def _plugins(kind: "Kind", only: str | None) -> list[Entry]:
    from shortcutbench import registry
    from shortcutbench.catalogue import describe

    if only:
        return [describe(registry.load(kind, only))]
    entries = []
    for name in registry.names(kind):
        try:
            entries.append(describe(registry.load(kind, name)))
        except InputError as error:
            entries.append({"name": name, "summary": f"Unavailable: {error}", "settings": []})
    return entries


def _sweeps(only: str | None) -> list[Entry]:
    from shortcutbench.sweep.shipped import shipped_sweep, shipped_sweeps

    entries = []
    for name, path in ({only: shipped_sweep(only)} if only else shipped_sweeps()).items():
        text = path.read_text(encoding="utf-8")
        comment = takewhile(lambda line: line.startswith("#"), text.splitlines())
        summary = " ".join(line.lstrip("# ") for line in comment).partition(". ")[0]
        entries.append({"name": name, "summary": f"{summary.rstrip('.')}.", "text": text})
    return entries


def _in_brief(entry: Entry) -> list[str]:
    lines = [_wrapped(f"{entry['name']}: {entry['summary']}", 0)]
    for setting in entry.get("settings", []):
        about = setting["description"].partition("\n\n")[0] or " | ".join(setting["choices"])
        lines.append(_wrapped(f"{_assignment(setting):<28}  {about}", 4, hanging=34))
    return lines


def _in_full(entry: Entry) -> str:
    facts = [f"Version: {entry['version']}"]
    facts += [f"{key.title()}: {entry[key]}" for key in ("citation", "terms") if entry.get(key)]
    facts += [f"Declares: {', '.join(entry['declares'])}"] if entry["declares"] else []
    settings = []
    for setting in entry["settings"]:
        choices = " | ".join(setting["choices"])
        tuned = setting["search_space"] and f"Search space: {setting['search_space']}"
        settings.append(f"    {_assignment(setting)}")
        settings += [_wrapped(text, 8) for text in (choices, setting["description"], tuned) if text]
    parts = [f"{entry['name']}: {entry['description']}", "\n".join(_wrapped(f, 0) for f in facts)]
    return "\n\n".join([*parts, "\n".join(["Settings:", *settings])] if settings else parts)


def _assignment(setting: Entry) -> str:
    from shortcutbench.catalogue import as_yaml

    value = "(required)" if setting["required"] else as_yaml(setting["default"])
    return f"{setting['name']}: {value}"


def _wrapped(text: str, indent: int, hanging: int | None = None) -> str:
    below = " " * (hanging or indent or 2)
    return textwrap.fill(text, WIDTH, initial_indent=" " * indent, subsequent_indent=below)
