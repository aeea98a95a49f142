"""The checks of datasets and selection rules. Each one's docstring is what it claims."""

import math
from collections import Counter
from dataclasses import replace
from numbers import Real

import numpy as np

from shortcutbench import registry
from shortcutbench.contract.subject import Subject, require
from shortcutbench.contract.toys import Toy
from shortcutbench.data.dataset import Data
from shortcutbench.data.images import decode
from shortcutbench.data.texts import Texts
from shortcutbench.evaluate.metrics import Metrics
from shortcutbench.evaluate.selection import SelectionRule
from shortcutbench.train.run import score_split

SAMPLED_IMAGES = 64
MODELS = 8


def loads(subject: Subject) -> None:
    """it loads"""
    data = subject.data
    require(isinstance(data, Data), f"`load` returned {type(data).__name__}. Return a `Data`.")
    for name, split in data.splits.items():
        require(
            all(np.asarray(codes).dtype.kind in "iu" for codes in (split.labels, split.groups)),
            f"the {name} split's labels or groups are no integers. Give arrays of codes.",
        )


def loads_the_same(subject: Subject) -> None:
    """it loads the same examples every time"""
    require(
        subject.instance.load().card.fingerprint == subject.data.card.fingerprint,
        "two loads differ. Seed any random split, and sort what you list.",
    )


def has_distinct_ids(subject: Subject) -> None:
    """its ids are texts that tell a split's examples apart"""
    for name, split in subject.data.splits.items():
        ((commonest, count),) = Counter(split.ids).most_common(1)
        require(count == 1, f"{count} {name} examples have the id {commonest!r}. Make them unique.")
        require(all(isinstance(id_, str) for id_ in split.ids), f"give the {name} ids as str.")


def has_readable_inputs(subject: Subject) -> None:
    """its texts, or a sample of its images, can be read"""
    for name, split in subject.data.splits.items():
        if isinstance(inputs := split.inputs, Texts):
            texts = [*inputs.first, *(inputs.second or ())]
            require(all(isinstance(t, str) for t in texts), f"give every {name} text as str.")
        else:
            rows = range(0, len(split), -(-len(split) // SAMPLED_IMAGES))
            channels = decode(inputs, rows, size=8).shape[1]
            require(channels == 3, f"the {name} images have {channels} channels. Give RGB.")


def can_be_scored(subject: Subject) -> None:
    """its selection rule and its columns are defined for it"""
    dataset, data = subject.instance, subject.data
    metrics = {split: _random_metrics(data, split) for split in data.splits if split != "train"}
    rule = registry.load("selection_rules", dataset.select)()
    assert isinstance(rule, SelectionRule)
    require(
        rule.score(metrics["val"]) is not None,
        f"{dataset.select} is undefined on the val split. Change `select`.",
    )
    for column in dataset.columns:
        split, _, metric = column.partition(".")
        require(metric in metrics.get(split, ()), f"there is no {column}. Write SPLIT.METRIC.")


def scores(subject: Subject) -> None:
    """it gives validation metrics one finite score"""
    metrics = _random_metrics(Toy().load(), "val")
    score = subject.instance.score(metrics)
    require(
        isinstance(score, Real) and math.isfinite(score),
        f"`score` returned {score!r}. Return a finite number, higher for a better model.",
    )
    require(
        subject.instance.score(metrics) == score,
        "the same metrics got another score. Let it depend on nothing else.",
    )


def prefers_higher_scores(subject: Subject) -> None:
    """a later step with a higher score wins"""
    require(
        subject.instance.prefers(0.9, 0.1),
        "`prefers` keeps the lower score, but draws are ranked by the highest. Negate `score`.",
    )


def declares_validation_groups(subject: Subject) -> None:
    """it reads validation groups exactly when the record says so"""
    rule, data = subject.instance, Toy().load()
    val = replace(data.splits["val"], groups=np.roll(data.splits["val"].groups, 1))
    regrouped = replace(data, splits={**data.splits, "val": val})
    reads_groups = any(
        rule.score(_random_metrics(data, "val", n))
        != rule.score(_random_metrics(regrouped, "val", n))
        for n in range(MODELS)
    )
    require(
        reads_groups == rule.needs_groups,
        f"other group labels give {'other' if reads_groups else 'the same'} scores. "
        f"Set `needs_groups = {reads_groups}`.",
    )


def _random_metrics(data: Data, split: str, seed: int = 0) -> Metrics:
    logits = np.random.default_rng(seed).normal(size=(len(data.splits[split]), len(data.classes)))
    return score_split(data, split, logits)
