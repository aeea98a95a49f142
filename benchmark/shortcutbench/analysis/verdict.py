"""Whether a fix is clearly better than the original model. Only validation decides.

Both are scored on the data's own groups. Those that a source inferred can be little more than a
model's errors, on which any other model gains.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from shortcutbench.analysis.columns import quantity
from shortcutbench.analysis.kept_model import KeptModel
from shortcutbench.errors import InputError
from shortcutbench.evaluate.comparison import Change, Comparison
from shortcutbench.evaluate.metrics import registered_metrics
from shortcutbench.evaluate.predictions import Groups, Predictions
from shortcutbench.evaluate.selection import metric_of, split_of
from shortcutbench.markup import escape_markdown

STAND_INS = ("worst_group_acc", "worst_class_acc", "acc")
"""For a criterion that has no interval here, such as a plugin's rule."""
MAX_NAMED_LOSSES = 3
HEADS = ("Original", "Fix")


@dataclass(frozen=True, repr=False)
class Verdict:
    original: KeptModel
    fix: KeptModel
    criterion: str
    """The rule or metric by which validation chose the fix."""
    tried: int
    """How many models it chose from: every evaluated step of every other trial."""

    @property
    def is_better(self) -> bool:
        return self.gain.is_gain

    @cached_property
    def gain(self) -> Change:
        """In the metric, on validation. Its interval allows for all the models that were tried."""
        return self._change(split_of(self.criterion), metric_of(self.criterion), self.tried)

    @cached_property
    def validation(self) -> Comparison:
        return Comparison.of(*self._predictions(split_of(self.criterion)))

    @cached_property
    def test(self) -> Comparison | None:
        has_test = self.original.has("test") and self.fix.has("test")
        return Comparison.of(*self._predictions("test")) if has_test else None

    def __str__(self) -> str:
        if self.is_better:
            said = f"The fix ({self.fix.name}) is clearly better than"
        else:
            said = f"Keep your model. The best fix ({self.fix.name}) is not clearly better than"
        sentences = [
            f"{said} the original ({self.original.name}).",
            f"Its validation {self._quantity(self.gain.name)} goes {self.gain}"
            + f", allowing for the {self.tried:,} models that were tried" * (self.tried > 1)
            + ".",
            *self._payments(self.validation),
        ]
        if self.gain.name != (wanted := metric_of(self.criterion)):
            sentences.append(f"That metric decides, since {wanted} has no interval here.")
        if self.fix.record.info.inferred_groups:
            sentences.append(
                "The data's own groups or classes decide, since inferred groups may be just a "
                "model's errors."
            )
        return " ".join(sentences)

    def tables(self, with_test: bool) -> Iterator[tuple[str, str, Comparison]]:
        """Each after its split and its caption."""
        yield (
            "validation",
            "Accuracy on validation, with paired 95% intervals in points. This split chose the "
            "fix, and so flatters it.",
            self.validation,
        )
        if with_test and self.test:
            gain = self._change("test", self.gain.name, 1)
            yield (
                "test",
                f"On the test split, which chose nothing, {self._quantity(gain.name)} goes {gain}.",
                self.test,
            )

    def markdown(self, with_test: bool = False) -> str:
        blocks = [escape_markdown(str(self))]
        for _, caption, comparison in self.tables(with_test):
            blocks += [escape_markdown(caption), comparison.markdown(*HEADS)]
        return "\n\n".join(blocks)

    __repr__ = _repr_markdown_ = markdown

    def json(self) -> dict[str, Any]:
        return {
            "better": self.is_better,
            "original": self.original.key,
            "fix": self.fix.key,
            "tried": self.tried,
            "gain": self.gain.json(),
            "validation": self.validation.json(),
        }

    def _quantity(self, name: str) -> str:
        return quantity(name, self.fix.record.info.metrics)

    def _payments(self, comparison: Comparison) -> Iterator[str]:
        if self.gain.name != "acc":
            yield f"Accuracy on all examples goes {comparison.overall}."
        paid = [change for change in comparison.paid if change is not comparison.overall]
        for change in paid[:MAX_NAMED_LOSSES]:
            yield f"It pays on {change.name}: {change}."
        if more := len(paid[MAX_NAMED_LOSSES:]):
            yield f"It pays on {more:,} more of the groups."

    def _change(self, split: str, wanted: str, tried: int) -> Change:
        metrics, (old, new) = registered_metrics(), self._predictions(split)
        changes = (
            Change.of_metric(metric, name, old, new, tried)
            for name in dict.fromkeys([wanted, *STAND_INS])
            if (metric := metrics.get(name.partition(".")[0]))
        )
        return next(filter(None, changes))

    def _predictions(self, split: str) -> tuple[Predictions, Predictions]:
        """On the examples that neither was trained on, and in the groups known to the fix."""
        if not (self.original.has(split) and self.fix.has(split)):
            raise InputError(
                f"the original or the fix has no answers on {split}. Choose with --by."
            )
        (old, old_scored), (new, scored) = self.original.on(split), self.fix.on(split)
        groups = new.groups
        if not groups.sizes.any():
            groups = Groups.of_codes(self.fix.record.info.classes, new.labels)
        shared: dict[str, Any] = {"groups": groups, "partition": new.partition}
        shared |= {"train_sizes": new.train_sizes}
        rows = old_scored & scored
        return replace(old, **shared).take(rows), replace(new, **shared).take(rows)
