"""The rows' metrics on resamples of their splits, from the recorded predictions."""

import logging
import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shortcutbench.analysis.columns import MetricColumn
from shortcutbench.analysis.rows import ResultRow, ScoreCell
from shortcutbench.errors import InputError
from shortcutbench.evaluate.bootstrap import RESAMPLES, resample_metrics
from shortcutbench.evaluate.intervals import Sample
from shortcutbench.evaluate.metrics import Metric, registered_metrics
from shortcutbench.evaluate.predictions import Mask, Predictions
from shortcutbench.records.formats import Result
from shortcutbench.records.predictions import StoredPredictions, read_predictions
from shortcutbench.records.record import PREDICTIONS, fetch_files

TRIALS_AT_ONCE = 100
TOLERANCE = 1e-5

logger = logging.getLogger(__name__)


def resample_cells(
    cells: Sequence[ScoreCell], warn: bool
) -> tuple[dict[ScoreCell, Sample], list[str]]:
    """In the table's units, and why any cells have none."""
    batches: dict[tuple[str, ...], dict[ResultRow, None]] = defaultdict(dict)
    for row, metric in cells:
        split = row.split_of(metric)
        # A metric of each group has other names for the rows whose groups a source gave.
        names = row.info.inferred_groups if split == "val" else ()
        batches[row.info.fingerprint, split, *names][row] = None
    records = {trial.info.key: trial.record for row, _ in cells for trial in row.chosen}
    fetch_files(records.values(), PREDICTIONS)
    kinds = {metric.kind for _, metric in cells}
    metrics = [metric for name, metric in registered_metrics().items() if name in kinds]
    found: dict[tuple[ResultRow, str, str], Sample] = {}
    problems: list[str] = []
    for (_, split, *_), (*rows,) in batches.items():
        at_once = max(1, TRIALS_AT_ONCE // max(len(row.chosen) for row in rows))
        for first in range(0, len(rows), at_once):
            found |= _resample(rows[first : first + at_once], split, metrics, problems)
    samples, reasons = {}, []
    for row, metric in cells:
        sample = found.get((row, row.split_of(metric), metric.name))
        recorded = np.array([*row.by_seed(metric).values()]) / metric.scale
        if sample is None or sample.scores.shape != recorded.shape or not sample.is_defined:
            reasons.append(_why_none(row, metric, sample))
        elif np.allclose(sample.scores, recorded, rtol=0, atol=TOLERANCE):
            samples[row, metric] = sample * metric.scale
        else:
            key = row.info.key
            problems.append(f"the predictions in trial {key}'s row do not give its {metric.name}.")
            reasons.append("A row's stored predictions do not give its recorded score.")
    for problem in dict.fromkeys(problems) if warn else ():
        logger.warning("%s Its row gets no interval.", problem)
    return samples, [*dict.fromkeys(reasons)]


def _why_none(row: ResultRow, metric: MetricColumn, sample: Sample | None) -> str:
    if metric.kind not in registered_metrics():
        return f"The metric {metric.kind} is not loaded, and needs --plugin FILE."
    if sample is None:
        return "A row's stored predictions are missing or damaged."
    # A score that was recorded, and is now undefined for every seed, has lost an input.
    if np.isnan(sample.scores).all():
        if metric.declared.needs_probabilities:
            return (
                "A metric of probabilities, such as AUROC, needs logits for the split's own "
                "classes. Compact copies have no logits."
            )
        if not row.info.group_sizes:
            return (
                f"The metric {metric.kind} needs the training groups' sizes, and these records "
                "were written without the field group_sizes."
            )
    return f"The metric {metric.kind} is undefined for some seeds or resamples."


def _resample(
    rows: list[ResultRow], split: str, metrics: list[Metric], problems: list[str]
) -> dict[tuple[ResultRow, str, str], Sample]:
    """By row, split and metric. Why a row is missing is added to `problems`."""
    models: list[tuple[Predictions, Mask]] = []
    spans, first = {}, None
    for row in rows:
        try:
            own = kept_predictions(row, split)
            first = first or own[0][0]
            if not all(np.array_equal(stored.labels, first.labels) for stored, _ in own):
                raise InputError(f"trial {row.info.key}'s row has other labels than the rest.")
        except InputError as error:
            problems.append(str(error))
            continue
        spans[row] = slice(len(models), len(models) + len(own))
        models += [(stored.for_metrics(row.info, result), stored.scored) for stored, result in own]
    found = resample_metrics(models, metrics, groups=first.groups) if first and models else {}
    # Each dataset gets an order of its own, or a mean over datasets would pair unrelated examples.
    seed = zlib.crc32(rows[0].info.fingerprint.encode())
    order = np.random.default_rng(seed).permutation(RESAMPLES)
    found = {name: replace(own, resampled=own.resampled[order]) for name, own in found.items()}
    return {(row, split, name): found[name][spans[row]] for row in spans for name in found}


def kept_predictions(row: ResultRow, split: str) -> list[tuple[StoredPredictions, Result | None]]:
    """For each seed that finished, at the step that the rule kept."""
    return [
        (read_predictions(trial.record, row.selections[seed].step, split), trial.result)
        for trial in row.chosen
        if (seed := trial.info.seed) in row.selections
    ]
