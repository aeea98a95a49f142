"""`bench list`."""

import inspect
import json
from typing import Annotated, Any, Literal

import typer

from shortcutbench.cli.options import AsJson
from shortcutbench.errors import InputError


def list_plugins(
    kind: Annotated[Literal["methods", "tunings", "datasets", "selection_rules"], typer.Argument()],
    as_json: AsJson = False,
) -> None:
    """List the methods, tunings, datasets or selection rules that a sweep can name."""
    from shortcutbench import registry
    from shortcutbench.report.text import markdown_table

    entries: list[dict[str, Any]] = []
    for name in registry.names(kind):
        try:
            plugin = registry.load(kind, name)
        except InputError as error:
            entries.append({"name": name, "summary": f"Unavailable: {error}", "settings": []})
            continue
        entries.append(
            {
                "name": name,
                "summary": (inspect.getdoc(plugin) or "").partition("\n")[0],
                "settings": list(plugin.model_fields),
                "version": plugin.version,
                "citation": plugin.citation,
            }
        )
    rows = [
        {
            "Name": entry["name"],
            "Settings": ", ".join(entry["settings"]),
            "Summary": entry["summary"],
        }
        for entry in entries
    ]
    print(json.dumps(entries, indent=1) if as_json else markdown_table(rows))
