"""YAML text, from a sweep file or from `--set`, as a tree."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml import nodes as yaml_nodes
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from shortcutbench.config.tree import Block, Location, Node, Options, Range, Value
from shortcutbench.config.typography import (
    lookalike_in_line,
    lookalike_in_value,
    with_ordinary_spaces,
)
from shortcutbench.errors import InputError, summarize
from shortcutbench.files import read_text
from shortcutbench.plugins.registry import Kind

MAX_FILE_BYTES = 100_000
MAX_VALUES = 100_000
"""Counted with aliases written out, since a small file can otherwise fill the memory."""
MAX_DEPTH = 40

PLUGIN_BLOCKS: dict[str, Kind] = {
    "dataset": "datasets",
    "model.tuning": "tunings",
    "method": "methods",
    "groups": "group_sources",
}
NAMED_BLOCKS = (*PLUGIN_BLOCKS, "model.backbone", "model.head", "train.sampler")
"""Where `x` is short for `{name: x}`."""
OVERRIDES = "overrides"
AXES = ("grid", "choice", "uniform", "loguniform")
MANGLED_PATH = re.compile(r"^[A-Z]:[\x00-\x1f]|\x00")
"""What double quotes make of the backslashes in a Windows path."""
REMEDIES = {
    r"'\t'": "Indent with spaces, and use no tabs elsewhere.",
    "escape": "Put a path with backslashes in single quotes.",
    "'`'": "Remove the lines of Markdown around the YAML.",
    "mapping values are not allowed": "Check the indentation, and the space after each colon.",
    "determine a constructor": "Remove the tag: a sweep file holds plain values, and runs no code.",
}
"""By what YAML's own message contains."""


def read_sweep_file(path: Path) -> Block:
    values, syntax, location = _read(path)
    tree = _build(values, syntax, "", location)
    if not isinstance(tree, Block):
        raise location.error("expected keys such as dataset, model, method and train.")
    return tree


def read_values(path: Path) -> tuple[dict[str, Any], Location]:
    """A file of which only some parts are layers of a sweep."""
    values, _, location = _read(path)
    if not isinstance(values, dict):
        raise location.error("expected keys such as dataset, model and train.")
    return {str(key): value for key, value in values.items()}, location


def _read(path: Path) -> tuple[Any, yaml_nodes.Node | None, Location]:
    location = Location(str(path), path.resolve().parent)
    if path.stat().st_size > MAX_FILE_BYTES:
        raise location.error(f"a sweep file can hold {MAX_FILE_BYTES:,} bytes. Split the sweep.")
    return *_parse(read_text(path), location), location


def read_assignment(assignment: str) -> Block:
    """`a.b=VALUE` as the tree {a: {b: VALUE}}."""
    location = Location(f"--set {assignment}", Path.cwd())
    path, equals, text = assignment.partition("=")
    if not (equals and all(path.strip().split(".")) and text.strip()):
        raise location.error("expected KEY=VALUE, such as train.lr=0.01.")
    return read_mapping(nested(path.strip(), _parse(text, location)[0]), location)


def nested(dotted_path: str, value: Any) -> dict[str, Any]:
    keys = dotted_path.split(".")
    if len(keys) > MAX_DEPTH:
        raise InputError(
            f"the key {dotted_path[:40]}... has {len(keys):,} parts, and can have {MAX_DEPTH}. "
            "Give a setting's path, such as train.lr."
        )
    for key in reversed(keys):
        value = {key: value}
    return value


def read_mapping(values: Mapping[str, Any], location: Location) -> Block:
    return _block(values, None, "", location)


def _parse(text: str, location: Location) -> tuple[Any, yaml_nodes.Node | None]:
    """The value, and the syntax tree that knows its lines. YAML 1.2 reads 3e-3 as a number."""
    text = with_ordinary_spaces(text)
    try:
        syntax = YAML(typ="safe", pure=True).compose(text)
        _check_syntax(syntax, location)
        return YAML(typ="safe", pure=True).load(text), syntax
    except MarkedYAMLError as error:
        line, cause = _diagnose(error, text.split("\n"))
        raise replace(location, line=line + 1 if "\n" in text else None).error(cause) from error
    except (YAMLError, RecursionError, TypeError, ValueError) as error:
        raise location.error(f"{summarize(error)}. Correct the YAML.") from error


def _diagnose(error: MarkedYAMLError, lines: list[str]) -> tuple[int, str]:
    """The line to blame, from 0, and what is wrong with it."""
    blamed = error.problem_mark.line
    # YAML often stumbles only on the line after the fault.
    for line in range(max(0, blamed - 1), min(blamed + 1, len(lines))):
        if cause := lookalike_in_line(lines[line]):
            return line, cause
    problem = ", ".join(filter(None, [error.context, error.problem]))
    remedy = next((remedy for sign, remedy in REMEDIES.items() if sign in problem), None)
    return blamed, f"{problem}. {remedy or 'Correct the YAML.'}"


