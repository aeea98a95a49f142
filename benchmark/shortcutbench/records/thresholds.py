"""A control for any trial: its stored logits with other class thresholds, chosen on validation."""

from dataclasses import replace

import numpy as np

from shortcutbench.evaluate.metrics import compute_metrics, registered_metrics
from shortcutbench.evaluate.thresholds import best_offsets
from shortcutbench.records.compact import CompactRecord
from shortcutbench.records.predictions import read_predictions
from shortcutbench.records.record import PREDICTIONS, Record

WORST_GROUP_WEIGHTS = (0.0, 0.05, 0.1, 0.2, 0.4, 1.0)
"""The weights of the worst group, against the average, in what the thresholds maximise."""
METRICS = ("worst_group_acc", "train_weighted_acc", "acc")
MAX_WORK = 2 * 10**6
"""Classes times groups times validation examples. Beyond it, a curve would take seconds."""

Point = dict[str, float | None]


def may_have_curve(record: Record, rule: str) -> bool:
    """Without the work of computing it."""
    if rule != record.info.first_rule:
        return False
    if isinstance(record, CompactRecord):
        return bool(threshold_curve(record))
    return record.has(PREDICTIONS)


def threshold_curve(record: Record) -> list[Point]:
    """At the step of its first rule, SPLIT.METRIC for each weight. Empty if it has no curve."""
    info, result = record.info, record.result()
    if isinstance(record, CompactRecord):
        return record.copy.trials[info.key].get("thresholds", [])
    if not (result and result.status == "finished"):
        return []
    step = result.selections[info.first_rule].step
    stored = {s: read_predictions(record, step, s) for s in ("val", "test") if s in info.splits}
    logits = {
        split: own.logits
        for split, own in stored.items()
        if own.logits is not None and np.array_equal(own.logits.argmax(1), own.predictions)
    }
    val = stored["val"].for_metrics(info, result)
    if logits.keys() != stored.keys() or logits["val"].size * len(val.groups.names) > MAX_WORK:
        return []
    scored = stored["val"].scored
    groups, partition = (own.members.toarray() * scored for own in (val.groups, val.partition))
    if not groups.any():
        return []
    groups = groups[groups.any(1)]
    sizes = np.array([val.train_sizes.get(name, 0) for name in val.partition.names])
    counts = partition.sum(1)
    average = sizes / counts.clip(min=1) @ partition if counts[sizes > 0].all() else scored
    if not average.any():
        average = scored
    weights = (groups / groups.sum(1, keepdims=True), average / average.sum())
    metrics = [registered_metrics()[name] for name in METRICS]
    curve = []
    for worst_weight in WORST_GROUP_WEIGHTS:
        offsets = best_offsets(logits["val"], val.labels, *weights, worst_weight)
        point: Point = {}
        for split, own in stored.items():
            moved = replace(own, logits=None, predictions=(logits[split] + offsets).argmax(1))
            counted = moved.for_metrics(info, result).take(np.flatnonzero(own.scored))
            found = compute_metrics(counted, metrics).items()
            point |= {f"{split}.{name}": value and round(value, 5) for name, value in found}
        curve.append(point)
    return curve
