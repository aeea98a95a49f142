"""What a plugin says of itself, as JSON values: for `bench list` and the manual."""

import inspect
import json
from typing import Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from shortcutbench.plugins.base import Plugin
from shortcutbench.settings import Settings

CAPABILITIES = ("needs_", "trains_on_")
"""How the names of the class attributes that declare a need begin."""


def describe(plugin: type[Plugin]) -> dict[str, Any]:
    # Not inspect.getdoc, which would give a plugin without a docstring its base's.
    description = inspect.cleandoc(plugin.__doc__ or "")
    spaces = getattr(plugin, "search_space", {})
    return {
        "name": plugin.name,
        "summary": " ".join(description.partition("\n\n")[0].split()),
        "description": description,
        "version": plugin.version,
        "citation": plugin.citation,
        "terms": getattr(plugin, "terms", ""),
        "declares": [
            # A property makes the need depend on the settings.
            key if value is True or isinstance(value, property) else f"{key}={value}"
            for key in sorted(plugin.__class_vars__)
            if key.startswith(CAPABILITIES) and (value := getattr(plugin, key))
        ],
        "settings": [
            _setting(key, field, spaces.get(key)) for key, field in plugin.model_fields.items()
        ],
    }


def as_yaml(value: Any, quoted: bool = True) -> str:
    """A JSON value as it would be typed in a sweep file."""
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key}: {as_yaml(v, quoted)}' for key, v in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(as_yaml(item, quoted) for item in value)}]"
    if value is None or isinstance(value, bool):
        return json.dumps(value)
    if quoted and isinstance(value, str) and not value.isidentifier():
        return repr(value)
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def _setting(key: str, field: FieldInfo, space: Any) -> dict[str, Any]:
    default = None if field.is_required() else field.get_default(call_default_factory=True)
    options = [field.annotation, *get_args(field.annotation)]
    literals = [option for option in options if get_origin(option) is Literal]
    return {
        "name": key,
        "required": field.is_required(),
        "default": default.values()
        if isinstance(default, Settings)
        else to_jsonable_python(default),
        "choices": [str(choice) for literal in literals for choice in get_args(literal)],
        "description": field.description or "",
        "search_space": as_yaml(space) if space else None,
    }
