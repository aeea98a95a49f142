"""Expand a tree's compared axes, and draw values for its searched ones."""

import math
import random
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import product
from typing import Any

from shortcutbench.config.tree import Block, Node, Options, Range, Value

SIGNIFICANT_DIGITS = 3

Point = dict[str, int | float]
"""A value for each searched axis, by path. For a choice, it is the option's position."""


def count_compared(node: Node) -> int:
    if isinstance(node, Block):
        return math.prod(map(count_compared, node.entries.values()))
    if isinstance(node, Options) and not node.searched:
        return sum(map(count_compared, node.options))
    return 1


def expand_compared(node: Node) -> Iterator[Node]:
    if isinstance(node, Block):
        for children in product(*map(expand_compared, node.entries.values())):
            yield replace(node, entries=dict(zip(node.entries, children, strict=True)))
    elif isinstance(node, Options) and not node.searched:
        for option in node.options:
            yield from expand_compared(option)
    else:
        yield node


def has_searched_axis(node: Node) -> bool:
    if isinstance(node, Block):
        return any(map(has_searched_axis, node.entries.values()))
    if isinstance(node, Options):
        return node.searched or any(map(has_searched_axis, node.options))
    return isinstance(node, Range)


def searched_axes(node: Node, path: str = "") -> dict[str, Range | Options]:
    """A row's axes by path. One inside a choice has that option's position in its path."""
    if isinstance(node, Value):
        return {}
    if isinstance(node, Range):
        return {path: node}
    if isinstance(node, Options) and not node.searched:
        raise node.location.error("a grid cannot lie inside a choice. Move it outside.")
    children = node.entries.items() if isinstance(node, Block) else enumerate(node.options)
    axes: dict[str, Range | Options] = {} if isinstance(node, Block) else {path: node}
    for key, child in children:
        axes |= searched_axes(child, f"{path}.{key}")
    return axes


def describe_axes(row: Node) -> dict[str, Any]:
    """The axes as JSON values, whatever their places."""

    def describe(node: Node, path: str) -> Any:
        if isinstance(node, Range):
            return [float(node.low), float(node.high), node.logarithmic]
        if isinstance(node, Options):
            return [describe(option, path) for option in node.options]
        if isinstance(node, Block):
            described = {
                key: describe(child, f"{path}.{key}") for key, child in node.entries.items()
            }
            # Stored searches know a pretrained backbone by its name alone.
            is_name = path == ".model.backbone" and [*described] == ["name"]
            return described["name"] if is_name else described
        return repr(node.value)

    return {path: describe(axis, path) for path, axis in searched_axes(row).items()}


def drawn_point(row: Node, seed: int, configuration: int, stratified: bool = True) -> Point:
    """Each axis is seeded by its own path, so adding an axis or a row changes no other."""
    point: Point = {}
    for path, axis in searched_axes(row).items():
        if isinstance(axis, Range):
            position = _position(f"{seed}/{path}", configuration, stratified)
            if axis.logarithmic:
                point[path] = rounded(axis, axis.low * (axis.high / axis.low) ** position)
            else:
                point[path] = rounded(axis, axis.low + (axis.high - axis.low) * position)
        else:
            # Without replacement, so that n configurations try each of n options.
            lap, turn = divmod(configuration, len(axis.options))
            point[path] = _shuffled(f"{seed}/{path}/{lap}", len(axis.options))[turn]
    return point


def _position(seed: str, draw: int, stratified: bool) -> float:
    """Between 0 and 1. The first 2^k stratified draws are evenly spaced, from a random start."""
    if not (stratified and draw):
        return random.Random(f"{seed}/{draw}").random()
    earlier = 2 ** (draw.bit_length() - 1)
    # Each axis fills the gaps between the earlier draws in its own order, or all would correlate.
    gap = _shuffled(f"{seed}/gaps of {earlier}", earlier)[draw - earlier]
    return (_position(seed, 0, stratified) + (gap + 0.5) / earlier) % 1


@lru_cache
def _shuffled(seed: str, count: int) -> list[int]:
    """By `random` alone, which is the same in every version of Python."""
    rng = random.Random(seed)
    return sorted(range(count), key=lambda _: rng.random())


def fill_in(node: Node, point: Point, path: str = "") -> Node:
    """The row with each searched axis replaced by its value at the point."""
    if isinstance(node, Block):
        entries = {k: fill_in(child, point, f"{path}.{k}") for k, child in node.entries.items()}
        return replace(node, entries=entries)
    if isinstance(node, Range):
        return Value(node.location, point[path])
    if isinstance(node, Options):
        return fill_in(node.options[int(point[path])], point, f"{path}.{point[path]}")
    return node


def rounded(axis: Range, value: float) -> float:
    """So that a value read off a table can be typed back in."""
    scale = value if axis.logarithmic else axis.high - axis.low
    value = round(value, SIGNIFICANT_DIGITS - 1 - math.floor(math.log10(scale)))
    return float(min(max(value, axis.low), axis.high))
