"""The notes under a table: all that an average over seeds would hide."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from statistics import median

from shortcutbench.analysis.columns import MetricColumn
from shortcutbench.analysis.rows import ResultRow
from shortcutbench.errors import InputError
from shortcutbench.records.warnings import (
    ONE_CLASS,
    group_sizes,
    predicts_one_class,
    trial_warnings,
)

COLLAPSE = 20
"""How many points below the median of its row's other seeds a seed counts as collapsed."""
MIN_STANDARD_ERRORS = 2.58
"""The gap must also be this large, which the choice of examples alone gives once in a hundred."""


def data_warnings(rows: Sequence[ResultRow]) -> list[str]:
    """Each once. One that holds for only some rows names their datasets or backbones."""
    affected = defaultdict(list)
    for row in rows:
        for warning in row.info.warnings:
            affected[warning].append(row)
    notes = []
    for warning, own in affected.items():
        scope = ""
        if len(own) < len(rows):
            names = (f"{r.config.dataset}, {r.config.backbone}" for r in own)
            scope = f" for {len(own)} of the rows ({'; '.join(dict.fromkeys(names))})"
        notes.append(f"Warning{scope}: {warning}")
    return notes


def row_warnings(row: ResultRow, metrics: dict[MetricColumn, str]) -> str:
    """All that an average of the row's seeds would hide, or nothing."""
    found = [*_odd_seeds(row, metrics), *_mixed_provenance(row)]
    warned = defaultdict(list)
    for trial in row.chosen:
        for warning in trial_warnings(trial.info, trial.result, row.rule) if trial.result else ():
            if warning != ONE_CLASS:  # `_odd_seeds` says that, beside the seed's value.
                warned[warning.removesuffix(".")].append(str(trial.info.seed))
    found += [f"seed {', '.join(seeds)} warned that {text}" for text, seeds in warned.items()]
    rivals = [rival for rival in row.configurations if rival is not row.chosen]
    if incomplete := sum(any(t.status != "finished" for t in rival) for rival in rivals):
        found.append(
            f"{incomplete} of the other {len(rivals)} configurations were stopped or did not finish"
        )
    for split in dict.fromkeys(row.split_of(metric) for metric in metrics):
        if split not in row.info.splits:
            found.append(f"the data has no {split} split")
    for metric, title in metrics.items():
        if 0 < (defined := len(row.by_seed(metric))) < len(row.selections):
            found.append(f"only {defined} seeds have a value under {title}")
    return "; ".join(found) + "." if found else ""


def _odd_seeds(row: ResultRow, metrics: dict[MetricColumn, str]) -> Iterator[str]:
    """If any seed is lost or has collapsed: every seed, with its value or the reason."""
    scores = {m: row.by_seed(m) for m in metrics if m.declared.higher_is_better}
    stragglers = {
        metric: _stragglers(values, _examples(row, metric)) for metric, values in scores.items()
    }
    constant = {seed for seed, selection in row.selections.items() if predicts_one_class(selection)}
    if not (any(stragglers.values()) or constant or len(row.selections) < len(row.chosen)):
        return
    shown = max(metrics, key=lambda m: (bool(stragglers.get(m)), bool(scores.get(m))), default=None)
    for trial in row.chosen:
        seed, state = trial.info.seed, str(trial.status)
        if shown and seed in (values := row.by_seed(shown)):
            title = metrics[shown]
            state = f"{title if title.isupper() else title.lower()} {shown.show(values[seed])}"
        elif state in ("running", "stopped"):  # MLflow cannot tell a killed trial from a live one.
            state = "unfinished"
        reason = trial.error
        if seed in constant:
            reason = "collapsed: it predicts one class"
        elif shown and seed in stragglers.get(shown, ()):
            reason = "collapsed"
        yield f"seed {seed} {state}" + (f" ({reason})" if reason else "")


def _stragglers(values: dict[int, float], examples: float) -> set[int]:
    # Leaving out any one of the low values gives the same median, so the lowest stands for all.
    usual = median(sorted(values.values())[1:] or [-math.inf])

    def has_collapsed(value: float) -> bool:
        mean = min(max((value + usual) / 200, 0), 1)
        error = 100 * math.sqrt(2 * mean * (1 - mean) / examples)
        return usual - value > max(COLLAPSE, MIN_STANDARD_ERRORS * error)

    return {seed for seed, value in values.items() if has_collapsed(value)}


def _examples(row: ResultRow, metric: MetricColumn) -> float:
    """How many the metric rests on. Of the worst group or class, the fewest that it may."""
    selection = next(iter(row.selections.values()), None)
    sizes = group_sizes(selection, row.split_of(metric)) if selection else {}
    if group := metric.name.partition(".")[2]:
        return sizes.get(group, math.inf)
    if metric.kind.startswith("worst_"):
        return min(sizes.values(), default=math.inf)
    return sum(sizes.values()) or math.inf


def _mixed_provenance(row: ResultRow) -> Iterator[str]:
    seen: dict[str, dict[str, None]] = defaultdict(dict)
    for trial in row.chosen if len(row.selections) > 1 else ():
        with suppress(InputError):  # A damaged file costs only this note.
            if trial.status == "finished" and (own := trial.record.provenance()):
                for name, value in {**own.versions, "device": own.device}.items():
                    seen[name][value] = None
    if mixed := [f"{name} ({' and '.join(own)})" for name, own in seen.items() if len(own) > 1]:
        yield f"its seeds ran with different {', '.join(mixed)}"
