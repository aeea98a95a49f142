"""Rules that choose a trial's step, and a row's configuration, from validation metrics alone."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, cast

from shortcutbench.errors import InputError, suggest
from shortcutbench.evaluate.metrics import Metric, registered_metric, registered_metrics
from shortcutbench.plugins import registry
from shortcutbench.plugins.base import Plugin

Validation = Mapping[str, float | None]
"""A model's validation metrics, by name."""
DIGITS = 12
"""Scores that agree in so many decimals tie. Sums of equal fractions can differ beyond them."""
FURTHER_VALIDATION = re.compile(
    r"(val|valid|validation)[_-][\w-]+|[\w-]+[_-](val|valid|validation)"
)
"""The names of the splits that a rule may read in the place of `val`."""


class SelectionRule(Plugin):
    needs_groups: ClassVar[bool] = False

    def score(self, validation: Validation) -> float | None:
        """Higher is better. By default, the metric that the rule is named after."""
        return validation[self.name]

    def prefers(self, later: float, earlier: float) -> bool:
        """Whether a later step replaces the best one so far."""
        return later > earlier


class LastStep(SelectionRule):
    """The last step. Searched configurations are compared by their validation accuracy there."""

    name = "last"

    def score(self, validation: Validation) -> float | None:
        return validation["acc"]

    def prefers(self, later: float, earlier: float) -> bool:
        return True


@dataclass(frozen=True)
class MetricRule:
    """Any metric is also a rule: the step with its best validation value wins."""

    metric: Metric
    name: str
    """METRIC, or SPLIT.METRIC for a further validation split."""
    version: int | str
    needs_groups: bool

    def score(self, validation: Validation) -> float | None:
        value = validation[self.metric.name]
        return value if value is None or self.metric.higher_is_better else -value

    def prefers(self, later: float, earlier: float) -> bool:
        return later > earlier


Rule = SelectionRule | MetricRule


class Standing(NamedTuple):
    """How validation ranks a model. The second score only parts ties of the first."""

    score: float
    second: float

    @classmethod
    def of(cls, rule: Rule, metrics: Validation) -> "Standing":
        """From metrics named SPLIT.METRIC."""
        validation = validation_of(metrics, split_of(rule.name))
        score = rule.score(validation)
        assert score is not None, "planning refuses a rule that is undefined for the data"
        return cls(score, second_score(rule.name, rule.needs_groups, validation))

    def ties(self, other: "Standing") -> bool:
        return round(self.score, DIGITS) == round(other.score, DIGITS)

    def replaces(self, earlier: "Standing", rule: Rule) -> bool:
        """Whether this step takes the place of the best one so far."""
        if not self.ties(earlier):
            return rule.prefers(self.score, earlier.score)
        is_better = round(self.second, DIGITS) > round(earlier.second, DIGITS)
        return is_better or rule.prefers(earlier.score, earlier.score)


def second_metric(rule: str, needs_groups: bool) -> str:
    """The one that parts a rule's ties. It reads no more labels than the rule does."""
    if needs_groups and metric_of(rule) != "mean_group_acc":
        return "mean_group_acc"
    return "loss" if metric_of(rule) == "acc" else "acc"


def second_score(rule: str, needs_groups: bool, validation: Validation) -> float:
    name = second_metric(rule, needs_groups)
    if (value := validation.get(name)) is None:
        return -math.inf
    return value if cast(type[Metric], registry.load("metrics", name)).higher_is_better else -value


def split_of(rule: str) -> str:
    """The validation split that a rule or a metric's name stands for."""
    split, dot, _ = rule.partition(".")
    return split if dot and FURTHER_VALIDATION.fullmatch(split) else "val"


def metric_of(rule: str) -> str:
    """The metric of that split by which a built-in rule compares models."""
    return "acc" if rule == LastStep.name else rule.removeprefix(f"{split_of(rule)}.")


def column_of(rule: str) -> str:
    return f"{split_of(rule)}.{metric_of(rule)}"


def validation_of(metrics: Validation, split: str = "val") -> dict[str, float | None]:
    """From those named SPLIT.METRIC."""
    prefix = f"{split}."
    return {k.removeprefix(prefix): v for k, v in metrics.items() if k.startswith(prefix)}


def rule_names() -> list[str]:
    metrics = (name for name, metric in registered_metrics().items() if not metric.by_group)
    return sorted({*registry.names("selection_rules"), *metrics})


def is_rule(name: str) -> bool:
    """Whether it is one of `rule_names`, which would load every metric."""
    metric = registered_metric(name)
    return bool(metric and not metric.by_group) or name in registry.names("selection_rules")


def find_rule(name: str) -> Rule:
    if name in registry.names("selection_rules"):
        return cast(SelectionRule, registry.load("selection_rules", name)())
    metric = registered_metric(metric_of(name))
    if not metric or metric.by_group or name.startswith("val."):
        remedy = suggest(name, rule_names())
        if "." in name:
            remedy = "Write METRIC, or SPLIT.METRIC for a split with a name like ood_val."
        raise InputError(f"unknown selection rule {name!r}. {remedy}")
    return MetricRule(metric, name, metric.version, metric.needs_groups)


def rule_class(name: str) -> type[Plugin]:
    """The plugin that defines it, which for most rules is their metric."""
    rule = find_rule(name)
    return type(rule.metric if isinstance(rule, MetricRule) else rule)
