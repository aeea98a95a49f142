"""Our rows in the layout of a paper's table, beside its figures."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from shortcutbench.analysis.columns import METADATA, MetricColumn
from shortcutbench.analysis.layout import Layout
from shortcutbench.analysis.published.tables import PaperRow, PaperTable, Task
from shortcutbench.analysis.rows import ResultRow
from shortcutbench.records.naming.patterns import matches, paths_of, terms
from shortcutbench.report.naming import part_name, with_settings
from shortcutbench.report.papers.comparability import MEANING, mismatches
from shortcutbench.report.tables.arrangement import (
    COMPARABLE,
    SOURCE,
    Arrangement,
    Entry,
    Placement,
    share_lines,
    telling_apart,
)
from shortcutbench.report.tables.metadata import joined


def arrange_as(paper: PaperTable, rows: Sequence[ResultRow], layout: Layout) -> Arrangement:
    found = {row.title: _places(paper, row, rows) for row in paper.rows}
    places = [place for own in found.values() for place in own]
    tasks = {key: t for key, t in paper.tasks.items() if any(p.block == t.title for p in places)}
    tasks = tasks or paper.tasks
    said = {"method", "model.backbone", "model.tuning", "train.sampler"} | {
        path
        for row in paper.rows
        for key, _ in terms(row.match)
        for place in found[row.title]
        for path in paths_of(key, place.row.compared)
    }
    paths, warnings = telling_apart(places, said)
    labels = [_labels(place, own, layout) for place, own in zip(places, paths, strict=True)]
    ours = share_lines(places, labels)

    entries: list[Entry] = []
    reasons: list[str] = []
    notes: list[str] = []
    for row in paper.rows:
        own = [entry for entry in ours if entry.labels["Method"] == row.title]
        if not own and (layout.rows or not row.figures.keys() & tasks.keys()):
            continue
        if layout.published:
            entries += _beside_published(paper, tasks, row, own, reasons, layout)
        else:
            entries += own or [
                Entry({"Method": row.title}, metadata={METADATA["seeds"]: "not run"})
            ]
    if left_out := len(rows) - len({place.row for place in places}):
        warnings.append(f"This layout leaves out {left_out} of our rows; --layout plain has all.")
    if layout.published:
        notes += [f"Published figures: {paper.source}, {paper.title}.", *paper.notes]
        notes += [MEANING, *dict.fromkeys(reasons)] if places else []
    if not places:  # There is nothing to compare with.
        for entry in entries:
            entry.labels.pop(COMPARABLE, None)
    blocks = {task.title: layout.metrics or _metrics(task) for task in tasks.values()}
    subject = ", ".join([f"After {paper.title} of {paper.source}", *_drop_shared(entries)])
    return Arrangement(
        subject, blocks, entries, paper.metadata, notes, brief=True, warnings=warnings
    )


def _places(paper: PaperTable, wanted: PaperRow, rows: Sequence[ResultRow]) -> list[Placement]:
    """For each task, our rows that match. If some have the paper's model, those alone."""
    places = []
    matching = [row for row in rows if matches(wanted.match, row.compared)]
    for task in paper.tasks.values():
        own = [row for row in matching if _task_of(paper, row) is task]
        for path, value in (("model.tuning", wanted.tuning), ("model.backbone", wanted.backbone)):
            own = [row for row in own if row.settings[path] == value] or own
        places += [Placement(row, task.title, _name(wanted, task, row)) for row in own]
    return places


def _task_of(paper: PaperTable, row: ResultRow) -> Task | None:
    tasks = [task for task in paper.tasks.values() if task.dataset == row.config.dataset]
    return max(tasks, key=lambda task: task.backbone == row.config.backbone, default=None)


def _name(wanted: PaperRow, task: Task, row: ResultRow) -> tuple[str, ...]:
    """Its backbone, unless the block's heading gives it, and its tuning, unless the paper's."""
    backbone, tuning = row.config.backbone, row.config.tuning
    return wanted.title, backbone * (backbone != task.backbone), tuning * (tuning != wanted.tuning)


def _labels(place: Placement, paths: set[str], layout: Layout) -> dict[str, str]:
    settings = {k: v for k, v in place.row.compared.items() if k in paths and k != "select"}
    method, backbone, tuning = place.name
    return {
        "Method": method,
        "Backbone": part_name("model.backbone", backbone, layout),
        "Tuning": part_name("model.tuning", tuning, layout),
        "Settings": with_settings("", settings, layout),
    }


def _beside_published(
    paper: PaperTable,
    tasks: dict[str, Task],
    row: PaperRow,
    ours: list[Entry],
    reasons: list[str],
    layout: Layout,
) -> list[Entry]:
    """Our lines, each run of them followed by the paper's. Adds why they differ to `reasons`."""
    figures = {task.title: row.figures[key] for key, task in tasks.items() if key in row.figures}
    size = joined([row.size[key] for key in tasks]) if isinstance(row.size, dict) else row.size
    backbone = part_name("model.backbone", row.backbone or "", layout)
    published = Entry(
        {"Method": row.title, "Backbone": backbone, SOURCE: "published"},
        metadata={METADATA["parameters"]: size, METADATA["share"]: size},
        figures=figures,
    )

    def comparability(entry: Entry) -> str:
        found = {
            task.title: mismatches(paper, task, row, entry.rows[task.title])
            for task in tasks.values()
            if task.title in entry.rows and task.title in figures
        }
        reasons.extend(reason for own in found.values() for reason in own.values())
        kinds = dict.fromkeys(kind for own in found.values() for kind in own)
        spared = [title for title, own in found.items() if not own]
        if kinds:
            return f"{'only ' + ', '.join(spared) if spared else 'no'}: {', '.join(kinds)}"
        return "yes" if found else ""

    entries = []
    for comparable, run in groupby(ours, comparability):
        line = replace(published, labels=published.labels | {COMPARABLE: comparable})
        entries += [replace(e, labels=e.labels | {SOURCE: "ours"}, published=line) for e in run]
        entries += [line] if figures else []
    return entries or [replace(published, labels=published.labels | {COMPARABLE: "not run"})]


def _drop_shared(entries: Sequence[Entry]) -> list[str]:
    """A backbone that every line has moves to the caption."""
    backbones = {entry.labels["Backbone"] for entry in entries if "Backbone" in entry.labels}
    if len(backbones) != 1:
        return []
    for entry in entries:
        entry.labels["Backbone"] = ""
    return [backbone for backbone in backbones if backbone]


def _metrics(task: Task) -> dict[MetricColumn, str]:
    parsed = ((MetricColumn.parse(name, {}), title) for name, title in task.metrics.items())
    return {metric: title for metric, title in parsed if metric}
