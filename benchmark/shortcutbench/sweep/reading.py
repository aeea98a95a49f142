"""YAML text, from a sweep file or from `--set`, as a tree."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml import nodes as yaml_nodes
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from shortcutbench.errors import InputError, summarize
from shortcutbench.files import read_text
from shortcutbench.sweep.tree import Block, Node, Options, Place, Range, Value

MAX_FILE_BYTES = 100_000
MAX_VALUES = 100_000
"""Counted with aliases written out, since a small file can otherwise fill the memory."""

NAMED_BLOCKS = ("dataset", "method", "model.tuning", "train.sampler")
"""Where `x` is short for `{name: x}`."""
AXES = ("grid", "choice", "uniform", "loguniform")


def read_sweep_file(path: Path) -> Block:
    if not path.is_file():
        raise InputError(f"there is no sweep file {path}. Check the path.")
    place = Place(str(path), path.resolve().parent)
    if path.stat().st_size > MAX_FILE_BYTES:
        raise place.error(f"a sweep file can hold {MAX_FILE_BYTES:,} bytes. Split the sweep.")
    tree = _build(*_parse(read_text(path), place), "", place)
    if not isinstance(tree, Block):
        raise place.error("expected keys such as dataset, model, method and train.")
    return tree


def read_assignment(assignment: str) -> Block:
    """`a.b=VALUE` as the tree {a: {b: VALUE}}."""
    place = Place(f"--set {assignment}", Path.cwd())
    path, equals, text = assignment.partition("=")
    keys = path.strip().split(".")
    if not (equals and all(keys) and text.strip()):
        raise place.error("expected KEY=VALUE, such as train.lr=0.01.")
    value, _ = _parse(text, place)
    for key in reversed(keys):
        value = {key: value}
    return read_mapping(value, place)


def read_mapping(values: Mapping[str, Any], place: Place) -> Block:
    return _block(values, None, "", place)


def _parse(text: str, place: Place) -> tuple[Any, yaml_nodes.Node | None]:
    """The value, and the syntax tree that knows its lines. YAML 1.2 reads 3e-3 as a number."""
    try:
        syntax = YAML(typ="safe", pure=True).compose(text)
        _check_syntax(syntax, place)
        return YAML(typ="safe", pure=True).load(text), syntax
    except MarkedYAMLError as error:
        mark = error.problem_mark
        problem = ", ".join(filter(None, [error.context, error.problem]))
        remedy = "Indent with spaces." if r"'\t'" in problem else "Correct the YAML."
        line = mark.line + 1 if "\n" in text else None
        raise replace(place, line=line).error(f"{problem}. {remedy}") from error
    except (YAMLError, RecursionError, TypeError, ValueError) as error:
        raise place.error(f"{summarize(error)}. Correct the YAML.") from error


def _check_syntax(syntax: yaml_nodes.Node | None, place: Place) -> None:
    unvisited, count = [syntax], 0
    while unvisited:
        node = unvisited.pop()
        if isinstance(node, yaml_nodes.SequenceNode):
            unvisited += node.value
        elif isinstance(node, yaml_nodes.MappingNode):
            for key, value in node.value:
                # YAML reads {lr:0.1} and {lr: 0,1} as keys without values, which would mean null.
                if value.value == "" and value.tag.endswith(":null"):
                    raise _at(key, place).error(
                        f"{key.value!r} has no value. Put a space after each colon and no comma "
                        "in a number, or write null for the default."
                    )
                unvisited += [key, value]
        if (count := count + 1) > MAX_VALUES:
            raise place.error(f"its aliases expand to over {MAX_VALUES:,} values. Use fewer.")


def _build(value: Any, syntax: Any, path: str, place: Place) -> Node:
    if path == "runs" and value is not None:
        # Each run is a layer of top-level keys, and all of them are compared.
        runs = _items(value, syntax, "", place, "runs")
        for run in runs:
            if isinstance(run, Value):
                raise run.place.error(
                    f"runs: found {run.value!r}. Write each run as a mapping, like `method: erm`."
                )
        return Options(place, runs, tuned=False)
    if isinstance(value, dict):
        if kinds := [kind for kind in AXES if kind in value]:
            return _axis(kinds[0], value, syntax, path, place)
        return _named_options(_block(value, syntax, path, place), path)
    if path in NAMED_BLOCKS and isinstance(value, list):
        raise place.error(f"{path}: found a list. To compare its entries, write {{grid: [...]}}.")
    if path in NAMED_BLOCKS and value is not None:
        return Block(place, {"name": Value(place, value)})
    return Value(place, value)


def _block(values: Mapping[str, Any], syntax: Any, path: str, place: Place) -> Block:
    entries = {}
    for key, value in values.items():
        child_syntax, child_place = _child(syntax, key, place)
        child_path = f"{path}.{key}".removeprefix(".")
        entries[str(key)] = _build(value, child_syntax, child_path, child_place)
    return Block(place, entries)


def _named_options(block: Block, path: str) -> Node:
    """Lift an axis over names above its block, so that every block has one name."""
    names = block.entries.get("name")
    if path not in NAMED_BLOCKS or not isinstance(names, Options):
        return block
    blocks = (replace(block, entries=block.entries | {"name": name}) for name in names.options)
    return replace(names, options=tuple(blocks))


def _axis(kind: str, mapping: dict[str, Any], syntax: Any, path: str, place: Place) -> Node:
    if len(mapping) > 1:
        others = ", ".join(str(key) for key in mapping if key != kind)
        raise place.error(f"{path}: found {others} beside {kind}. Move it into each option.")
    values = mapping[kind]
    if kind in ("grid", "choice"):
        options = _items(values, _child(syntax, kind, place)[0], path, place, f"{path}.{kind}")
        return Options(place, options, tuned=kind == "choice")
    floor = 0 if kind == "loguniform" else -math.inf
    match values:
        case [int(low) | float(low), int(high) | float(high)] if floor < low < high < math.inf:
            return Range(place, low, high, logarithmic=kind == "loguniform")
    order = "0 < low < high" if kind == "loguniform" else "low < high"
    raise place.error(f"{path}.{kind}: found {values!r}. Give [low, high], with {order}.")


def _items(values: Any, syntax: Any, path: str, place: Place, what: str) -> tuple[Node, ...]:
    if not (isinstance(values, list) and values):
        raise place.error(f"{what}: found {values!r}. Give a list with at least one entry.")
    items = syntax.value if isinstance(syntax, yaml_nodes.SequenceNode) else [None] * len(values)
    return tuple(
        _build(value, item, path, _at(item, place))
        for value, item in zip(values, items, strict=True)
    )


def _child(syntax: Any, key: Any, place: Place) -> tuple[Any, Place]:
    """A key's syntax and place; keys from `--set` or a YAML merge take their parent's place."""
    if isinstance(syntax, yaml_nodes.MappingNode):
        for key_syntax, value_syntax in syntax.value:
            if key_syntax.value == str(key):
                return value_syntax, _at(key_syntax, place)
    return None, place


def _at(syntax: Any, place: Place) -> Place:
    if syntax is None:
        return place
    return replace(place, line=syntax.start_mark.line + 1, column=syntax.start_mark.column)
