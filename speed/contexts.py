"""What inferred contexts gain and cost: the table of docs/solved-heads.md.

    python speed/contexts.py [WORD]...

Words keep the cases whose names have all of them. The datasets must be in BENCH_DATA, as must
the images that pasted_objects.py names.
"""

import logging
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from pasted_objects import SIDE, TASKS, pasted_objects
from workloads import planned

from shortcutbench import RobustClassifier
from shortcutbench.train.stages import start_loop

Block = dict[str, Any]

SEEDS = range(5)
VALIDATION_SHARE = 0.2
RESNET = {"backbone": "timm:resnet18.a1_in1k", "image_size": 160}
DINO = {"backbone": "hf:facebook/dinov2-small", "image_size": 98}
MINILM = {"backbone": "hf:sentence-transformers/all-MiniLM-L6-v2", "max_length": 64}
COLUMNS = {"backbone": "identity"}
PIXELS = COLUMNS | {"image_size": 14}
DOMAINS = ("art_painting", "cartoon", "photo", "sketch")


@dataclass(frozen=True)
class Case:
    name: str
    datasets: Iterable[Block]
    """The scores are averaged over these."""
    model: Block
    has_groups: bool = True
    """If so, the score is the worst group's accuracy."""


def mnist(variant: str, rows: int) -> list[Block]:
    return [{"name": "colored_mnist", "variant": variant, "subsample": {"train": rows}}]


CUE = {"name": "hatexplain", "planted_shortcut": 0.9, "subsample": {"train": 8000}}
CASES = [
    Case("Waterbirds, ResNet-18", [{"name": "waterbirds"}], RESNET),
    Case("Waterbirds, DINOv2-small", [{"name": "waterbirds"}], DINO),
    Case("The planted cue, MiniLM", [CUE], MINILM),
    Case("Colored MNIST `irm`", mnist("irm", 10_000), COLUMNS),
    Case("Colored MNIST `cnc`", mnist("cnc", 20_000), PIXELS),
    Case("HateXplain, MiniLM", [{"name": "hatexplain"}], MINILM),
    Case("Adult, by sex", [{"name": "adult"}], COLUMNS),
    Case("BAR, ResNet-18", [{"name": "bar"}], RESNET, has_groups=False),
    Case("PACS, ResNet-18", [{"name": "pacs", "held_out": d} for d in DOMAINS], RESNET, False),
    *(
        Case(f"Pasted objects, {task}", map(pasted_objects, [task]), RESNET | {"image_size": SIDE})
        for task in TASKS
    ),
]


def scores(case: Case, dataset: Block) -> Iterator[dict[str, float]]:
    """For each seed."""
    trial = planned(dataset=dataset, model=case.model | {"tuning": "head"}, method="erm")
    loop = start_loop(trial, "cpu")
    train, test = (loop.data.splits[name] for name in ("train", "test"))
    features = {name: loop.features(name).numpy() for name in ("train", "test")}
    attributes = np.array(loop.data.card.group_attributes)[train.groups]

    def score(model: RobustClassifier) -> float:
        right = pd.Series(test.labels == model.predict(features["test"]))
        return float(right.groupby(test.groups).mean().min() if case.has_groups else right.mean())

    def fitted(seed: int, rows: Any, attributes: Any = None, **settings: Any) -> RobustClassifier:
        model = RobustClassifier(standardize=False, random_state=seed, **settings)
        return model.fit(features["train"][rows], train.labels[rows], attributes)

    for seed in SEEDS:
        # As in a sweep whose validation split is cut from train. These fits never read that split.
        rest = np.random.default_rng(seed).random(len(train)) >= VALIDATION_SHARE
        found = {"Balanced classes": score(fitted(seed, rest, groups="classes"))}
        found["`context`"] = score(inferred := fitted(seed, rest))
        found["Fell back"] = bool(inferred.fallback_)
        if case.has_groups:
            found["True groups"] = score(fitted(seed, slice(None), attributes))
        yield found


def main(words: list[str]) -> None:
    logging.getLogger("shortcutbench").setLevel(logging.ERROR)
    torch.set_num_threads(1)
    for case in (case for case in CASES if all(word in case.name for word in words)):
        runs = [found for dataset in case.datasets for found in scores(case, dataset)]
        summary = 100 * pd.DataFrame(runs).astype(float).agg(["mean", "min", "max"])
        print(case.name, summary.round(1).to_string(), sep="\n", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
