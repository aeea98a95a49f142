"""Compact copies of a sweep's records, small enough to keep in version control."""

import gzip
import shutil
from collections.abc import Callable, Sequence
from itertools import product
from operator import methodcaller
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic_core import to_json

from shortcutbench.addresses import refuse_address
from shortcutbench.errors import InputError
from shortcutbench.files import atomic_folder
from shortcutbench.records.compact import EXAMPLES, HISTORIES, TRIAL_LINES
from shortcutbench.records.folder import MANIFEST, SOURCE, TRIALS, SweepFolder
from shortcutbench.records.formats import FORMAT, SweepSource
from shortcutbench.records.predictions import (
    CLUSTER,
    EVALUATION_GROUPS,
    OF_EXAMPLES,
    OF_MODEL,
    SEEN_GROUP,
    read_tables,
)
from shortcutbench.records.record import LOCK, PREDICTIONS, Record, fetch_files
from shortcutbench.records.rerun import write_rerun
from shortcutbench.records.thresholds import threshold_curve

ROW_GROUP = 2**16
"""Small, since reading one trial's predictions decodes each group of rows that holds any."""


def archive(sweep: SweepFolder, results: Path, replace: bool) -> Path:
    """Copy the sweep to results/NAME, without weights, logits, tracebacks or paths.

    Replacing a copy keeps the files that were put beside its records, such as tables.
    """
    refuse_address(results)
    target = results.resolve() / sweep.manifest.name
    if sweep.path.resolve().is_relative_to(target):
        raise InputError(f"the copy would overwrite {sweep.path}. Choose another folder with --to.")
    if target.exists() and not _is_archive(target):
        raise InputError(f"{target} is not a compact copy. Choose another folder with --to.")
    if target.exists() and not replace:
        raise InputError(f"{target} exists. Add --replace, or choose another folder with --to.")
    manifest = sweep.manifest.model_copy(update={"format": FORMAT}, deep=True)
    for info in manifest.trials.values():
        info.locations = {}
    records = [record for record in sweep.records() if record.status() != "pending"]
    fetch_files(records, PREDICTIONS)

    def old_records(folder: str, _: list[str]) -> list[str]:
        return [TRIALS, PREDICTIONS, EXAMPLES] if Path(folder) == target else []

    with atomic_folder(target, replace=True) as draft:
        if target.exists():
            shutil.copytree(target, draft, symlinks=True, ignore=old_records, dirs_exist_ok=True)
        # Indented, it would be half as large again, and it is often the copy's largest file.
        (draft / MANIFEST).write_text(manifest.model_dump_json() + "\n", encoding="utf-8")
        _write_lines(records, draft)
        _write_predictions(records, draft)
        if (sweep.path / SOURCE).exists():
            write_rerun(SweepSource.read(sweep.path / SOURCE), draft, target)
    return target


def _is_archive(folder: Path) -> bool:
    """A sweep's own folder has no weights either, until a trial finishes, but it has locks."""
    of_live = (*folder.glob(f"{TRIALS}/*/{LOCK}"), *folder.rglob("*.safetensors"))
    has_records = (folder / TRIALS).is_dir() or (folder / TRIAL_LINES).is_file()
    return (folder / MANIFEST).is_file() and has_records and not of_live


def _write_lines(records: Sequence[Record], folder: Path) -> None:
    def write(file: str, **parts: Callable[[Record], object]) -> None:
        rows = ({"key": r.info.key, **{name: of(r) for name, of in parts.items()}} for r in records)
        lines = b"".join(to_json(row) + b"\n" for row in rows)
        (folder / file).write_bytes(gzip.compress(lines, mtime=0))

    write(
        TRIAL_LINES,
        provenance=methodcaller("provenance"),
        result=methodcaller("result"),
        thresholds=threshold_curve,
    )
    write(HISTORIES, history=methodcaller("history"))


def _write_predictions(records: Sequence[Record], folder: Path) -> None:
    predictions, examples = [], {}
    for record in records:
        info, result = record.info, record.result()
        steps = {selection.step for selection in result.selections.values()} if result else set()
        for step, split in product(sorted(steps), (s for s in info.splits if s != "train")):
            own, described = read_tables(record, step, split)
            kept = [name for name in (*OF_MODEL, SEEN_GROUP) if name in own.column_names]
            predictions.append(_labelled(own.select(kept), "key", info.key))
            data = info.fingerprint
            columns = [*OF_EXAMPLES, EVALUATION_GROUPS] if info.evaluation_groups else OF_EXAMPLES
            columns = [*columns, *{CLUSTER}.intersection(described.column_names)]
            examples[data, split] = _labelled(described.select(columns), "data", data)
    for name, tables in ((PREDICTIONS, predictions), (EXAMPLES, [*examples.values()])):
        if tables:
            joined = pa.concat_tables(tables, promote_options="permissive")
            pq.write_table(joined, folder / name, ROW_GROUP, compression="zstd", store_schema=False)


def _labelled(table: pa.Table, name: str, value: str) -> pa.Table:
    return table.add_column(0, name, pa.repeat(value, len(table)))
