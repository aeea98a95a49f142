"""What Ray, the records and MLflow add to each trial, and how that grows with the sweep.

It runs `bench sweep` on few and on many one-step trials, each time into a fresh folder and store.
All but the training steps counts as overhead: start-up, evaluation, records and tracking.
Two arguments replace the numbers of trials.
"""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from measure import duration, report

SIZES = (10, 100)
TARGET_SECONDS = 0.3
SWEEP = {
    "dataset": "colored_digits",
    "model": {"backbone": "timm:resnet18.a1_in1k", "image_size": 8, "tuning": "head"},
    "method": "erm",
    "train": {"steps": 1},
    "resources": {"cpus": 1, "gpus": 0},
}


def measure(trials: int, cache: str) -> tuple[float, float]:
    """The overhead in seconds, and the driver's peak memory in MiB."""
    with TemporaryDirectory() as folder:
        Path(folder, "tiny.yaml").write_text(json.dumps(SWEEP | {"seeds": list(range(trials))}))
        environment = os.environ | {"BENCH_CACHE": cache, "MLFLOW_TRACKING_URI": ""}
        command = [sys.executable, "-m", "shortcutbench", "sweep", "tiny.yaml"]
        log = Path(folder, "log")
        started, peak = time.perf_counter(), 0
        with log.open("w") as output:
            driver = psutil.Popen(
                command, cwd=folder, env=environment, stdout=output, stderr=subprocess.STDOUT
            )
            while driver.poll() is None:
                with suppress(psutil.NoSuchProcess):
                    peak = max(peak, driver.memory_info().rss)
                time.sleep(0.2)
        seconds = time.perf_counter() - started
        if driver.returncode or "warning" in log.read_text():
            sys.exit(log.read_text())
        results = Path(folder).glob("runs/tiny/trials/*/result.json")
        training = sum(json.loads(path.read_bytes())["train_seconds"] for path in results)
    return seconds - training, peak / 2**20


def main() -> None:
    few, many = map(int, sys.argv[1:] or SIZES)
    with TemporaryDirectory() as cache:
        measure(1, cache)  # Caches the features.
        (few_seconds, few_memory), (seconds, memory) = (measure(n, cache) for n in (few, many))
    detail = (
        f"{many:,} trials take {duration(seconds)} and {memory:,.0f} MiB; "
        f"{few:,} take {duration(few_seconds)} and {few_memory:,.0f} MiB"
    )
    each, what = (
        (seconds - few_seconds) / (many - few),
        "What Ray, records and MLflow add to a trial",
    )
    report(what, each, detail, at_most=TARGET_SECONDS, unit=" s")


if __name__ == "__main__":
    main()
