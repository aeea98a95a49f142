"""`bench score`, and a table's way to its first step, against pandas with scikit-learn.

Each side is a new process, whose CPU time and peak memory count with its imports.
"""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd
from measure import Timing, report

# Not from `workloads`: a child's peak memory starts at its parent's, so this must not hold torch.
MINIATURE = os.environ.get("MINIATURE") == "1"
ROUNDS, MINIATURE_ROWS = 1 if MINIATURE else 3, 2000
PEERS = str(Path(__file__).with_name("table_peers.py"))
FIRST_STEP = """
import gc, sys
gc.set_threshold(50_000)  # As `bench` does.
from workloads import planned, stepper
dataset = {"name": "table", "path": sys.argv[1], "features": ["x*"], "attribute": "site"}
train = {"steps": 1000, "batch_size": 128, "optimizer": "adam"}
model = {"backbone": "mlp", "tuning": "full"}
trial = planned(dataset=dataset, model=model, method="erm", train=train)
stepper(trial)()
print(trial.card.width)
"""


class Costs(NamedTuple):
    time: Timing
    mebibytes: float
    output: str


def write_predictions(path: Path, rows: int) -> None:
    random = np.random.default_rng(0)
    labels, sites = random.integers(2, size=rows), random.integers(8, size=rows)
    p = 1 / (1 + np.exp(random.normal(1 - 2 * labels, 1 + sites / 8)))
    frame = pd.DataFrame({"label": labels, "prediction": (p > 0.5) * 1})
    frame = frame.assign(p=p.astype(np.float32).clip(1e-6, 1 - 1e-6), site=_named("site", sites))
    frame.to_csv(path, index_label="id")


def write_features(path: Path, rows: int, categories: Sequence[int]) -> None:
    """Four columns of counts, four of amounts, of which one has gaps, and those of categories."""
    random = np.random.default_rng(0)
    columns = [
        random.lognormal(3, 1, rows).round(2) if n % 2 else random.poisson(10 * n + 5, rows)
        for n in range(8)
    ]
    columns[1][random.random(rows) < 0.05] = np.nan
    kinds = [_named("kind", random.integers(count, size=rows)) for count in categories]
    frame = pd.DataFrame({f"x{n}": column for n, column in enumerate([*columns, *kinds])})
    frame["label"] = random.integers(2, size=rows)
    frame.assign(site=random.choice(["north", "south"], rows)).to_csv(path, index=False)


def _named(word: str, codes: np.ndarray) -> pd.Categorical:
    return pd.Categorical.from_codes(codes, [f"{word}_{n}" for n in range(codes.max() + 1)])


def run(arguments: Sequence[str]) -> tuple[float, float, str]:
    """The CPU time, peak memory and output of Python, on one thread and with an empty cache."""
    with TemporaryDirectory() as cache:
        alone = {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": "", "BENCH_CACHE": cache}
        command, folder = [sys.executable, *arguments], Path(__file__).parent
        with subprocess.Popen(
            command, cwd=folder, env=os.environ | alone, stdout=subprocess.PIPE, text=True
        ) as process:
            assert process.stdout
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / unit, output


def in_turns(*contenders: Sequence[str]) -> list[Costs]:
    rounds = [[*map(run, contenders)] for _ in range(ROUNDS)]
    by_contender = (zip(*own, strict=True) for own in zip(*rounds, strict=True))
    return [Costs(Timing(times), median(peaks), said[0]) for times, peaks, said in by_contender]


def compare(what: str, peer: str, ours: Costs, theirs: Costs, memory: float | None) -> None:
    row = partial(report, in_miniature=MINIATURE)
    speed, detail = theirs.time / ours.time, f"{ours.time}; {theirs.time}"
    row(f"{what}: faster than pandas with {peer}", speed, detail, at_least=2)
    share = ours.mebibytes / theirs.mebibytes
    detail = f"{ours.mebibytes:,.0f} MiB; {theirs.mebibytes:,.0f} MiB"
    row("The same: peak memory, as a multiple", share, detail, at_most=memory)


def time_scoring(file: Path, rows: int) -> None:
    write_predictions(file, MINIATURE_ROWS if MINIATURE else rows)
    options = ["--attribute=site", "--probability=p", "--json"]
    command = ["-m", "shortcutbench", "score", str(file), *options]
    ours, theirs = in_turns(command, [PEERS, "score", str(file)])
    found, expected = json.loads(ours.output), json.loads(theirs.output)
    assert expected.keys() == {name for name, value in found.items() if value is not None}
    assert np.allclose([found[name] for name in expected], [*expected.values()], rtol=1e-9)
    compare(f"`bench score` on {rows:,} rows", "scikit-learn", ours, theirs, memory=None)


def time_first_step(file: Path, rows: int, categories: Sequence[int]) -> None:
    if MINIATURE:
        rows, categories = MINIATURE_ROWS, [min(count, 20) for count in categories]
    write_features(file, rows, categories)
    ours, theirs = in_turns(["-c", FIRST_STEP, str(file)], [PEERS, "first_step", str(file)])
    assert ours.output == theirs.output, "the vectors differ in width"
    what = f"{rows:,} rows with {sum(categories):,} categories, to the first step"
    compare(what, "`ColumnTransformer`", ours, theirs, memory=1)


def main() -> None:
    with TemporaryDirectory() as folder:
        file = Path(folder, "table.csv")
        time_scoring(file, 650_000)
        time_first_step(file, 94_000, [700, 700, 700, 72, 20, *[4] * 27])
        time_first_step(file, 1_000_000, [2, 5, 8, 16])


if __name__ == "__main__":
    main()
