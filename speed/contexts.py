"""What inferred contexts gain and cost: the table of docs/solved-heads.md.

Each argument is a .npy file of features. Beside it lies a .csv file with a row for each, and the
columns `label`, `split` (train, val or test) and `attribute`. Without `split`, each attribute is
the test split in turn. The score is the worst group's accuracy, unless either column is missing.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from shortcutbench import RobustClassifier
from shortcutbench.linear.heads import example_weights, group_shares, penalty_path

SEEDS = range(3)
VALIDATION_SHARE = 0.2


def scores(features: NDArray[Any], table: pd.DataFrame, seed: int) -> Iterator[tuple[str, float]]:
    def fitted(rows: pd.DataFrame, attributes: Any = None, **settings: Any) -> RobustClassifier:
        model = RobustClassifier(standardize=False, random_state=seed, **settings)
        return model.fit(features[rows.index], rows.label, attributes)

    def score(model: RobustClassifier, split: str = "test") -> float:
        rows = table[table.split == split]
        right = rows.label == model.predict(features[rows.index])
        if "attribute" not in rows:
            return float(right.mean())
        return float(right.groupby([rows.label, rows.attribute]).mean().min())

    train = table[table.split == "train"]
    # As in a sweep whose validation split is cut from train. These fits never read that split.
    rest = train.sample(frac=1 - VALIDATION_SHARE, random_state=seed)
    yield "Balanced classes", score(fitted(rest, groups="classes"))
    yield "`context`", score(inferred := fitted(rest))
    yield "Fell back, %", bool(inferred.fallback_)
    if "attribute" in train:
        yield "True groups", score(true := fitted(train, train.attribute))
        if (table.split == "val").any() and seed == SEEDS[0]:
            groups = torch.tensor(true.groups_)
            weights = example_weights(groups, group_shares(groups, 1))
            path = penalty_path(torch.tensor(features[train.index]), weights)
            models = [fitted(train, train.attribute, penalty=penalty) for penalty in path]
            yield "Penalty by `val`", score(max(models, key=lambda model: score(model, "val")))


def tasks(table: pd.DataFrame) -> Iterator[pd.DataFrame]:
    if "split" in table:
        yield table
        return
    for domain in table.attribute.unique():
        yield table[["label"]].assign(split=np.where(table.attribute == domain, "test", "train"))


def main() -> None:
    torch.set_num_threads(1)
    for file in map(Path, sys.argv[1:]):
        features, table = np.load(file), pd.read_csv(file.with_suffix(".csv"))
        runs = [dict(scores(features, task, seed)) for task in tasks(table) for seed in SEEDS]
        summary = 100 * pd.DataFrame(runs).astype(float).agg(["mean", "min", "max"])
        print(file.stem, summary.round(1).to_string(), sep="\n", flush=True)


if __name__ == "__main__":
    main()
