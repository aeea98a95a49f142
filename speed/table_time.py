"""How long `bench table` takes over 2,000 trials, in CPU time with start-up, without intervals.

The trials are laid out as many rows, which makes the longest table, and as few rows with many
hyperparameter configurations. `Results.table` is then timed over 5,000 trials, with intervals.
"""

import math
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from large_sweeps import timed_bench, write_sweep
from measure import report

from shortcutbench import open_results

SHAPES = ((2000, 1, 1), (50, 8, 5))
"""Rows, configurations and seeds."""
WITH_INTERVALS = (50, 20, 5)
TARGET_SECONDS = 10


def main() -> None:
    for rows, configurations, seeds in SHAPES:
        with TemporaryDirectory() as folder:
            write_sweep(Path(folder), "waterbirds_vit_frozen", rows, configurations, seeds)
            table, seconds = timed_bench("table", folder)
        assert table.count("\n| ") == rows + 2
        what = f"`bench table` over {rows * configurations * seeds:,} trials in {rows:,} rows"
        report(what, seconds, "CPU time, with start-up", at_most=TARGET_SECONDS, unit=" s")
    with TemporaryDirectory() as folder:
        write_sweep(Path(folder), "waterbirds_vit_frozen", *WITH_INTERVALS, predictions=True)
        started = time.process_time()
        table = open_results(folder).table(intervals=True).markdown()
        seconds = time.process_time() - started
    assert "[n/a]" not in table
    what = f"`Results.table` with intervals, over {math.prod(WITH_INTERVALS):,} trials"
    report(
        what, seconds, f"CPU time, for {WITH_INTERVALS[0]} rows", at_most=TARGET_SECONDS, unit=" s"
    )


if __name__ == "__main__":
    main()
