"""A table's rows: each compared setting, at the tuned draw that validation prefers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from shortcutbench.report.labels import Flat, settings_of
from shortcutbench.report.trials import TrialState
from shortcutbench.store.folder import SweepFolder
from shortcutbench.store.formats import Selection, TrialInfo

Draw = list[TrialState]
"""One setting of the tuned axes, with a trial for each seed."""


@dataclass(frozen=True)
class Row:
    draws: list[Draw]
    rule: str
    chosen: Draw
    compared: Flat
    """The settings that all its draws share."""
    tuned: Flat
    """The chosen draw's other settings."""

    @property
    def info(self) -> TrialInfo:
        return self.chosen[0].info

    @cached_property
    def settings(self) -> Flat:
        return self.compared | self.tuned

    @cached_property
    def selections(self) -> dict[int, Selection]:
        return _selections(self.chosen, self.rule)


def read_rows(sweeps: Sequence[SweepFolder]) -> list[list[Draw]]:
    """The sweeps' rows. One that several sweeps share appears once, from the first."""
    rows: dict[str, list[Draw]] = {}
    for sweep in sweeps:
        for row in sweep.manifest.rows:
            if repr(row) not in rows:
                rows[repr(row)] = [[TrialState.read(sweep.record(k)) for k in keys] for keys in row]
    # Methods are compared on one dataset and backbone, so such rows stand together.
    blocks: dict[tuple[str, str], list[list[Draw]]] = {}
    for draws in rows.values():
        config = draws[0][0].info.config
        blocks.setdefault((repr(config["dataset"]), config["model"]["backbone"]), []).append(draws)
    return [draws for block in blocks.values() for draws in block]


def choose(draws: list[Draw], rule: str) -> Row:
    """The best mean validation score wins, among the draws that lost the fewest seeds."""

    def merit(draw: Draw) -> tuple[int, float]:
        scores = [selection.score for selection in _selections(draw, rule).values()]
        return len(scores), fmean(scores or [0])

    chosen = max(draws, key=merit)
    settings = settings_of(chosen[0].info)
    rivals = [settings_of(draw[0].info) for draw in draws]
    compared = {k: v for k, v in settings.items() if all(rival.get(k) == v for rival in rivals)}
    tuned = {k: v for k, v in settings.items() if k not in compared}
    return Row(draws, rule, chosen, compared, tuned)


def _selections(draw: Draw, rule: str) -> dict[int, Selection]:
    """By seed, for the trials that finished."""
    return {
        trial.info.config["seed"]: trial.result.selections[rule]
        for trial in draw
        if trial.result and trial.status == "finished"
    }
