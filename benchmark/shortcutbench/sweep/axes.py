"""Expand a tree's compared axes, and draw values for its tuned ones."""

import math
import random
from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from shortcutbench.sweep.tree import Block, Node, Options, Range, Value

SIGNIFICANT_DIGITS = 3


def count_compared(node: Node) -> int:
    if isinstance(node, Block):
        return math.prod(map(count_compared, node.entries.values()))
    if isinstance(node, Options) and not node.tuned:
        return sum(map(count_compared, node.options))
    return 1


def expand_compared(node: Node) -> Iterator[Node]:
    if isinstance(node, Block):
        for children in product(*map(expand_compared, node.entries.values())):
            yield replace(node, entries=dict(zip(node.entries, children, strict=True)))
    elif isinstance(node, Options) and not node.tuned:
        for option in node.options:
            yield from expand_compared(option)
    else:
        yield node


def has_tuned_axis(node: Node) -> bool:
    if isinstance(node, Block):
        return any(map(has_tuned_axis, node.entries.values()))
    if isinstance(node, Options):
        return node.tuned or any(map(has_tuned_axis, node.options))
    return isinstance(node, Range)


def draw_tuned(node: Node, seed: int, draw: int, path: str = "") -> Node:
    """Each axis is seeded by its own path, so adding an axis, a row or draws changes no other."""
    if isinstance(node, Block):
        entries = node.entries.items()
        return replace(
            node, entries={k: draw_tuned(v, seed, draw, f"{path}.{k}") for k, v in entries}
        )
    if isinstance(node, Range):
        return Value(node.place, _from_range(node, random.Random(f"{seed}/{path}/{draw}").random()))
    if isinstance(node, Options):
        if not node.tuned:
            raise node.place.error("a grid cannot lie inside a choice. Move it outside.")
        # Without replacement, so that as many draws as options try each of them.
        lap, turn = divmod(draw, len(node.options))
        rng = random.Random(f"{seed}/{path}/{lap}")
        shuffled = sorted(node.options, key=lambda _: rng.random())
        return draw_tuned(shuffled[turn], seed, draw, f"{path}.choice")
    return node


def _from_range(axis: Range, position: float) -> float:
    """Rounded, so that a value read off a table can be typed back in."""
    if axis.logarithmic:
        value = axis.low * (axis.high / axis.low) ** position
        step = value
    else:
        value = axis.low + (axis.high - axis.low) * position
        step = axis.high - axis.low
    rounded = round(value, SIGNIFICANT_DIGITS - 1 - math.floor(math.log10(step)))
    return float(min(max(rounded, axis.low), axis.high))
