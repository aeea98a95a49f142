"""What `bench pick` gives at a few averages, as a table for the report."""

import math
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from shortcutbench.addresses import address_of
from shortcutbench.analysis.columns import MetricColumn, quantity
from shortcutbench.errors import InputError
from shortcutbench.export.pick.candidates import Candidate
from shortcutbench.export.pick.trade_off import ROUNDING, TradeOff
from shortcutbench.records.config import GIVEN
from shortcutbench.records.folder import SweepFolder
from shortcutbench.records.naming.labels import settings_of, trial_names
from shortcutbench.records.warnings import trial_warnings
from shortcutbench.report.figures.figure_group import FigureGroup
from shortcutbench.report.tables.cells import Cell, Line, ShownColumn, Table

MAX_MINIMUMS = 5
FRONT_METRIC = "worst_group_acc"
TITLE = "Which model to ship"


def picks_table(sweeps: Sequence[SweepFolder], figure_group: FigureGroup) -> Table:
    patterns, rule = _patterns(sweeps, figure_group), figure_group.layout.select
    try:
        trade_off = TradeOff.find(sweeps, by=FRONT_METRIC, rows=patterns, select=rule)
        minimums = 0, *_minimums(trade_off)
    except InputError as error:
        return Table(f"bench pick cannot choose here: {error}", [], [], title=TITLE)
    command = ["bench", "pick", *(_as_typed(sweep.path) for sweep in sweeps)]
    command += [word for pattern in patterns for word in ("--rows", pattern)]
    command += ["--select", rule] if rule else []
    rules = {own.models[0].record.info.first_rule for own in trade_off.alternatives}
    is_default = rules == {FRONT_METRIC} and rule in (None, FRONT_METRIC)
    command += [] if is_default else ["--by", FRONT_METRIC]
    average = trade_off.average.name
    splits = dict.fromkeys(("val", figure_group.split))
    names = [f"{split}.{name}" for split in splits for name in (trade_off.criterion, average)]
    metrics = MetricColumn.parse_all(names, {})
    trials = trial_names([m.record.info for own in trade_off.alternatives for m in own.models])
    lines, warnings = [], []
    for minimum in minimums:
        if (asked := replace(trade_off, minimum=minimum / 100)).keeps_outside_model:
            continue
        best = asked.best()
        trial = trials[best.record.info.key]
        option = ["--min-average", f"{minimum / 100:g}"] if minimum else []
        texts = [
            f"at least {minimum}%" if minimum else "any",
            f"{trial}, step {best.selection.step}",
        ]
        texts += [_score(best, name, metric) for name, metric in metrics.items()]
        lines.append(Line(texts[0], [*map(Cell, [*texts, shlex.join(command + option)])]))
        own = trial_warnings(best.record.info, best.result, best.rule)
        warnings += [f"{trial}: {warning}" for warning in own]
    if not lines:
        return Table(f"bench pick keeps {trade_off}.", [], [], title=TITLE)
    caption = (
        "The row with the best mean validation worst-group accuracy, among those whose mean "
        f"validation {quantity(average, {})} reaches a minimum at their selected or last steps, "
        "and then its best seed. Scores are that seed's, in %, and those of the test split play no "
        "part. bench export takes the same options, and saves the model."
    )
    if trade_off.original:
        caption += (
            " The original model stays wherever it reaches that and no fix is clearly better."
        )
    columns = [ShownColumn("Average", role="name"), ShownColumn("Model", role="name")]
    columns += [
        ShownColumn(metric.title, numeric=True, role="score") for metric in metrics.values()
    ]
    return Table(
        caption,
        [*columns, ShownColumn("Command", role="command")],
        lines,
        [*dict.fromkeys(warnings)],
        title=TITLE,
    )


def _patterns(sweeps: Sequence[SweepFolder], figure_group: FigureGroup) -> list[str]:
    """The values of `--rows` that leave the trials of these figures, if the sweeps have others."""
    trials = [settings_of(info) for sweep in sweeps for info in sweep.manifest.trials.values()]
    own = figure_group.series[0].row.settings
    terms = [
        f"{path.rpartition('.')[2]}={own[path]}"
        for path in ("dataset.fingerprint", "model.backbone")
        if any(trial[path] != own[path] for trial in trials)
    ]
    sources = {series.row.config.groups for series in figure_group.series}
    terms += [f"groups={GIVEN}"] * (GIVEN in sources and len(sources) > 1)
    patterns = (", ".join(filter(None, [row, *terms])) for row in figure_group.layout.rows or [""])
    return [*filter(None, patterns)]


def _minimums(trade_off: TradeOff) -> range:
    """A few round percentages, from where the minimum starts to matter up to the highest."""
    front = trade_off.front()
    low, high = (
        math.floor(100 * (trade_off.mean_average(c) + ROUNDING / 2)) for c in (front[0], front[-1])
    )
    ranges = (range((low // step + 1) * step, high + 1, step) for step in (1, 2, 5, 10, 20))
    return next(minimums for minimums in ranges if len(minimums) <= MAX_MINIMUMS)


def _score(candidate: Candidate, name: str, metric: MetricColumn) -> str:
    value = candidate.selection.metrics.get(name)
    return "n/a" if value is None else metric.show(metric.scale * value)


def _as_typed(path: Path) -> str:
    """Relative where it can be, since the page may be sent to others."""
    if address := address_of(path):
        return address
    text = str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
    return f"./{text}" if text.startswith("-") else text
