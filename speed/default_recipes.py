"""Each tuning's default recipe against a search around it. It takes about half an hour of one core.

    python speed/default_recipes.py [--choosing] [WORD]...

The rows compare test scores on datasets that had no part in choosing the recipes. `--choosing`
prints validation scores on those that did. Words keep the cases whose names have all of them.

Besides the built-in datasets it reads these tables from $BENCH_DATA/tables, and skips a case whose
table is missing. Each NAME.csv has `label`, and `attribute` and `split` where the data has them.

- hatexplain_minilm: 8,000 posts as `text`, toxic or not, with MiniLM's embeddings in NAME.npy
- sst2_cue_minilm: the same for SST-2 with a planted cue word
- bar_resnet18, pacs_resnet18: images as `file`, with ResNet-18's features in NAME.npy
- waterbirds_dinov2: the same with DINOv2-small's
- intel, cifar10: 8,000 images of Intel's scenes and of CIFAR-10, as `file`
- pacs_dog_horse: 600 of PACS's images as `file`
- qnli: the pairs of QNLI's development set, as `question` and `sentence`
"""

import argparse
import logging
import math
import os
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import mean
from typing import Any

import torch
from measure import report, report_unmeasured
from workloads import DEVICE, planned

from shortcutbench.testing.harness import train

Block = dict[str, Any]

TABLES = Path(os.environ.get("BENCH_DATA", "."), "tables")
MAX_GAP = 2

LINEAR = {"backbone": "identity"}
RESNET = {"backbone": "timm:resnet18.a1_in1k", "image_size": 160}
DINO = {"backbone": "hf:facebook/dinov2-small", "image_size": 28}
VIT = {"backbone": "timm:vit_tiny_patch16_224.augreg_in21k_ft_in1k", "image_size": 32}
CLIP = {"backbone": "open_clip:ViT-B-32/openai", "image_size": 96}
BERT = {"backbone": "hf:google/bert_uncased_L-2_H-128_A-2", "max_length": 24}
OF_TEXTS = ("full", "lora", "adalora", "adapter", "bitfit", "prompt", "prefix")
LENET = {"backbone": "lenet", "image_size": 16}
SIZES = {"train": 2000, "val": 600, "test": 2000}
MNIST = {"name": "colored_mnist", "agreement": 0.9, "subsample": SIZES}
PACS = {"name": "pacs", "subsample": SIZES}
SHORTER = {"prompt": 8, "prefix": 8, "visual_prompt": 4, "text_prompt": 4}
"""Lengths that a CPU can afford."""


@dataclass(frozen=True)
class Case:
    tuning: str
    data: str
    dataset: Block
    model: Block
    method: str = "erm"
    metric: str = "acc"
    is_cheap: bool = False
    """If so, it has three seeds and a wider search."""

    @property
    def name(self) -> str:
        return f"`{self.tuning}` on {self.data}, `{self.method}`, `{self.metric}`"

    def sweep(self, recipe: Block, seed: int) -> Block:
        length = {"length": SHORTER[self.tuning]} if self.tuning in SHORTER else {}
        return {
            "dataset": self.dataset,
            "model": self.model | {"tuning": {"name": self.tuning, **length}},
            "method": self.method,
            "train": recipe if self.is_cheap else recipe | {"eval_every": 100},
            "select": self.metric,
            "seeds": [seed],
        }


def table(name: str, **keys: Any) -> Block:
    return {"name": "table", "path": str(TABLES / f"{name}.csv"), **keys}


def embedded(name: str, attribute: str | None = "attribute") -> Block:
    return table(name, embedding=str(TABLES / f"{name}.npy"), attribute=attribute)


def robust(tuning: str, data: str, dataset: Block, model: Block, method: str = "balanced") -> Case:
    return Case(tuning, data, dataset, model, method, "worst_group_acc", is_cheap=True)


def choosing_cases() -> list[Case]:
    digits, adult = {"name": "colored_digits"}, {"name": "adult"}
    sst2 = {"name": "sst2", "subsample": {"train": 2000}}
    qqp = {"name": "qqp", "subsample": {"train": 2000, "val": 1000, "test": 10}}
    animals = table("pacs_dog_horse", image="file")
    on_features = [
        Case("head", "PACS", embedded("pacs_resnet18"), LINEAR, is_cheap=True),
        robust("head", "HateXplain", embedded("hatexplain_minilm"), LINEAR),
        robust("head", "the digits", digits, DINO),
    ]
    return [
        *on_features,
        Case("head", "BAR", embedded("bar_resnet18", attribute=None), LINEAR, is_cheap=True),
        Case("head", "SST-2", sst2, BERT, is_cheap=True),
        robust("head", "the planted cue", embedded("sst2_cue_minilm"), LINEAR, "group_dro"),
        robust("head", "Adult", adult, LINEAR),
        *(replace(case, tuning="feature_adapter") for case in on_features),
        robust("full", "Adult, MLP", adult, {"backbone": "mlp"}),
        robust("full", "the digits, MLP", digits, {"backbone": "mlp", "image_size": 8}),
        Case("full", "the scenes, LeNet", table("intel", image="file"), LENET, is_cheap=True),
        *(Case(tuning, "SST-2", sst2, BERT) for tuning in OF_TEXTS),
        *(Case(tuning, "QQP", qqp, BERT) for tuning in OF_TEXTS),
        Case("prefix", "HateXplain", {"name": "hatexplain", "subsample": SIZES}, BERT),
        Case("visual_prompt", "the digits", digits, VIT, "balanced", "worst_group_acc"),
        Case("visual_prompt", "Colored MNIST", MNIST, VIT),
        Case("visual_prompt", "PACS", PACS, VIT),
        *(
            Case(tuning, "PACS, CLIP", animals, CLIP)
            for tuning in ("feature_adapter", "projection", "text_prompt")
        ),
    ]


