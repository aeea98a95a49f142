"""One object that answers questions about sweeps' records. Libraries load when they are needed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shortcutbench.analysis.rows import choose, read_rows
from shortcutbench.api.tables import ResultTable
from shortcutbench.errors import InputError, suggest
from shortcutbench.export.exporting import listed
from shortcutbench.export.pick.choice import Choice
from shortcutbench.export.pick.trade_off import TradeOff
from shortcutbench.records.folder import SweepFolder
from shortcutbench.records.record import Record
from shortcutbench.records.trials import TrialState

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    from numpy.typing import NDArray

    from shortcutbench.api.figures import ResultFigure

Names = str | Iterable[str]


def open_results(*folders: str | Path) -> "Results":
    """The latest sweep of each folder, which holds full records or a compact copy."""
    if not folders:
        raise InputError("give at least one sweep's output folder.")
    return Results([SweepFolder.open(Path(folder).expanduser()) for folder in folders])


@dataclass(frozen=True, repr=False)
class Results:
    """Made by `open_results`. The keywords of its methods are the flags of the commands."""

    _sweeps: Sequence[SweepFolder]

    def __repr__(self) -> str:
        sizes = (f"{own.manifest.name} ({len(own.manifest.trials)} trials)" for own in self._sweeps)
        return f"Results of {', '.join(sizes)}"

    def trials(self) -> "pd.DataFrame":
        """As `read_trials`. `chosen` marks the configuration that stands for its row in tables."""
        import pandas as pd

        rows = read_rows(self._sweeps)
        picked = (choose(row, row[0][0].info.first_rule).chosen for row in rows)
        chosen = {trial.info.key for seeds in picked for trial in seeds}
        trials = {trial.info.key: trial for row in rows for seeds in row for trial in seeds}
        keys = dict.fromkeys(key for sweep in self._sweeps for key in sweep.manifest.trials)
        return pd.DataFrame([trials[key].fields() | {"chosen": key in chosen} for key in keys])

    def table(self, **options: Any) -> ResultTable:
        """What `bench table` prints."""
        return ResultTable(self._sweeps, options)

    def figures(self, **options: Any) -> dict[str, "ResultFigure"]:
        """Those of `bench report`, by the names of their files."""
        from shortcutbench.api.figures import figures

        return figures(self._sweeps, options)

    def report(
        self, out: str | Path, *, all_figures: bool = False, examples: bool = False, **options: Any
    ) -> Path:
        """Write what `bench report` writes into the folder `out`, and return the page's path."""
        from shortcutbench.api.reports import report

        return report(
            self._sweeps,
            Path(out).expanduser(),
            options,
            all_figures=all_figures,
            examples=examples,
            style=None,
        )

    def choose(
        self,
        *,
        by: str | None = None,
        min_average: float = 0,
        average: str | None = None,
        mix: Names = (),
        rows: Names = (),
        trial: Names = (),
        select: str | None = None,
        original: str | None = None,
    ) -> Choice:
        """What `bench pick` names, and `export_model` saves."""
        return Choice(
            TradeOff.find(
                self._sweeps,
                by=by,
                min_average=min_average,
                average=average,
                mix=listed(mix),
                rows=listed(rows),
                trial=listed(trial),
                select=select,
                original=original,
            )
        )

    def history(self, key: str) -> "pd.DataFrame":
        """A row for each of the trial's evaluations."""
        import pandas as pd

        return pd.DataFrame(self._record(key).history())

    def predictions(self, key: str, split: str, select: str | None = None) -> "pd.DataFrame":
        """A row for each example, at the step that the rule kept: by default, the first rule."""
        from shortcutbench.records.frames import predictions_frame

        return predictions_frame(self._record(key), self._step(key, split, select), split)

    def features(
        self, key: str, split: str, select: str | None = None, plugins: Iterable[str | Path] = ()
    ) -> "NDArray[np.float32]":
        """What the head read for each example. It needs the trial's weights and its data."""
        from shortcutbench.api.features import features_of

        _check_split(split, self._record(key).info.splits)
        select = select or self._record(key).info.first_rule
        trade_off = TradeOff.find(self._sweeps, trial=[key], select=select)
        return features_of(trade_off, split, [*map(Path, listed(plugins))])

    def _record(self, key: str) -> Record:
        for sweep in self._sweeps:
            if key in sweep.manifest.trials:
                return sweep.record(key)
        raise InputError(f"no trial has the key {key!r}. Take one from `trials()` or `choose()`.")

    def _step(self, key: str, split: str, rule: str | None) -> int:
        trial = TrialState.read(self._record(key))
        if not (trial.result and trial.status == "finished"):
            raise InputError(f"the trial {key} has no predictions, since it is {trial.status}.")
        _check_split(split, [name for name in trial.info.splits if name != "train"])
        kept = trial.result.selections
        if (rule := rule or trial.info.first_rule) not in kept:
            raise InputError(f"no step was kept by {rule!r}. {suggest(rule, kept)}")
        return kept[rule].step


def _check_split(split: str, known: Sequence[str]) -> None:
    if split not in known:
        raise InputError(f"the record has no split {split!r}. {suggest(split, known)}")
