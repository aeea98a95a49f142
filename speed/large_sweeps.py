"""Large sweeps without training: the project's real records, repeated under other settings."""

import json
import subprocess
import sys
from itertools import product
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from measure import cpu_time_of_children

from shortcutbench.records.config import TrialConfig
from shortcutbench.records.folder import SweepFolder
from shortcutbench.records.formats import Manifest
from shortcutbench.records.predictions import read_tables
from shortcutbench.records.record import CONFIG, HISTORY, PREDICTIONS, Record

RESULTS = Path(__file__).parent.parent / "results"


def write_sweep(
    path: Path,
    source_name: str,
    rows: int,
    configurations: int,
    seeds: int,
    predictions: bool = False,
) -> None:
    """The source's rows come again and again, each time under another weight decay."""
    source = SweepFolder.open(RESULTS / source_name)
    originals = [[*map(source.record, row[0])] for row in source.manifest.rows]
    keys = [
        [[f"r{row}c{n}s{seed}" for seed in range(seeds)] for n in range(configurations)]
        for row in range(rows)
    ]
    folder = SweepFolder(path, Manifest(name="large", rows=keys, trials={}))
    for row, n, seed in product(range(rows), range(configurations), range(seeds)):
        turn, index = divmod(row, len(originals))
        original, key = originals[index][seed % len(originals[index])], keys[row][n][seed]
        info = folder.manifest.trials[key] = original.info.model_copy(deep=True)
        recipe = info.config.train_block | {"lr": 0.001 * (1 + n), "weight_decay": 1e-6 * turn}
        info.key, info.config = key, TrialConfig(info.config.root | {"seed": seed, "train": recipe})
        record, result = folder.record(key), original.result()
        assert result
        info.write(record.folder / CONFIG)
        lines = "".join(json.dumps(line) + "\n" for line in original.history())
        (record.folder / HISTORY).write_text(lines, encoding="utf-8")
        if predictions:
            copy = path / f"{original.info.key}.parquet"
            if not copy.exists():
                pq.write_table(whole_predictions(original), copy)
            (record.folder / PREDICTIONS).hardlink_to(copy)
        record.end(result)
    folder.save_manifest()


def whole_predictions(record: Record) -> pa.Table:
    """A compact record's, as a full record has them but for the logits."""
    result, parts = record.result(), []
    assert result
    for step, split in product({own.step for own in result.selections.values()}, ("val", "test")):
        own, examples = read_tables(record, step, split)
        columns = {name: t[name] for t in (examples, own) for name in t.column_names}
        parts.append(pa.table(columns | {"step": [step] * len(own), "split": [split] * len(own)}))
    return pa.concat_tables(parts)


def timed_bench(*arguments: str) -> tuple[str, float]:
    """What the command prints, and its CPU time with start-up."""
    started = cpu_time_of_children()
    output = subprocess.check_output([sys.executable, "-m", "shortcutbench", *arguments], text=True)
    return output, cpu_time_of_children() - started
