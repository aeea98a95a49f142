"""One flat row per trial."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from math import isfinite
from typing import Any, Self

from shortcutbench.errors import InputError
from shortcutbench.markup import markdown_table
from shortcutbench.records.formats import Result, Status, TrialInfo
from shortcutbench.records.naming.labels import trial_names
from shortcutbench.records.record import Record
from shortcutbench.records.warnings import all_warnings

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrialState:
    """A record as it was when it was read."""

    info: TrialInfo
    status: Status
    result: Result | None
    record: Record
    sweep: str = ""
    """The name of the sweep that asked for it."""

    @classmethod
    def read(cls, record: Record) -> Self:
        """A damaged result counts as a failure, so that the other trials can still be reported."""
        try:
            result = record.result()
            if result and result.status == "finished":
                _check_selections(result, record)
            return cls(record.info, result.status if result else record.status(), result, record)
        except (InputError, OSError) as error:
            logger.warning("%s", error)
            damaged = Result(status="failed", ended=0, error="its result cannot be read")
            return cls(record.info, damaged.status, damaged, record)

    @property
    def error(self) -> str | None:
        return self.result.error if self.result else None

    @property
    def warnings(self) -> list[str]:
        """Under its first selection rule."""
        info = self.info
        return all_warnings(info, self.result, info.first_rule) if self.result else info.warnings

    def fields(self) -> dict[str, Any]:
        info = self.info
        settings = info.config.flat
        return {
            "key": info.key,
            "status": self.status,
            **{name: settings[name] for name in ("seed", "dataset", "method")},
            "groups": info.config.groups,
            **settings,
            **info.locations,
            "trains_on_groups": info.trains_on_groups,
            "trains_on_validation": info.trains_on_validation,
            "selects_on_groups": info.selects_on_groups[info.first_rule],
            "error": self.error,
            "warnings": self.warnings,
            **(self.result.numbers(info.first_rule) if self.result else {}),
        }


def _check_selections(result: Result, record: Record) -> None:
    for rule in record.info.kept_rules:
        if rule not in result.selections:
            raise InputError(f"{record.result_file} is damaged (it has no result for {rule}).")
        metrics = result.selections[rule].metrics
        # An infinite loss is written as null, so no other number can be what training gave.
        if not all(map(isfinite, [result.selections[rule].score, *filter(None, metrics.values())])):
            raise InputError(f"{record.result_file} is damaged (a number is not finite).")


def overview(trials: Sequence[TrialState]) -> str:
    """The few columns that fit a terminal."""
    names = trial_names([trial.info for trial in trials])
    return markdown_table(
        [
            {
                "Key": t.info.key,
                "Status": t.status,
                "Trial": names[t.info.key],
                "Result": outcome(t),
            }
            for t in trials
        ]
    )


def outcome(trial: TrialState) -> str:
    """How the trial did on validation, or why it has no result."""
    if trial.result is None or trial.status != "finished":
        return trial.error or ""
    rule = trial.info.first_rule
    selection = trial.result.selections[rule]
    events = [f"{count} {name}" for name, count in trial.result.events.items() if count]
    return ", ".join([f"val {selection.score:.3f} by {rule} at step {selection.step}", *events])
