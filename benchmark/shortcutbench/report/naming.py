"""What rows are called: by the user's `names`, and in a paper by their plugins' display names."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from contextlib import suppress

from shortcutbench.analysis.layout import Layout
from shortcutbench.errors import InputError
from shortcutbench.plugins import registry
from shortcutbench.plugins.base import Plugin
from shortcutbench.records.flat import Flat
from shortcutbench.records.naming.labels import assignments
from shortcutbench.records.naming.patterns import matches, paths_of, terms
from shortcutbench.report.citations import Citation, citations_in
from shortcutbench.report.labels import short_labels, without

KINDS: dict[str, registry.Kind] = {
    "dataset": "datasets",
    "model.backbone": "backbones",
    "model.tuning": "tunings",
    "groups": "group_sources",
    "method": "methods",
}
CITED = re.compile(r"\s*\[@([\w:./+-]+)\]", re.ASCII)


def given_name(settings: Flat, layout: Layout) -> tuple[str | None, Collection[str]]:
    """The user's name for the row's method, and the settings that it stands for."""
    if (pattern := _pattern_of(settings, layout)) is None:
        return None, ()
    said = {path for key, _ in terms(pattern) if key for path in paths_of(key, settings)}
    return CITED.sub("", layout.names[pattern]), said


def row_labels(rows: Sequence[Flat], layout: Layout) -> list[str]:
    """Short ones that tell these rows apart, for use outside their own lines of a table."""
    renamed = []
    for settings in rows:
        given, said = given_name(settings, layout)
        method = given or part_name("method", settings.get("method", ""), layout)
        renamed.append(without(settings, *said) | {"method": method})
    return short_labels(renamed)


def part_name(part: str, name: str, layout: Layout) -> str:
    """Of a dataset, backbone, tuning, source of groups, method or sampler."""
    if layout.medium != "paper":
        return name
    if not (plugin := _plugin(part, name)):
        return re.split("[/:]", name)[-1] if part == "model.backbone" else _in_words(name)
    # A subclass must not go by its parent's name.
    if declared := vars(plugin).get("display_name"):
        return str(declared)
    is_phrase = plugin.__name__ == name.title().replace("_", "")
    return _in_words(name) if is_phrase else plugin.__name__


def with_settings(name: str, settings: Flat, layout: Layout) -> str:
    """Either may be empty."""
    if layout.medium != "paper":
        return ", ".join(filter(None, [name, *assignments(settings)]))
    pairs = (assignment.partition("=") for assignment in assignments(settings))
    listed = ", ".join(f"{_symbol(key)} = {value}" for key, _, value in pairs)
    return f"{name} ({listed})" if name and listed else name or listed


def part_citations(part: str, settings: Flat, layout: Layout) -> tuple[Citation, ...]:
    if layout.medium != "paper" or part not in ("method", "groups", "model.tuning"):
        return ()
    pattern = _pattern_of(settings, layout) if part == "method" else None
    if pattern and (keys := CITED.findall(layout.names[pattern])):
        return (*map(Citation, keys),)
    plugin = _plugin(part, settings[part])
    return citations_in(vars(plugin).get("citation", "")) if plugin else ()


def _pattern_of(settings: Flat, layout: Layout) -> str | None:
    """The most specific one that matches."""
    found = (pattern for pattern in layout.names if matches(pattern, settings))
    return max(found, key=lambda pattern: len(terms(pattern)), default=None)


def _plugin(part: str, name: str) -> type[Plugin] | None:
    with suppress(InputError):  # It may be from a file that this command was not given.
        return registry.load(KINDS[part], name) if part in KINDS else None
    return None


def _in_words(name: str) -> str:
    return (name[:1].upper() + name[1:]).replace("_", " ")


def _symbol(key: str) -> str:
    with suppress(KeyError):
        return unicodedata.lookup(f"GREEK SMALL LETTER {key.replace('lambda', 'lamda')}")
    return key.replace("_", " ")
