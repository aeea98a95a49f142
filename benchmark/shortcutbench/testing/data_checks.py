"""The checks of datasets and selection rules. Each one's docstring is what it claims."""

import math
from collections import Counter
from dataclasses import replace
from numbers import Real

import numpy as np

from shortcutbench.data.images import Framing, ImageArrays, ImageFiles
from shortcutbench.data.splits import Data
from shortcutbench.data.texts import Texts
from shortcutbench.evaluate.metrics import Metrics
from shortcutbench.evaluate.selection import find_rule, split_of
from shortcutbench.evaluate.splits import score_split
from shortcutbench.testing.fixtures import FixtureDataset
from shortcutbench.testing.plugin_under_test import PluginUnderTest, require

SAMPLED_IMAGES = 64
MODELS = 8


def loads(tested: PluginUnderTest) -> None:
    """it loads"""
    data = tested.data
    require(isinstance(data, Data), f"`load` returned {type(data).__name__}. Return a `Data`.")
    for name, split in data.splits.items():
        require(
            all(np.asarray(codes).dtype.kind in "iu" for codes in (split.labels, split.groups)),
            f"the {name} split's labels or groups are no integers. Give arrays of codes.",
        )


def loads_the_same(tested: PluginUnderTest) -> None:
    """it loads the same examples every time"""
    require(
        tested.instance.load().card.fingerprint == tested.data.card.fingerprint,
        "two loads differ. Seed any random split, and sort what you list.",
    )


def has_distinct_ids(tested: PluginUnderTest) -> None:
    """its ids are texts that tell a split's examples apart"""
    for name, split in tested.data.splits.items():
        ((commonest, count),) = Counter(split.ids).most_common(1)
        require(count == 1, f"{count} {name} examples have the id {commonest!r}. Make them unique.")
        require(all(isinstance(id_, str) for id_ in split.ids), f"give the {name} ids as str.")


def has_readable_inputs(tested: PluginUnderTest) -> None:
    """its texts, or a sample of its images, can be read"""
    for name, split in tested.data.splits.items():
        if isinstance(inputs := split.inputs, Texts):
            texts = [*inputs.first, *(inputs.second or ())]
            require(all(isinstance(t, str) for t in texts), f"give every {name} text as str.")
        elif isinstance(inputs, ImageFiles | ImageArrays):
            rows = range(0, len(split), -(-len(split) // SAMPLED_IMAGES))
            channels = Framing().frame(8).squares(map(inputs.open, rows)).shape[1]
            require(channels == 3, f"the {name} images have {channels} channels. Give RGB.")


def can_be_scored(tested: PluginUnderTest) -> None:
    """its selection rule and its columns are defined for it"""
    dataset, data = tested.instance, tested.data
    metrics = {split: _random_metrics(data, split) for split in data.splits if split != "train"}
    rule = find_rule(dataset.select)
    require(
        rule.score(metrics[split_of(rule.name)]) is not None,
        f"{dataset.select} is undefined on the val split. Change `select`.",
    )
    for column in dataset.columns:
        split, _, metric = column.partition(".")
        require(metric in metrics.get(split, ()), f"there is no {column}. Write SPLIT.METRIC.")


def scores(tested: PluginUnderTest) -> None:
    """it gives validation metrics one finite score"""
    metrics = _random_metrics(FixtureDataset().load(), "val")
    score = tested.instance.score(metrics)
    require(
        isinstance(score, Real) and math.isfinite(score),
        f"`score` returned {score!r}. Return a finite number, higher for a better model.",
    )
    require(
        tested.instance.score(metrics) == score,
        "the same metrics got another score. Let it depend on nothing else.",
    )


def prefers_higher_scores(tested: PluginUnderTest) -> None:
    """a later step with a higher score wins"""
    require(
        tested.instance.prefers(0.9, 0.1),
        "`prefers` keeps the lower score, but a search takes the highest. Negate `score`.",
    )


def declares_validation_groups(tested: PluginUnderTest) -> None:
    """it reads validation groups exactly when the record says so"""
    rule, data = tested.instance, FixtureDataset().load()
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
