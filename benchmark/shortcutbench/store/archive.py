"""Compact copies of a sweep's records, small enough to keep in version control."""

import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from shortcutbench.errors import InputError
from shortcutbench.files import atomic_file, atomic_folder
from shortcutbench.store.folder import MANIFEST, TRIALS, SweepFolder
from shortcutbench.store.predictions import examples_file
from shortcutbench.store.record import CONFIG, HISTORY, PREDICTIONS, PROVENANCE, RESULT, Record


def archive(sweep: SweepFolder, results: Path, replace: bool) -> Path:
    """Copy the sweep to results/NAME, without weights, logits, tracebacks or paths.

    Replacing a copy keeps the files that were put beside its records, such as tables.
    """
    target = results.resolve() / sweep.manifest.name
    if sweep.path.resolve().is_relative_to(target):
        raise InputError(f"the copy would overwrite {sweep.path}. Choose another folder with --to.")
    if target.exists() and not _is_archive(target):
        raise InputError(f"{target} is not a compact copy. Choose another folder with --to.")
    if target.exists() and not replace:
        raise InputError(f"{target} exists. Add --replace, or choose another folder with --to.")
    manifest = sweep.manifest.model_copy(deep=True)
    for info in manifest.trials.values():
        info.locations = {}
    with atomic_folder(target) as draft:
        copy = SweepFolder(draft, manifest)
        copy.save_manifest()
        for record in sweep.records():
            if record.status() != "pending":
                _copy_record(record, copy.record(record.info.key), target.parent)
        if target.exists():
            records = shutil.ignore_patterns(MANIFEST, TRIALS)
            shutil.copytree(target, draft, symlinks=True, ignore=records, dirs_exist_ok=True)
        shutil.rmtree(target, ignore_errors=True)
    return target


def _is_archive(folder: Path) -> bool:
    return (folder / MANIFEST).is_file() and not any(folder.rglob("*.safetensors"))


def _copy_record(record: Record, copy: Record, results: Path) -> None:
    copy.info.write(copy.folder / CONFIG)
    for name in (PROVENANCE, HISTORY, RESULT):
        if (record.folder / name).exists():
            shutil.copyfile(record.folder / name, copy.folder / name)
    if record.status() != "finished":
        return
    table = pq.read_table(record.folder / PREDICTIONS)
    if "id" not in table.column_names:
        raise InputError(f"{record.folder} is a compact copy already. Give the sweep's own folder.")
    _write(table.select(["step", "split", "scored", "prediction"]), copy.folder / PREDICTIONS)
    shared = examples_file(results, record)
    if not shared.exists():
        one_step = table.filter(pc.field("step") == table["step"][0])
        _write(one_step.select(["split", "id", "label", "group"]), shared)


def _write(table: pa.Table, path: Path) -> None:
    with atomic_file(path) as draft:
        pq.write_table(table, draft, compression="zstd", store_schema=False)
