"""A finished trial's predictions, from a full record or a compact copy."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from shortcutbench.errors import InputError, summarize
from shortcutbench.store.record import PREDICTIONS, Record

EXAMPLES = "_examples"
"""Holds each dataset's ids, labels and groups. No sweep's name can start with an underscore."""


@dataclass(frozen=True)
class Predictions:
    """One split at one step. Trials on the same data have the same examples in the same order."""

    ids: list[str]
    labels: NDArray[np.int64]
    groups: NDArray[np.int64]
    predictions: NDArray[np.int64]
    scored: NDArray[np.bool_]
    """False for the validation examples that were trained on."""
    logits: NDArray[np.floating] | None
    """Compact copies have none."""


def examples_file(results: Path, record: Record) -> Path:
    return results / EXAMPLES / f"{record.info.identity['data']}.parquet"


def read_predictions(record: Record, step: int, split: str) -> Predictions:
    """Raises an `InputError` that names the file, if it is missing or damaged."""
    path = record.folder / PREDICTIONS
    try:
        own = examples = _rows(path, step=step, split=split)
        predictions, scored = _array(own["prediction"]), _array(own["scored"])
        if "id" not in own.column_names:
            # The record is RESULTS/NAME/trials/KEY.
            path = examples_file(record.folder.resolve().parents[2], record)
            examples = _rows(path, split=split)
        if not len(own) == len(examples) > 0:
            raise ValueError(f"{len(own)} predictions for {len(examples)} {split} examples")
        logits = None
        if "logits" in own.column_names:
            logits = _array(own["logits"].combine_chunks().flatten()).reshape(len(own), -1)
        labels, groups = _array(examples["label"]), _array(examples["group"])
        return Predictions(examples["id"].to_pylist(), labels, groups, predictions, scored, logits)
    except (OSError, KeyError, ValueError, pa.ArrowException) as error:
        raise InputError(f"{path} is missing or damaged ({summarize(error)}).") from error


def _rows(path: Path, **values: int | str) -> pa.Table:
    return pq.read_table(path, filters=[(name, "=", value) for name, value in values.items()])


def _array(column: pa.Array | pa.ChunkedArray) -> NDArray[Any]:
    return np.asarray(column)
