"""Every reason to doubt a trial's model, for the log, tables, `pick`, `export` and model cards.

Those of the data are in its `TrialInfo`, and those of its method in its `Result`. The rest follow
from its metrics.
"""

import math
from collections.abc import Iterator

from shortcutbench.evaluate.selection import column_of
from shortcutbench.records.formats import Result, Selection, TrialInfo

ONE_CLASS = "it predicts one class for every validation example."
GUESSING = (
    "it is still guessing: in every validation group, its loss is about that of equal odds for "
    "all classes. Train longer, or at a higher rate."
)
MIN_GROUP_SIZE = 10


def all_warnings(info: TrialInfo, result: Result, rule: str) -> list[str]:
    return [*info.warnings, *trial_warnings(info, result, rule)]


def trial_warnings(info: TrialInfo, result: Result, rule: str) -> Iterator[str]:
    """Those that other trials on the same data need not share."""
    yield from result.warnings
    if not (selection := result.selections.get(rule)):
        return
    if predicts_one_class(selection):
        yield ONE_CLASS
    elif is_guessing(selection, len(info.classes)):
        yield GUESSING
    if selection.parted_by and not _is_perfect(selection, rule):
        yield (
            f"its validation {rule} was the same at every evaluation, so {selection.parted_by} "
            "chose the step."
        )
    smallest = min(group_sizes(selection, "val").values(), default=MIN_GROUP_SIZE)
    if info.trains_on_validation and smallest < MIN_GROUP_SIZE:
        yield (
            "it trained on half of the validation split, and the smallest group of the other "
            f"half has {smallest} example{'s' * (smallest > 1)}."
        )
    elif info.validation_groups and smallest < MIN_GROUP_SIZE:
        yield (
            f"the smallest {'inferred' if info.inferred_groups else 'known'} validation group has "
            f"{smallest} example{'s' * (smallest > 1)}."
        )


def predicts_one_class(selection: Selection) -> bool:
    metrics = selection.metrics
    # Rounding can leave the correlation of a constant prediction a hair from 0.
    return metrics.get("val.worst_class_acc") == 0 and abs(metrics.get("val.mcc") or 0) < 1e-6


def is_guessing(selection: Selection, classes: int) -> bool:
    """A model that is sure of a shortcut can have the same mean loss, but not in every group."""
    metrics, at_chance = selection.metrics, math.log(classes)
    losses = [v for k, v in metrics.items() if v and k.startswith("val.group_loss.")]
    is_near = bool(losses) and all(abs(loss / at_chance - 1) < 0.15 for loss in losses)
    return is_near and abs((metrics.get("val.loss") or 0) / at_chance - 1) < 0.02


def _is_perfect(selection: Selection, rule: str) -> bool:
    return selection.metrics.get(column_of(rule)) == 1


def group_sizes(selection: Selection, split: str) -> dict[str, int]:
    """Of the examples that were scored."""
    prefix = f"{split}.group_size."
    metrics = selection.metrics.items()
    return {k.removeprefix(prefix): int(v) for k, v in metrics if v and k.startswith(prefix)}
