"""A sweep of many small trials, and its table, in a bucket that is 30 ms away.

It starts SeaweedFS's `weed` on loopback. An argument replaces the number of trials.
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from runpy import run_path

from measure import duration, report
from workloads import scratch

SUPPORT = Path(__file__).parent.parent / "tests" / "support"
DELAY_SECONDS = 0.03
SEEDS = 10
SWEEP = """
dataset: colored_digits
model: {{backbone: identity, image_size: 8, tuning: head}}
method: {{grid: [erm, group_dro]}}
train: {{steps: 100, lr: {{grid: {rates}}}}}
seeds: {seeds}
"""
WITHOUT_MLFLOW = """
import sys
from pathlib import Path
from shortcutbench.config.sweep_file import read_sweep
from shortcutbench.sweep.display import Display
from shortcutbench.sweep.session import Session
Session(read_sweep(Path("many.yaml")), Path(sys.argv[1]), True, None, 300).run(Display())
"""
"""MLflow takes longer than such trials, and would hide the difference."""


def main(trials: int = 1000) -> None:
    sys.path.append(str(SUPPORT))
    store = run_path(str(SUPPORT / "object_store.py"))
    rates = [round(0.001 * (n + 1), 3) for n in range(trials // SEEDS // 2)]
    with scratch() as folder, store["s3_server"](folder / "s3") as port:
        (folder / "many.yaml").write_text(SWEEP.format(rates=rates, seeds=[*range(SEEDS)]))
        proxy = store["Proxy"](port)
        proxy.delay = DELAY_SECONDS

        def seconds(machine: str, cache: str, *arguments: str) -> float:
            own = {"BENCH_LOCAL_CACHE": str(folder / machine), "BENCH_CACHE": cache}
            variables = os.environ | store["client_variables"](proxy.port) | own
            command, started = [sys.executable, *arguments], time.perf_counter()
            subprocess.run(command, cwd=folder, env=variables, check=True, capture_output=True)
            return time.perf_counter() - started

        bucket, table = f"s3://{store['BUCKET']}", ("-m", "shortcutbench", "table")
        on_disk = seconds("first", "cache", "-c", WITHOUT_MLFLOW, "out")
        in_bucket = seconds("first", f"{bucket}/cache", "-c", WITHOUT_MLFLOW, f"{bucket}/out")
        local_table = seconds("first", "cache", *table, "out")
        cold, warm = (seconds("second", "cache", *table, f"{bucket}/out") for _ in range(2))
    what = f"{trials:,} small trials in a bucket 30 ms away"
    detail = f"{duration(in_bucket)}; {duration(on_disk)}"
    report(f"{what}, against a local disk", in_bucket / on_disk, detail, at_most=1.5)
    detail = f"{duration(warm)} the second time; {duration(local_table)} from a local disk"
    report("Their table, on a machine with an empty disk", cold, detail, at_most=10, unit=" s")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
