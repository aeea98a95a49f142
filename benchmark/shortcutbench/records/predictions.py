"""A finished trial's predictions, from a full record or a compact copy."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from shortcutbench import migrations
from shortcutbench.data.modifications.known_attributes import KnownAttributes
from shortcutbench.errors import InputError, summarize
from shortcutbench.evaluate.predictions import Groups, Predictions, log_softmax
from shortcutbench.records.compact import EXAMPLES, CompactRecord
from shortcutbench.records.formats import Result, TrialInfo
from shortcutbench.records.record import PREDICTIONS, Record

EVALUATION_GROUPS = "evaluation_groups"
"""A column for data with overlapping groups: whether the example is in each of them."""
SEEN_GROUP = "seen_group"
"""A column for trials whose attributes were hidden or inferred: the group that selection saw."""
EVIDENCE = "group_evidence"
"""A column for a head with a logit for each group: those logits, without the groups' priors."""
CLUSTER = "cluster"
"""A column for data whose examples are kept together: a code that those of one patient share."""
OF_MODEL = ["step", "split", "scored", "prediction"]
OF_EXAMPLES = ["split", "id", "label", "group"]


@dataclass(frozen=True)
class StoredPredictions:
    """One split at one step. Trials on the same data have the same examples in the same order."""

    labels: NDArray[np.int64]
    groups: NDArray[np.int64]
    predictions: NDArray[np.int64]
    scored: NDArray[np.bool_]
    """False for the validation examples that were trained on."""
    logits: NDArray[np.floating] | None
    """Compact copies have none."""
    memberships: NDArray[np.bool_] | None
    """Of shape (examples, evaluation groups), if the data has such groups."""
    seen_groups: NDArray[np.int64] | None = None
    """Of validation examples, if selection saw other groups than `groups`."""
    evidence: NDArray[np.floating] | None = None
    clusters: NDArray[np.int64] | None = None

    def for_metrics(self, info: TrialInfo, result: Result | None = None) -> Predictions:
        classes = int(max(self.labels.max(), self.predictions.max())) + 1
        logs = None
        # The record does not say how a split with coarser classes merges the model's.
        if self.logits is not None and np.array_equal(self.logits.argmax(1), self.predictions):
            logs, classes = log_softmax(self.logits), self.logits.shape[1]
        names, codes, sizes = info.groups, self.groups, info.group_sizes.get("train", {})
        memberships, by_attribute = self.memberships, info.by_attribute
        if (seen := self.seen_groups) is not None and result:
            names, codes, sizes = info.seen_groups, seen, result.seen_group_sizes
            by_attribute = info.inferred_by_attribute or by_attribute
            if memberships is not None:
                known = _known_validation_rows(info, len(seen))
                memberships = None if info.inferred_groups else memberships & known[:, None]
        groups = partition = replace(Groups.of_codes(names, codes), by_attribute=by_attribute)
        if memberships is not None:
            masks = dict(zip(info.evaluation_groups, memberships.T, strict=True))
            groups = Groups.of_masks(masks, len(self.labels))
        answers = self.labels, self.predictions, classes, logs
        return Predictions(*answers, groups, partition, sizes, clusters=self.clusters)

    def in_known_groups(self, info: TrialInfo, split: str) -> Predictions:
        """Never in inferred ones. An example whose attribute the sweep hid is in none."""
        size = len(self.labels)
        known = _known_validation_rows(info, size) if split == "val" else np.ones(size, bool)
        memberships = None if self.memberships is None else self.memberships & known[:, None]
        groups = np.where(known, self.groups, -1)
        return replace(self, groups=groups, memberships=memberships).for_metrics(info)


def _known_validation_rows(info: TrialInfo, size: int) -> NDArray[np.bool_]:
    hiding = info.config.dataset_block.get("known_attributes", {}) if info.known_shares else {}
    return KnownAttributes.parse(hiding).known("val", size)