def _check_syntax(syntax: yaml_nodes.Node | None, location: Location) -> None:
    level, count = [syntax] if syntax else [], 1
    for _ in range(MAX_DEPTH):
        below: list[yaml_nodes.Node] = []
        for node in level:
            below += _checked_children(node, location)
            if count + len(below) > MAX_VALUES:
                raise location.error(
                    f"its aliases expand to over {MAX_VALUES:,} values. Use fewer."
                )
        level, count = below, count + len(below)
    if level:
        raise _at(level[0], location).error(
            f"values can be nested {MAX_DEPTH} deep. Does an alias lie inside its own anchor?"
        )


def _checked_children(node: yaml_nodes.Node, location: Location) -> list[yaml_nodes.Node]:
    if isinstance(node, yaml_nodes.SequenceNode):
        return node.value
    if isinstance(node, yaml_nodes.MappingNode):
        for key, value in node.value:
            # YAML reads {lr:0.1} and {lr: 0,1} as keys without values, which would mean null.
            if value.value == "" and value.tag.endswith(":null"):
                raise _at(key, location).error(
                    f"{key.value!r} has no value. Put a space after each colon and no comma "
                    "in a number, or write null for the default."
                )
        return [child for pair in node.value for child in pair]
    assert isinstance(node, yaml_nodes.ScalarNode)
    if node.style == '"' and MANGLED_PATH.search(node.value):
        raise _at(node, location).error(f"found {node.value!r}. {REMEDIES['escape']}")
    if not node.style and (cause := lookalike_in_value(node.value)):
        raise _at(node, location).error(cause)
    return []


def _build(value: Any, syntax: Any, path: str, location: Location) -> Node:
    if path == OVERRIDES and isinstance(value, dict):
        return _block(value, syntax, "", location)
    if path == "runs" and value is not None:
        # Each run is a layer of top-level keys, and all of them are compared.
        runs = _items(value, syntax, "", location, "runs")
        for run in runs:
            if isinstance(run, Value):
                raise run.location.error(
                    f"runs: found {run.value!r}. Write each run as a mapping, like `method: erm`."
                )
        return Options(location, runs, searched=False)
    if isinstance(value, dict):
        if kinds := [kind for kind in AXES if kind in value]:
            return _axis(kinds[0], value, syntax, path, location)
        return _named_options(_block(value, syntax, path, location), path)
    if path.removesuffix(".name") in NAMED_BLOCKS and isinstance(value, list):
        raise location.error(
            f"{path}: found a list. To compare its entries, write {{grid: [...]}}."
        )
    if syntax and (isinstance(value, date) or (path == "name" and isinstance(value, int | float))):
        value = syntax.value  # Names such as 2026-01-02 and 1.10 stay as they were typed.
    if path in NAMED_BLOCKS and value is not None:
        return Block(location, {"name": Value(location, value)})
    return Value(location, value)


def _block(values: Mapping[str, Any], syntax: Any, path: str, location: Location) -> Block:
    entries = {}
    for key, value in values.items():
        child_syntax, child_location = _child(syntax, key, location)
        child_path = f"{path}.{key}".removeprefix(".")
        entries[str(key)] = _build(value, child_syntax, child_path, child_location)
    return Block(location, entries)


def _named_options(block: Block, path: str) -> Node:
    """Lift an axis over names above its block, so that every block has one name."""
    names = block.entries.get("name")
    if path not in NAMED_BLOCKS or not isinstance(names, Options):
        return block
    blocks = (replace(block, entries=block.entries | {"name": name}) for name in names.options)
    return replace(names, options=tuple(blocks))


def _axis(kind: str, mapping: dict[str, Any], syntax: Any, path: str, location: Location) -> Node:
    if len(mapping) > 1:
        others = ", ".join(str(key) for key in mapping if key != kind)
        raise location.error(f"{path}: found {others} beside {kind}. Move it into each option.")
    values = mapping[kind]
    if kind in ("grid", "choice"):
        options = _items(
            values, _child(syntax, kind, location)[0], path, location, f"{path}.{kind}"
        )
        return Options(location, options, searched=kind == "choice")
    floor = 0 if kind == "loguniform" else -math.inf
    match values:
        case [int(low) | float(low), int(high) | float(high)] if floor < low < high < math.inf:
            return Range(location, low, high, logarithmic=kind == "loguniform")
    order = "0 < low < high" if kind == "loguniform" else "low < high"
    raise location.error(f"{path}.{kind}: found {values!r}. Give [low, high], with {order}.")


def _items(values: Any, syntax: Any, path: str, location: Location, what: str) -> tuple[Node, ...]:
    if not (isinstance(values, list) and values):
        raise location.error(f"{what}: found {values!r}. Give a list with at least one entry.")
    items = syntax.value if isinstance(syntax, yaml_nodes.SequenceNode) else [None] * len(values)
    return tuple(
        _build(value, item, path, _at(item, location))
        for value, item in zip(values, items, strict=True)
    )


def _child(syntax: Any, key: Any, location: Location) -> tuple[Any, Location]:
    """A key's syntax and place; keys from `--set` or a YAML merge take their parent's place."""
    if isinstance(syntax, yaml_nodes.MappingNode):
        for key_syntax, value_syntax in syntax.value:
            if key_syntax.value == str(key):
                return value_syntax, _at(key_syntax, location)
    return None, location


def _at(syntax: Any, location: Location) -> Location:
    if syntax is None:
        return location
    return replace(location, line=syntax.start_mark.line + 1, column=syntax.start_mark.column)
