"""The models that sweeps kept, and the sets of them that differ only in their seed."""

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from shortcutbench.analysis.comparable import by_validation_groups
from shortcutbench.analysis.kept_model import KeptModel
from shortcutbench.analysis.ranking import standing_by, standing_of
from shortcutbench.analysis.rows import read_rows
from shortcutbench.errors import InputError, suggest
from shortcutbench.evaluate.selection import Standing, split_of, validation_of
from shortcutbench.records.flat import Flat
from shortcutbench.records.folder import SweepFolder
from shortcutbench.records.formats import Result, Selection, TrialInfo
from shortcutbench.records.naming.labels import settings_of, trial_names
from shortcutbench.records.naming.patterns import matches
from shortcutbench.records.record import WEIGHTS, Record
from shortcutbench.records.trials import TrialState
from shortcutbench.records.warnings import all_warnings


class Mixed(NamedTuple):
    """Other weights for the groups of a stored head, and the logits that they give, by split."""

    weights: list[float]
    logits: Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Candidate:
    sweep: SweepFolder
    record: Record
    result: Result
    name: str
    rule: str
    mixed: Mixed | None = None

    @property
    def weights_file(self) -> Path:
        return self.record.file(WEIGHTS) / f"step-{self.selection.step}.safetensors"

    @property
    def selection(self) -> Selection:
        return self.result.selections[self.rule]

    @property
    def kept(self) -> KeptModel:
        answers = self.mixed.logits if self.mixed else None
        return KeptModel(self.name, self.selection.step, self.record, answers)

    @property
    def warnings(self) -> list[str]:
        return all_warnings(self.record.info, self.result, self.rule)

    @cached_property
    def settings(self) -> Flat:
        return _settings(self.record.info)

    @cached_property
    def validation(self) -> dict[str, float]:
        """The only metrics that a choice may rest on. Undefined ones are absent."""
        recorded = self.selection.metrics
        metrics = validation_of(recorded) | {
            k: recorded[k] for k in recorded if split_of(k) != "val"
        }
        return {name: value for name, value in metrics.items() if value is not None}

    def standing(self, criterion: str) -> Standing | None:
        """By a rule or a metric. None if this step has no such score."""
        if criterion == self.rule and not self.mixed:
            return standing_of(self.selection, self.rule)
        return standing_by(self.selection, criterion, self.record.info.metrics)

    def network(self, varied: str) -> list[Any]:
        """What models must share if only their weights are to be swapped."""
        info, share = self.record.info, self.result.trainable_share
        method = None if varied == "method" else (info.config.method, repr(info.variant_of))
        # A plugin backbone's frozen weights are not stored, but drawn again from the seed.
        is_redrawn = info.identity.has_seeded_backbone and share is not None and share < 1
        return [info.identity.network, info.config.precision, method, is_redrawn and [info.seed]]


@dataclass(frozen=True, eq=False)
class Alternative:
    """A row's configuration at the steps that one rule kept, with a model for each seed."""

    row: Hashable
    rule: str
    models: list[Candidate]
    lost: int
    """How many of its row's seeds it lacks: they failed, or only a search's winner got them."""

    def infos(self) -> list[TrialInfo]:
        return [model.record.info for model in self.models]


def find_alternatives(
    sweeps: Sequence[SweepFolder], rows: Sequence[str], keys: Sequence[str], rule: str | None
) -> tuple[list[Alternative], list[str]]:
    """Of the trials that match `rows`, `keys` and `rule`, where given; and any warnings."""
    all_rows = [*read_rows(sweeps)]
    sweep_of = {key: sweep for sweep in sweeps[::-1] for key in sweep.manifest.trials}
    # A key may also name a trial of an earlier sweep into the same folder.
    for sweep in sweeps if {*keys} - sweep_of.keys() else ():
        for record in sweep.earlier_records():
            if (key := record.info.key) in keys and key not in sweep_of:
                sweep_of[key] = sweep
                all_rows.append([[TrialState.read(record)]])
    trials = {t.info.key: t for row in all_rows for seeds in row for t in seeds}
    stopped = {key for sweep in sweeps for key in sweep.manifest.stopped_early}
    names = trial_names([trial.info for key, trial in trials.items() if key not in stopped])
    finished = [key for key in names if trials[key].status == "finished"]
    if not finished:
        raise InputError(f"no trial in {sweeps[0].path} has finished. Run its sweep first.")
    unfinished = len(names) - len(finished)
    warning = f"{unfinished} of {len(names)} trials did not finish, and are left out."
    wanted = _wanted(trials, {key: names[key] for key in finished}, rows, keys)

    found = []
    most = [max(sum(t.info.key in wanted for t in seeds) for seeds in row) for row in all_rows]
    for n, seeds in ((n, seeds) for n, row in enumerate(all_rows) for seeds in row):
        asked = [trial for trial in seeds if trial.info.key in wanted]
        for own in seeds[0].info.kept_rules:
            models = [
                Candidate(sweep_of[key], t.record, t.result, names[key], own)
                for t in asked
                if t.result and t.status == "finished" and (key := t.info.key) in names
            ]
            found += [Alternative(n, own, models, most[n] - len(models))] * bool(models)
    if rule and rule not in (rules := {own.rule for own in found}):
        raise InputError(f"--select: no step was kept by {rule!r}. {suggest(rule, rules)}")
    found = [own for own in found if rule in (None, own.rule)]
    _check_same_data(found)
    return found, [warning] * bool(unfinished)


def _wanted(
    trials: Mapping[str, TrialState],
    finished: Mapping[str, str],
    rows: Sequence[str],
    keys: Sequence[str],
) -> set[str]:
    """The keys that the options leave. `finished` has the names of the trials with a model."""
    for key in (key for key in keys if key not in finished):
        raise InputError(f"--trial: no finished trial has the key {key!r}. See `bench trials`.")
    settings = {key: _settings(trials[key].info) for key in keys or trials}
    wanted: set[str] = set() if rows else {*settings}
    for row in rows:
        pattern = re.sub(r"\bseed (?=\d)", "seed=", row)  # As a trial's name has it.
        matching = {key for key, own in settings.items() if matches(pattern, own)}
        if matching.isdisjoint(finished):
            example = next(finished[key] for key in settings if key in finished)
            raise InputError(
                f"--rows: no finished trial matches {pattern!r}. Use the words of a trial's name, "
                f"such as {example!r}."
            )
        wanted |= matching
    return wanted


def _settings(info: TrialInfo) -> Flat:
    return settings_of(info) | {"seed": info.seed}


def _check_same_data(alternatives: Sequence[Alternative]) -> None:
    infos = [own.infos()[0] for own in alternatives]
    data = {info.fingerprint: info.config.dataset for info in infos}
    if len(data) > 1:
        listed = ", ".join(f"{name} (fingerprint={code})" for code, name in data.items())
        raise InputError(
            f"the trials were validated on different data: {listed}. Keep one, as with "
            f"--rows fingerprint={next(iter(data))}."
        )


def check_same_groups(alternatives: Sequence[Alternative]) -> None:
    if len(by_validation_groups(alternatives, Alternative.infos)) > 1:
        own = alternatives[0].models[0].settings
        known = [f"val={own[key]}" for key in ["dataset.known_attributes.val"] if key in own]
        pattern = ", ".join([f"groups={own['groups']}", *known])
        raise InputError(
            "the trials were validated on different groups, so their scores cannot be compared. "
            f"Keep one kind, as with --rows '{pattern}'."
        )