def read_predictions(record: Record, step: int, split: str) -> StoredPredictions:
    """Raises an `InputError` that names the file, if it is missing or damaged."""
    own, examples = read_tables(record, step, split, ids=False)
    logits = _matrix(own, "logits")
    memberships = _matrix(examples, EVALUATION_GROUPS) if record.info.evaluation_groups else None
    labels, groups = (np.asarray(examples[name]) for name in ("label", "group"))
    predictions, scored = (np.asarray(own[name]) for name in ("prediction", "scored"))
    seen = _codes(own, SEEN_GROUP) if split == "val" else None
    optional = memberships, seen, _matrix(own, EVIDENCE), _codes(examples, CLUSTER)
    return StoredPredictions(labels, groups, predictions, scored, logits, *optional)


def read_tables(
    record: Record, step: int, split: str, ids: bool = True
) -> tuple[pa.Table, pa.Table]:
    """The columns that depend on the model, and those that describe the examples.

    The ids take as long to read as all the others.
    """
    path, data = record.file(PREDICTIONS), record.info.fingerprint
    try:
        if isinstance(record, CompactRecord):
            own = _rows(path, ids, key=record.info.key, step=step, split=split)
            examples = _rows(path := record.folder / EXAMPLES, ids, data=data, split=split)
        else:
            own = examples = _rows(path, ids, step=step, split=split)
        if "label" not in examples.column_names:
            path = migrations.shared_examples(record.folder, data)
            examples = _rows(path, ids, split=split)
        described = [name for name in OF_EXAMPLES if ids or name != "id"]
        if not len(own.select(OF_MODEL)) == len(examples.select(described)) > 0:
            raise ValueError(f"{len(own)} predictions for {len(examples)} {split} examples")
        return own, examples
    except (OSError, KeyError, ValueError, pa.ArrowException) as error:
        raise InputError(
            f"{path} is missing or damaged ({summarize(error)}). Restore it, or delete it and run "
            "the command that wrote it again."
        ) from error


def _codes(table: pa.Table, column: str) -> NDArray[np.int64] | None:
    """A file has the column if any of its splits or trials does. The others' cells are null."""
    is_given = column in table.column_names and not table[column].null_count
    return np.asarray(table[column]) if is_given else None


def _matrix(table: pa.Table, column: str) -> NDArray[Any] | None:
    if column not in table.column_names:
        return None
    return np.asarray(table[column].combine_chunks().flatten()).reshape(len(table), -1)


def _rows(path: Path, ids: bool, **values: int | str) -> pa.Table:
    """A compact copy has all its trials in one file, which must not be scanned for each."""
    status = path.stat()
    file = _File(path, status.st_ino, status.st_mtime_ns, status.st_size)
    spans = _spans(file, (*values,)).get((*values.values(),), [(0, 0, 0)])
    return pa.concat_tables(_row_group(file, group, ids)[start:end] for group, start, end in spans)


@dataclass(frozen=True)
class _File:
    """As a cache's key, it changes when the file does."""

    path: Path
    inode: int
    modified: int
    size: int


@lru_cache(maxsize=4)
def _spans(file: _File, names: tuple[str, ...]) -> dict[tuple[Any, ...], list[tuple[int, ...]]]:
    """By the values in these columns: the row group, start and end of each run of such rows."""
    spans: dict[tuple[Any, ...], list[tuple[int, ...]]] = defaultdict(list)
    with pq.ParquetFile(file.path) as parquet:
        for group in range(parquet.num_row_groups):
            table = parquet.read_row_group(group, [*names], use_threads=False)
            columns = [table[name] for name in names]
            changes = (pc.indices_nonzero(pc.not_equal(c[1:], c[:-1])) for c in columns)
            edges = {row + 1 for own in changes for row in own.to_pylist()}
            for start, end in pairwise(sorted({0, *edges, len(table)})):
                spans[*(column[start].as_py() for column in columns),].append((group, start, end))
    return spans


@lru_cache(maxsize=4)
def _row_group(file: _File, group: int, ids: bool) -> pa.Table:
    with pq.ParquetFile(file.path) as parquet:
        columns = [name for name in parquet.schema_arrow.names if ids or name != "id"]
        return parquet.read_row_group(group, columns, use_threads=False)
