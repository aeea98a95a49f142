"""The paper-style table, in Markdown."""

from collections.abc import Sequence

from shortcutbench.errors import InputError, suggest
from shortcutbench.evaluate.statistics import summarize_seeds
from shortcutbench.report.cells import Cell, Column, Line, Table
from shortcutbench.report.labels import Flat, assignments, distinguishing
from shortcutbench.report.render import to_markdown
from shortcutbench.report.rows import Row, choose, read_rows
from shortcutbench.store.flat import flatten
from shortcutbench.store.folder import SweepFolder

METRICS = {
    "worst_group_acc": "Worst group",
    "train_weighted_acc": "Train-weighted",
    "mean_group_acc": "Group mean",
    "acc": "Per example",
}
SELECTED_METRICS = {"worst_class_acc": "Worst class", "auroc": "AUROC"}
"""Shown too when a sweep selects by them."""
PARTS = {
    "dataset": "Dataset",
    "model.backbone": "Backbone",
    "model.tuning": "Tuning",
    "method": "Method",
    "train.sampler": "Sampler",
}
ALWAYS_SHOWN = ("method", "train.sampler")
NOTHING = "n/a"


def render_tables(sweeps: Sequence[SweepFolder], select: str | None = None) -> str:
    return to_markdown(build_tables(sweeps, select))


def build_tables(sweeps: Sequence[SweepFolder], select: str | None = None) -> list[Table]:
    """A table for the given selection rule, or else for each rule that the sweeps name."""
    rows = read_rows(sweeps)
    named = [row[0][0].info.config["select"] for row in rows]
    rules = list(dict.fromkeys(rule for row_rules in named for rule in row_rules))
    if select and select not in (known := {*rules, "last"}):
        raise InputError(f"--select: no trial was selected by {select!r}. {suggest(select, known)}")
    tables = []
    for rule in [select] if select else rules:
        ruled = [row for row, own in zip(rows, named, strict=True) if rule in (*own, "last")]
        tables.append(_render([choose(row, rule) for row in ruled]))
    return tables


def _render(rows: Sequence[Row]) -> Table:
    differences = distinguishing([row.compared for row in rows])
    varying = {path for own in differences for path in own}
    shown = [
        part
        for part in PARTS
        if part in ALWAYS_SHOWN or any(path.startswith(part) for path in varying)
    ]
    rules = {rule for row in rows for rule in row.info.config["select"]}
    lines, notes = [], []
    for row, own in zip(rows, differences, strict=True):
        labels = _labels(row, own, shown)
        lines.append(labels | _budget(row) | _metrics(row, rules))
        notes.append(("; ".join(filter(None, labels.values())), _gaps(row)))
    filled = [column for column in lines[0] if any(line[column] for line in lines)]
    return Table(
        _caption(rows, shown),
        [Column(title, numeric=title in (METRICS | SELECTED_METRICS).values()) for title in filled],
        [
            Line(name, [Cell(line[title]) for title in filled], [gaps] if gaps else [])
            for line, (name, gaps) in zip(lines, notes, strict=True)
        ],
    )


def _caption(rows: Sequence[Row], shown: Sequence[str]) -> str:
    first = rows[0]
    shared = [first.compared[p] for p in PARTS if p not in shown and p in first.compared]
    splits = " or ".join(sorted({_reported_split(row) for row in rows}))
    step = "the last step" if first.rule == "last" else f"the step with the best val {first.rule}"
    caveat = " The val split also selected, so it flatters." if "val" in splits.split() else ""
    subject = f"{', '.join(shared)}: " if shared else ""
    return f"{subject}{splits} accuracy in % at {step}, mean ± sample deviation over seeds.{caveat}"


def _labels(row: Row, differences: Flat, shown: Sequence[str]) -> dict[str, str]:
    changed = flatten(row.info.identity).keys() - {"method.version"}
    left = {
        path: value
        for path, value in row.compared.items()
        if path in differences or (path.startswith(ALWAYS_SHOWN) and path in changed)
    }
    labels = {}
    for part in shown:
        own = {path: left.pop(path) for path in list(left) if path.startswith(f"{part}.")}
        left.pop(part, None)
        name = (row.compared | row.tuned)[part]
        labels[PARTS[part]] = ", ".join([name, *assignments(own)])
    left.pop("select", None)
    return labels | {"Settings": ", ".join(assignments(left))}


def _budget(row: Row) -> dict[str, str]:
    """What the row was given: tuning draws, group labels and seeds."""
    tuned = ""
    if len(row.draws) > 1:
        tuned = f"{', '.join(assignments(row.tuned))} (best of {len(row.draws)})"
    selects_on_groups = row.info.selects_on_groups.get(row.rule, False)
    access = {
        "train": row.info.trains_on_groups,
        "val (trained on)": row.info.trains_on_validation,
        "val": selects_on_groups and not row.info.trains_on_validation,
    }
    finished, asked = len(row.selections), len(row.chosen)
    return {
        "Tuned": tuned,
        "Group labels": ", ".join(split for split, used in access.items() if used) or "none",
        "Seeds": str(asked) if finished == asked else f"{finished} of {asked}",
    }


def _metrics(row: Row, rules: set[str]) -> dict[str, str]:
    columns = METRICS | {name: title for name, title in SELECTED_METRICS.items() if name in rules}
    return {title: _cell(list(_by_seed(row, name).values())) for name, title in columns.items()}


def _by_seed(row: Row, metric: str) -> dict[int, float]:
    name = f"{_reported_split(row)}.{metric}"
    values = {seed: selection.metrics[name] for seed, selection in row.selections.items()}
    return {seed: 100 * value for seed, value in values.items() if value is not None}


def _cell(values: Sequence[float]) -> str:
    if not values:
        return NOTHING
    summary = summarize_seeds(values)
    spread = "" if summary.deviation is None else f" ± {summary.deviation:.1f}"
    return f"{summary.mean:.1f}{spread}"


def _gaps(row: Row) -> str:
    """Why a cell rests on fewer trials than were asked for, with the seeds that it does rest on."""
    gaps = []
    if len(row.selections) < len(row.chosen):
        worst = _by_seed(row, "worst_group_acc")
        for trial in row.chosen:
            seed = trial.info.config["seed"]
            state = f"worst group {worst[seed]:.1f}" if seed in worst else trial.status
            gaps.append(f"seed {seed} {state}" + (f" ({trial.error})" if trial.error else ""))
    rivals = [draw for draw in row.draws if draw is not row.chosen]
    if incomplete := sum(any(t.status != "finished" for t in draw) for draw in rivals):
        gaps.append(f"{incomplete} of the other {len(rivals)} draws were stopped or did not finish")
    return "; ".join(gaps)


def _reported_split(row: Row) -> str:
    return "test" if "test" in row.info.splits else "val"
