"""What the benchmarks share: timing side by side, and printing each figure beside its target.

The rows that `report` prints are those of the table in docs/speed.md.
"""

import os
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Timing:
    seconds: Sequence[float]
    """For each round."""

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    def __truediv__(self, other: "Timing") -> float:
        """The median of each round's ratio, which a change in the machine's load leaves alone."""
        return statistics.median(a / b for a, b in zip(self.seconds, other.seconds, strict=True))

    def __str__(self) -> str:
        return duration(self.median)


def interleaved(
    contenders: Mapping[str, Callable[[], object]],
    rounds: int,
    warm_up: int = 1,
    clock: Callable[[], float] = time.process_time,
) -> dict[str, Timing]:
    """Call each contender once a round, with another going first each time.

    The default clock counts this process's CPU time, so other programs disturb it little.
    """
    names = list(contenders)
    seconds: dict[str, list[float]] = {name: [] for name in names}
    for turn in range(warm_up + rounds):
        first = turn % len(names)
        for name in names[first:] + names[:first]:
            started = clock()
            contenders[name]()
            seconds[name].append(clock() - started)
    return {name: Timing(values[warm_up:]) for name, values in seconds.items()}


def cpu_time_of_children() -> float:
    times = os.times()
    return times.children_user + times.children_system


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{1000 * seconds:,.{0 if seconds >= 0.1 else 2}f} ms"


def report(
    what: str,
    value: float,
    detail: str = "",
    *,
    at_most: float | None = None,
    at_least: float | None = None,
    unit: str = " times",
    in_miniature: bool = False,
) -> None:
    """Print a Markdown row: what was measured, its value, the target if any, and the raw times."""
    if in_miniature:
        report_unmeasured(what, "The benchmark ran in miniature")
        return
    target = ""
    if at_most is not None:
        target = f"at most {at_most:g}: {'met' if value <= at_most else '**missed**'}"
    elif at_least is not None:
        target = f"at least {at_least:g}: {'met' if value >= at_least else '**missed**'}"
    figure = f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}{unit}"
    print(f"| {what} | {figure} | {target} | {detail} |", flush=True)


def report_unmeasured(what: str, why: str) -> None:
    print(f"| {what} | not measured | | {why} |", flush=True)
