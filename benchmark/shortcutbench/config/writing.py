"""A tree as the values of a sweep file, which is the reverse of `reading`."""

from collections.abc import Callable
from typing import Any

from shortcutbench.config.reading import NAMED_BLOCKS
from shortcutbench.config.tree import Block, Location, Node, Options, Range

Convert = Callable[[str, Any, Location], Any]
"""Receives a value's dotted path, the value, and where it was written."""


def as_written(node: Node, convert: Convert, path: str = "") -> Any:
    if isinstance(node, Block):
        below = {key: f"{path}.{key}".removeprefix(".") for key in node.entries}
        values = {key: as_written(node.entries[key], convert, below[key]) for key in below}
        return values["name"] if path in NAMED_BLOCKS and [*values] == ["name"] else values
    if isinstance(node, Range):
        return {"loguniform" if node.logarithmic else "uniform": [node.low, node.high]}
    if isinstance(node, Options):
        if path == "runs":
            return [as_written(run, convert) for run in node.options]
        options = [as_written(option, convert, path) for option in node.options]
        return {"choice" if node.searched else "grid": options}
    if isinstance(node.value, list):
        return [convert(path, item, node.location) for item in node.value]
    return convert(path, node.value, node.location)
