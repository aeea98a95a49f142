"""What a finished record needs, to be what training the trial today would give."""

import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from itertools import product

from shortcutbench.data.loading import load_planned, true_data
from shortcutbench.errors import InputError
from shortcutbench.evaluate.metrics import compute_metrics
from shortcutbench.evaluate.selection import Rule, Standing
from shortcutbench.evaluate.splits import score_split
from shortcutbench.migrations import PARTS_TIES
from shortcutbench.records.compact import CompactRecord
from shortcutbench.records.formats import FORMAT
from shortcutbench.records.predictions import read_predictions
from shortcutbench.records.record import Record
from shortcutbench.train.trial import Trial


def is_due(trial: Trial, record: Record) -> bool:
    """Whether it must be trained."""
    return not record.is_settled() or _keeps_another_step(trial, record)


def _keeps_another_step(trial: Trial, record: Record) -> bool:
    """Of a settled record: whether it kept the first of some tied steps, and not the best."""
    with suppress(InputError):  # It says in which format a resumed trial began.
        if (began := record.provenance()) and began.format >= PARTS_TIES:
            return False
    result = None if isinstance(record, CompactRecord) else record.result()
    if not (result and result.selections):
        return False
    selecting = replace(record, folder=record.folder.with_name(trial.selecting_variant.key))
    history = [] if selecting.damaged_file() else selecting.history()
    return any(
        _best_step(rule, history) not in (None, result.selections[rule.name].step)
        for rule in trial.select
    )


def _best_step(rule: Rule, history: list[dict[str, float | None]]) -> float | None:
    step, best = None, None
    for evaluation in history:
        standing = Standing.of(rule, evaluation)
        if best is None or standing.replaces(best, rule):
            step, best = evaluation["step"], standing
    return step


def refresh_metrics(trial: Trial, record: Record, columns: Collection[str]) -> None:
    """Compute, from a finished trial's logits, the metrics that were added or edited since it ran.

    A built-in metric that is newer than the record is added only if `columns` asks for it.
    """
    result = None if isinstance(record, CompactRecord) else record.result()
    if not (result and result.selections):
        return
    recorded = {name.split(".")[1] for name in result.selections["last"].metrics}
    outdated = [
        metric
        for metric in trial.metrics
        if metric.version != result.metric_versions.get(metric.name, 1)
        or (metric.name not in recorded and metric.name in columns)
    ]
    if not outdated:
        return
    data = true_data(trial.dataset, load_planned(trial.dataset, trial.card.fingerprint))
    for selection, split in product(result.selections.values(), data.splits.keys() - {"train"}):
        stored = read_predictions(record, selection.step, split)
        assert stored.logits is not None
        if split == "val":  # The record has the groups that selection saw, even without a cache.
            seen = stored.for_metrics(record.info, result).take(stored.scored)
            metrics = compute_metrics(seen, outdated)
        else:
            metrics = score_split(data, split, stored.logits, stored.scored, outdated)
        selection.metrics |= {f"{split}.{name}": value for name, value in metrics.items()}
    result.metric_versions |= {metric.name: metric.version for metric in outdated}
    result.format, result.rescored = FORMAT, time.time()
    record.end(result)
    record.publish(amends=True)
