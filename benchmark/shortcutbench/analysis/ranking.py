"""How validation ranks what training gave. The search, tables, report and `pick` all ask here.

The trial's rule has chosen the step. The configuration is chosen next, then the row, and only then
the seed: the best of many single models would mostly be the luckiest.
"""

from collections.abc import Callable, Mapping, Sequence
from statistics import fmean, median

from shortcutbench.evaluate.metrics import registered_metric
from shortcutbench.evaluate.selection import (
    DIGITS,
    Standing,
    find_rule,
    is_rule,
    metric_of,
    second_score,
    split_of,
    validation_of,
)
from shortcutbench.records.formats import MetricDeclaration, Selection

AVERAGES: dict[str, Callable[[list[float]], float]] = {"mean": fmean, "median": median}

Rank = tuple[float, ...]
"""Higher is better, and the first of equals wins."""


def standing_of(selection: Selection, rule: str) -> Standing:
    """Under the rule that kept the step."""
    validation = validation_of(selection.metrics, split_of(rule))
    return Standing(selection.score, second_score(rule, _reads_groups(rule), validation))


def standing_by(
    selection: Selection, metric: str, recorded: Mapping[str, MetricDeclaration]
) -> Standing | None:
    """By any metric, whichever rule kept the step. None if the step lacks it."""
    validation = validation_of(selection.metrics, split_of(metric))
    if (value := validation.get(metric_of(metric))) is None:
        return None
    kind = metric_of(metric).partition(".")[0]
    declared = recorded.get(kind) or registered_metric(kind)
    sign = 1 if declared is None or declared.higher_is_better else -1
    return Standing(sign * value, second_score(metric, _reads_groups(metric), validation))


def configuration_rank(seeds: Sequence[Standing]) -> Rank:
    """The best mean wins, among the configurations that have the most finished seeds."""
    return len(seeds), *_averages(seeds, "mean")


def row_rank(seeds: Sequence[Standing], is_complete: bool, summary: str) -> Rank:
    """A row that lost a seed comes last, since its surviving seeds can be its better ones."""
    return is_complete, *_averages(seeds, summary)


def compares_on_groups(rule: str) -> bool:
    """Whether its scores on different validation groups mean different things."""
    kind = metric_of(rule).partition(".")[0]
    metric = registered_metric(kind)
    return metric.needs_groups if metric else not is_rule(kind) or _reads_groups(kind)


def _averages(seeds: Sequence[Standing], summary: str) -> Rank:
    by_score = zip(*seeds or [Standing(0, 0)], strict=True)
    return (*(round(AVERAGES[summary]([*scores]), DIGITS) for scores in by_score),)


def _reads_groups(rule: str) -> bool:
    """A rule from a plugin file that is not loaded gets the second score that any rule may."""
    return is_rule(metric_of(rule)) and find_rule(metric_of(rule)).needs_groups
