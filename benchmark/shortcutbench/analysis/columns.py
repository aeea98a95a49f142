"""The columns that a table can have: metrics, and metadata about a row."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from shortcutbench.evaluate.selection import metric_of, split_of
from shortcutbench.plugins import registry
from shortcutbench.records.formats import MetricDeclaration

Recorded = Mapping[str, MetricDeclaration]
"""The metrics that records declare, which need not be registered here."""
USUAL_METRICS = ("worst_group_acc", "train_weighted_acc", "mean_group_acc", "acc")
METADATA = {
    "sampler": "Sampler",
    "tuned": "Searched",
    "group_labels": "Group labels",
    "trains_once": "Trains once",
    "parameters": "Params",
    "share": "Trainable",
    "steps": "Steps",
    "seconds": "Seconds",
    "seconds_without_inputs": "Seconds without inputs",
    "peak_memory": "Peak memory",
    "seeds": "Seeds",
}
USUAL_METADATA = ("group_labels", "trains_once", "parameters")
BUDGET_METADATA = ("tuned", "seeds")
"""Shown whichever columns are asked for. A table for a paper has them in its caption."""
LONG_NAMES = {"mcc": "Matthews correlation"}


def metadata_title(column: str) -> str | None:
    """None for a column that is neither metadata nor measures.NAME."""
    kind, _, name = column.partition(".")
    return name.replace("_", " ").capitalize() if kind == "measures" else METADATA.get(column)


def quantity(name: str, recorded: Recorded) -> str:
    """A metric or a rule in a sentence, where a title such as "Worst group" says too little."""
    metric = MetricColumn.parse(name, recorded)
    phrase = LONG_NAMES.get(name, metric.phrase if metric else name)
    lacks_noun = name.endswith("_acc") and "acc" not in phrase.lower()
    return f"{phrase.replace(' ', '-')} accuracy" if lacks_noun else phrase


def selected_step(rule: str, recorded: Recorded) -> str:
    if rule == "last":
        return "the last step"
    split = "validation" if split_of(rule) == "val" else split_of(rule)
    return f"the step with the best {split} {quantity(metric_of(rule), recorded)}"


def is_for_each_group(column: str, recorded: Recorded) -> bool:
    """Such as test.group_acc, which stands for a column per group."""
    of_one_group = MetricColumn.parse(f"{column}.group", recorded)
    return bool(of_one_group) and not MetricColumn.parse(column, recorded)


@dataclass(frozen=True)
class MetricColumn:
    name: str
    """A metric's, or METRIC.GROUP."""
    split: str | None
    """None stands for `test`, or for `val` where the data has no `test`."""
    declared: Any = field(compare=False)

    @classmethod
    def parse(cls, column: str, recorded: Recorded) -> Self | None:
        """From METRIC or SPLIT.METRIC."""
        split, _, rest = column.partition(".")
        known: Any = {**recorded, **registry.load_all("metrics")}
        for name, own_split in ((column, None), (rest, split)):
            kind, _, group = name.partition(".")
            if kind in known and known[kind].by_group == bool(group):
                return cls(name, own_split, known[kind])
        return None

    @classmethod
    def parse_all(cls, columns: Iterable[str], recorded: Recorded) -> dict[str, Self]:
        """Those that are metrics."""
        return {column: metric for column in columns if (metric := cls.parse(column, recorded))}

    @property
    def kind(self) -> str:
        return self.name.partition(".")[0]

    @property
    def title(self) -> str:
        if not self.split:
            return self._declared_title
        return f"{self.split.capitalize()} {self.phrase}"

    @property
    def phrase(self) -> str:
        """Its title inside a sentence. An acronym and a group's name keep their capitals."""
        title = "accuracy" if self.name == "acc" else self._declared_title
        keeps_case = self.declared.by_group or title[1:2].isupper()
        return title if keeps_case else title[0].lower() + title[1:]

    @property
    def _declared_title(self) -> str:
        return (self.declared.title or self.name).replace("{}", self.name.partition(".")[2])

    @property
    def scale(self) -> int:
        return 100 if self.declared.in_percent else 1

    @property
    def bounds(self) -> list[float]:
        return [self.scale * bound for bound in self.declared.bounds]

    def show(self, scaled: float, sign: str = "") -> str:
        return f"{scaled:{sign}z.{1 if self.declared.in_percent else 3}f}"
