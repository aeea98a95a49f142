"""What `bench fit` chose, and what that gains and costs against ERM."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from shortcutbench.evaluate.comparison import Change, Comparison
from shortcutbench.evaluate.metrics import registered_metrics
from shortcutbench.evaluate.predictions import Groups, Predictions
from shortcutbench.export.pick.candidates import Candidate
from shortcutbench.export.pick.trade_off import TradeOff
from shortcutbench.fit.folder import FitFolder
from shortcutbench.fit.portfolio import erm_rows
from shortcutbench.markup import escape_controls, escape_markdown
from shortcutbench.records.naming.patterns import matches

WORST_GROUP = "worst_group_acc"


@dataclass(frozen=True, repr=False)
class Fitted:
    """A model that `bench fit` saved. It prints as the command's report."""

    _folder: FitFolder
    _trade_off: TradeOff

    @property
    def folder(self) -> Path:
        """The bundle."""
        return self._folder.path

    @property
    def name(self) -> str:
        return self._chosen.name

    @cached_property
    def comparison(self) -> Comparison | None:
        """With ERM, on the test split if there is one. None if ERM was chosen, or did not train."""
        if self._erm in (None, self._chosen):
            return None
        return Comparison.of(self._answers(self._erm), self._answers(self._chosen))

    @cached_property
    def warnings(self) -> list[str]:
        """Those that the sweep has not given."""
        by_class = self._by_class(self._answers(self._chosen))
        first_class = np.zeros_like(by_class.labels)
        constant = replace(by_class, predicted=first_class, log_probabilities=None)
        skill = _change("mean_group_acc", constant, by_class)
        guesses = (
            f"On the {self._split} split, the model is not clearly better than guessing: its mean "
            f"accuracy over the classes is {skill.new:.1%}, against {skill.old:.1%}. Check the "
            "label and the inputs, or add rows."
        )
        return [*self._trade_off.gaps, *[guesses] * (not skill.is_gain)]

    def findings(self) -> str:
        """As Markdown that names no path."""
        own = self._trade_off
        least = f", given a {own.average} of {own.minimum:.1%} or more" if own.minimum else ""
        sentences = [
            f"Chose {self.name}. Of {len({a.row for a in own.alternatives})} models, it has the "
            f"best worst-group accuracy on validation{least}.",
            *self._against_erm(),
        ]
        table = [self.comparison.markdown("ERM", "Chosen")] if self.comparison else []
        return "\n\n".join([escape_markdown(" ".join(sentences)), *table])

    def markdown(self) -> str:
        commands = (
            f"bench predict {shlex.quote(str(self.folder))} FILE",
            f"{self._folder.sweep_command}    # after editing it, to try more",
        )
        listed = "\n".join(f"    {escape_controls(command)}" for command in commands)
        return f"{self.findings()}\n\n{listed}"

    __repr__ = _repr_markdown_ = markdown

    @cached_property
    def _chosen(self) -> Candidate:
        return self._trade_off.best()

    @cached_property
    def _erm(self) -> Candidate | None:
        """The chosen model if it is one. Otherwise the one that accuracy alone would choose."""
        models = (model for own in self._trade_off.alternatives for model in own.models)
        plain = [model for model in models if matches(erm_rows(), model.settings)]
        if self._chosen in plain:
            return self._chosen
        return max(plain, key=lambda model: model.validation["acc"], default=None)

    @property
    def _classes(self) -> list[str]:
        return [*self._chosen.record.info.classes]

    @property
    def _split(self) -> str:
        splits = self._chosen.record.info.splits
        further = (name for name in splits if name not in ("train", "val"))
        return "test" if "test" in splits else next(further, "val")

    def _answers(self, model: Candidate) -> Predictions:
        """In the table's own groups, or else in its classes."""
        answers, _ = model.kept.on(self._split)
        return answers if answers.groups.sizes.any() else self._by_class(answers)

    def _by_class(self, answers: Predictions) -> Predictions:
        return replace(answers, groups=Groups.of_codes(self._classes, answers.labels))

    def _against_erm(self) -> Iterator[str]:
        chosen, erm = self._chosen, self._erm
        if not (erm and self.comparison):
            yield "That is ERM: no weights did better." if erm else "ERM did not train."
            own = self._answers(chosen)
            lowest = _change(WORST_GROUP, own, own).new
            yield (
                f"On {self._where}, its accuracy is {own.correct.mean():.1%}, and its worst "
                f"{self._unit}'s is {lowest:.1%}."
            )
            return
        worst = _change(WORST_GROUP, self._answers(erm), self._answers(chosen))
        yield (
            f"Against ERM ({erm.name}) on {self._where}, the worst {self._unit}'s accuracy goes "
            f"{worst}, and overall accuracy {self.comparison.overall}. Brackets hold 95% intervals."
        )
        if self._infers_a_shortcut:
            before, after = (model.validation[WORST_GROUP] for model in (erm, chosen))
            yield (
                f"In the inferred groups, the worst on validation goes from {before:.1%} to "
                f"{after:.1%}. Classes show what resisting a shortcut costs, but only an attribute "
                "can confirm the gain."
            )
        elif not (worst.is_gain or self.comparison.gained):
            yield "So it is not clearly better than ERM."

    @property
    def _where(self) -> str:
        is_val = self._split == "val"
        return "validation, which flatters the choice" if is_val else f"the {self._split} split"

    @property
    def _unit(self) -> str:
        is_by_class = [*self._answers(self._chosen).groups.names] == self._classes
        return "class" if is_by_class else "group"

    @property
    def _infers_a_shortcut(self) -> bool:
        filled = sum(map(bool, self._chosen.result.seen_group_sizes.values()))
        return self._unit == "class" and filled > len(self._classes)


def _change(metric: str, old: Predictions, new: Predictions) -> Change:
    change = Change.of_metric(registered_metrics()[metric], metric, old, new)
    assert change, "these metrics need only a group with an example"
    return change
