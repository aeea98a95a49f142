"""The model to ship: the best validation score with an average of at least so much."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import TYPE_CHECKING, Self

from shortcutbench.analysis.kept_model import KeptModel
from shortcutbench.analysis.original import Original
from shortcutbench.analysis.ranking import (
    Rank,
    compares_on_groups,
    configuration_rank,
    row_rank,
)
from shortcutbench.errors import InputError, suggest
from shortcutbench.evaluate.selection import Standing, column_of
from shortcutbench.export.pick.averages import Average
from shortcutbench.export.pick.candidates import (
    Alternative,
    Candidate,
    check_same_groups,
    find_alternatives,
)
from shortcutbench.records.flat import show
from shortcutbench.records.folder import SweepFolder, table_block
from shortcutbench.records.naming.patterns import paths_of

if TYPE_CHECKING:
    from shortcutbench.analysis.verdict import Verdict

ROUNDING = 1e-9
"""A weighted sum that is exactly the minimum can come out just under it."""


@dataclass(frozen=True)
class TradeOff:
    """It chooses an alternative by its means over seeds, and then the best of those seeds.

    If one of them is the original model, another must be clearly better to be chosen.
    """

    alternatives: Sequence[Alternative]
    criterion: str
    """A rule or a metric."""
    average: Average
    minimum: float = 0
    summary: str = "mean"
    gaps: Sequence[str] = ()
    """Warnings about trials that could not take part."""
    original: Original | None = None
    is_narrowed: bool = False
    """Whether the user named rows or trials."""

    def __post_init__(self) -> None:
        if not 0 <= self.minimum <= 1:
            raise InputError(
                f"--min-average: found {self.minimum:g}. Give a fraction, such as 0.9 for 90%."
            )

    @classmethod
    def find(
        cls,
        sweeps: Sequence[SweepFolder],
        *,
        by: str | None = None,
        min_average: float = 0,
        average: str | None = None,
        mix: Sequence[str] = (),
        rows: Sequence[str] = (),
        trial: Sequence[str] = (),
        select: str | None = None,
        original: str | None = None,
    ) -> Self:
        """The keywords are the flags of `bench pick`."""
        found, gaps = find_alternatives(sweeps, rows, trial, select)
        criterion = by or _own_rule(found, select)
        marked = Original.find(sweeps, original)
        if min_average or compares_on_groups(criterion):
            # The original meets the best of the others in the data's own groups.
            check_same_groups([a for a in found if not (marked and a.infos()[0] in marked)])
        weighing = Average.of(average, mix, [model for own in found for model in own.models])
        if weighing.shares:
            from shortcutbench.export.pick.mixes import rules_for_mix  # Only these need torch.

            found += rules_for_mix(found, weighing.shares)
        ranked = [own for own in found if all(model.standing(criterion) for model in own.models)]
        if not ranked:
            known = found[0].models[0].validation
            raise InputError(
                f"the trials have no validation {criterion!r} at those steps. Give a metric with "
                f"--by. {suggest(criterion, known)}"
            )
        summary = table_block(sweeps).get("summary", "mean")
        return cls(
            ranked, criterion, weighing, min_average, summary, gaps, marked, bool(rows or trial)
        )

    def __str__(self) -> str:
        condition = f" with {self.average} of at least {self.minimum:g}" if self.minimum else ""
        has_fixes = not all(map(self._is_original, self.alternatives))
        if self.keeps_outside_model or (self._is_original(self.chosen) and has_fixes):
            return f"the original model, since no fix{condition} is clearly better"
        rows, seeds = len({own.row for own in self.alternatives}), len(self.chosen.models)
        among = f"among {rows} rows" if rows > 1 else "in one row"
        if seeds > 1:
            among = f"over seeds {among}, and then among its {seeds} seeds"
        return f"the best validation {self.metric}{condition}, {among}"

    @property
    def metric(self) -> str:
        """Its name in a candidate's `validation`."""
        return column_of(self.criterion).removeprefix("val.")

    @cached_property
    def chosen(self) -> Alternative:
        """If none reaches the minimum, the best of all."""
        return self._best_from(self.minimum)

    @cached_property
    def verdict(self) -> "Verdict | None":
        """On the fix that is chosen or came closest. None unless there is an original too."""
        return self._verdict_from(self.minimum)

    @property
    def keeps_outside_model(self) -> bool:
        """Whether the verdict is for an original that no trial holds, so that nothing is picked."""
        if self.is_narrowed or not (self.original and self.original.answers and self.verdict):
            return False
        return self.verdict.original.is_outside and not self.verdict.is_better

    def check_picks(self) -> None:
        if self.keeps_outside_model:
            key = self.best().record.info.key
            raise InputError(f"{self.verdict} To take that fix all the same, give --trial {key}.")

    def best(self) -> Candidate:
        if not _reaches(self.mean_average(self.chosen), self.minimum):
            top = max(self.alternatives, key=self.mean_average)
            raise InputError(
                f"no row has a mean validation {self.average} of {self.minimum:g}. The most is "
                f"{floored(self.mean_average(top))} ({self.describe(self.seed_of(top))}). Lower "
                "--min-average."
            )
        return self.seed_of(self.chosen)

    def seed_of(self, alternative: Alternative) -> Candidate:
        """Of another than the chosen one: what asking for its own mean average would give."""
        minimum = self.minimum if alternative is self.chosen else self.mean_average(alternative)
        return self._seed_from(alternative, minimum)

    def front(self) -> list[Alternative]:
        """What is chosen as the minimum rises from 0."""
        front, top = [self._best_from(0)], max(map(self.mean_average, self.alternatives))
        while _reaches(top, higher := self.mean_average(front[-1]) + 3 * ROUNDING):
            front.append(self._best_from(higher))
        return front

    def score(self, model: Candidate) -> float:
        """In the criterion's own direction."""
        return model.validation.get(self.metric, model.selection.score)

    def mean_score(self, alternative: Alternative) -> float:
        return fmean(map(self.score, alternative.models))

    def mean_average(self, alternative: Alternative) -> float:
        return self._measured[alternative][0]

    def among_those_with(self, key: str) -> Self:
        having = self._narrowed(lambda model: bool(paths_of(key, model.settings)))
        if not having.alternatives:
            known = {path.rpartition(".")[2] for c in self._models for path in c.settings}
            raise InputError(f"--each: no trial has the setting {key!r}. {suggest(key, known)}")
        return having

    def best_for_each(self, key: str) -> dict[str, Candidate]:
        """By names such as "c=[4, 1, 1, 4]", with the best of all first.

        The others have its network and method. A value of which no model reaches the minimum is
        kept all the same, since the point of switching is to have the whole range.
        """
        best = self.best()
        path = paths_of(key, best.settings)[0]
        by_name = defaultdict(set)
        for model in [best, *self._models]:
            if path in model.settings and model.network(path) == best.network(path):
                by_name[f"{key}={show(model.settings[path])}"].add(model)
        if len(by_name) == 1:
            raise InputError(
                f"--each: all the trials with the backbone, tuning and method of the best one "
                f"({best.name}) have {next(iter(by_name))}. Name a setting that varies among them."
            )
        rivals = {name: self._narrowed(models.__contains__) for name, models in by_name.items()}
        found = {name: own.seed_of(own.chosen) for name, own in rivals.items()}
        return found | {next(iter(found)): best}

    def describe(self, model: Candidate) -> str:
        scores = {self.metric: self.score(model), self.average.name: self.average(model)}
        listed = ", ".join(f"{name} {floored(value)}" for name, value in scores.items())
        return f"{model.name}, step {model.selection.step}: validation {listed}"

    def warnings(self, model: Candidate) -> list[str]:
        """The model's own, and those of the comparison."""
        return [*model.warnings, *self.gaps, *self._of_original(model), *self._of_halves()]

    def _of_original(self, model: Candidate) -> Iterator[str]:
        info = model.record.info
        if not self.original or info in self.original or self.keeps_outside_model:
            return
        if self.original.unfinished(info):
            yield "The original model has no finished trial, so nothing shows that this is better."
        elif self.verdict and self.verdict.fix == model.kept and not self.verdict.is_better:
            yield "This fix is not clearly better than the original, which the options rule out."

    def _of_halves(self) -> Iterator[str]:
        halved = [c for c in self._models if c.record.info.trains_on_validation]
        if not 0 < len(halved) < len(self._models):
            return
        methods = " and ".join(dict.fromkeys(c.record.info.config.method for c in halved))
        yield (
            f"{methods} trained on half of the validation split and was scored on the other half, "
            "while the other models were scored on all of it. Scores on fewer examples are "
            "noisier, and so win more often by chance."
        )

    @cached_property
    def _models(self) -> list[Candidate]:
        return [model for own in self.alternatives for model in own.models]

    @cached_property
    def _measured(self) -> dict[Alternative, tuple[float, Rank, Rank]]:
        """Its mean average, and its ranks within its row and among the rows."""
        measured = {}
        for own in self.alternatives:
            seeds = [*filter(None, (model.standing(self.criterion) for model in own.models))]
            ranks = configuration_rank(seeds), row_rank(seeds, not own.lost, self.summary)
            measured[own] = fmean(map(self.average, own.models)), *ranks
        return measured

    def _is_original(self, alternative: Alternative) -> bool:
        return bool(self.original and alternative.infos()[0] in self.original)

    def _best_from(self, minimum: float) -> Alternative:
        reaching = self._reaching(minimum)
        if (originals := [*filter(self._is_original, reaching)]) and originals != reaching:
            verdict = self._verdict_from(minimum)
            is_kept = not (verdict and verdict.is_better)
            reaching = [own for own in reaching if self._is_original(own) == is_kept]
        return self._best_of(reaching, minimum)

    def _verdict_from(self, minimum: float) -> "Verdict | None":
        def best(is_original: bool) -> KeptModel | None:
            own = [a for a in reaching if self._is_original(a) == is_original]
            return self._seed_from(self._best_of(own, minimum), minimum).kept if own else None

        reaching = self._reaching(minimum)
        if not (self.original and (fix := best(False))):
            return None
        return self.original.judge(fix, self.criterion, best(True))

    def _reaching(self, minimum: float) -> list[Alternative]:
        """All of them, if none does."""
        reaching = [own for own in self.alternatives if _reaches(self.mean_average(own), minimum)]
        return reaching or [*self.alternatives]

    def _seed_from(self, alternative: Alternative, minimum: float) -> Candidate:
        def rank(model: Candidate) -> tuple[bool, Standing | None]:
            return _reaches(self.average(model), minimum), model.standing(self.criterion)

        return max(alternative.models, key=rank)

    def _best_of(self, alternatives: Sequence[Alternative], minimum: float) -> Alternative:
        by_row: dict[Hashable, list[Alternative]] = defaultdict(list)
        for own in alternatives:
            by_row[own.row].append(own)

        def best_in(row: list[Alternative]) -> Alternative:
            # A rule's own steps are its best, so the others matter only for reaching a minimum.
            by_rule = [own for own in row if own.rule == self.criterion and not minimum]
            return max(by_rule or row, key=lambda own: self._measured[own][1])

        return max(map(best_in, by_row.values()), key=lambda own: self._measured[own][2])

    def _narrowed(self, keeps: Callable[[Candidate], bool]) -> Self:
        kept = (replace(own, models=[*filter(keeps, own.models)]) for own in self.alternatives)
        return replace(self, alternatives=[own for own in kept if own.models])


def _own_rule(alternatives: Sequence[Alternative], select: str | None) -> str:
    """The worst group, or else class, stands in if no one rule scores all the rows' steps."""
    models = [own.models[0] for own in alternatives]
    infos = [model.record.info for model in models]
    rule, *others = {select if select in info.rules else info.first_rule for info in infos}
    if rule and not others and any(model.standing(rule) for model in models):
        return rule
    has_groups = all("worst_group_acc" in model.validation for model in models)
    return "worst_group_acc" if has_groups else "worst_class_acc"


def _reaches(average: float, minimum: float) -> bool:
    return average >= minimum - ROUNDING


def floored(score: float) -> str:
    """Rounded down, so that a figure that is shown can be asked for."""
    return f"{math.floor((score + ROUNDING / 2) * 10_000) / 10_000:.4f}"