def held_out_cases() -> list[Case]:
    """For each tuning, on other data than its own in `choosing_cases`."""
    birds = {"name": "waterbirds"}
    posts = table("hatexplain_minilm", text="text", subsample={"train": 2000})
    actions = table("bar_resnet18", image="file", subsample={"train": 500})
    pairs = table("qnli", text=["question", "sentence"])
    objects = table("cifar10", image="file", subsample={"train": 2000})
    on_posts = (tuning for tuning in OF_TEXTS if tuning != "prefix")
    return [
        robust("head", "Waterbirds, ResNet-18", birds, RESNET),
        robust("head", "Waterbirds, DINOv2's vectors", embedded("waterbirds_dinov2"), LINEAR),
        robust("feature_adapter", "Waterbirds, ResNet-18", birds, RESNET),
        Case("full", "Colored MNIST, LeNet", MNIST, LENET, is_cheap=True),
        Case("full", "CIFAR-10, LeNet", objects, LENET, is_cheap=True),
        *(Case(tuning, "HateXplain, BERT-Tiny", posts, BERT) for tuning in on_posts),
        Case("prefix", "QNLI, BERT-Tiny", pairs, BERT | {"max_length": 64}),
        Case("visual_prompt", "BAR, ViT-Tiny", {"name": "bar"}, VIT),
        Case("full", "Colored MNIST, ViT-Tiny", MNIST, VIT),
        *(Case(tuning, "BAR, CLIP", actions, CLIP) for tuning in ("projection", "text_prompt")),
    ]


def candidates(case: Case) -> dict[str, Block]:
    """The default, and then its rivals."""
    default = planned(**case.sweep({}, 0)).recipe
    keys = default.model_dump(include={"optimizer", "lr", "schedule", "warmup", "steps"})
    # Steps of half a decade, along 1e-3, 3e-3, 1e-2.
    rung, spread = round(2 * math.log10(default.lr)), (-2, -1, 1, 2) if case.is_cheap else (-1, 1)
    rates = [float(f"{10 ** ((rung + offset) / 2):.0e}") for offset in spread]
    recipes: dict[str, Block] = {"the default": {}}
    recipes |= {f"rate {rate:g}": keys | {"lr": rate} for rate in rates}
    if case.is_cheap:
        recipes["three times the steps"] = keys | {"steps": 3 * keys["steps"]}
        for rate in (1e-3, 1e-2, 1e-1):
            recipes[f"SGD at {rate:g}"] = {"lr": rate, "steps": 600, "batch_size": 128}
    return recipes


def scores(case: Case, recipe: Block, splits: list[str]) -> dict[str, float]:
    """By split, the seeds' mean in %, at the steps that validation chose."""
    trials = (planned(**case.sweep(recipe, seed)) for seed in range(3 if case.is_cheap else 1))
    outcomes = (train(trial, DEVICE).outcome for trial in trials)
    kept: list[Block] = [outcome.choices[case.metric].snapshot.metrics for outcome in outcomes]
    return {split: 100 * mean(own[f"{split}.{case.metric}"] for own in kept) for split in splits}


def compare(case: Case, is_choosing: bool) -> None:
    splits = ["val"] if is_choosing else ["val", "test"]
    found = {name: scores(case, recipe, splits) for name, recipe in candidates(case).items()}
    if is_choosing:
        print(f"{case.name}:", ", ".join(f"{name} {s['val']:.1f}" for name, s in found.items()))
        return
    best = max(found, key=lambda name: found[name]["val"])
    ours, theirs = found["the default"]["test"], found[best]["test"]
    detail = f"{ours:.1f}; {theirs:.1f} with {best}, the best of {len(found)} on validation"
    report(case.name, theirs - ours, detail, at_most=MAX_GAP, unit=" points behind")


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--choosing", action="store_true")
    parser.add_argument("words", nargs="*")
    options = parser.parse_args()
    logging.getLogger("shortcutbench").setLevel(logging.ERROR)
    torch.set_num_threads(1)
    for case in choosing_cases() if options.choosing else held_out_cases():
        if not all(word in case.name for word in options.words):
            continue
        if (path := case.dataset.get("path")) and not Path(path).exists():
            report_unmeasured(case.name, f"There is no {path}")
        else:
            compare(case, options.choosing)


if __name__ == "__main__":
    main()
