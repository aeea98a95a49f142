"""An arrangement as a table of scores with their ties, and as one of differences."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from shortcutbench.analysis.columns import BUDGET_METADATA, METADATA, metadata_title
from shortcutbench.analysis.layout import Layout
from shortcutbench.analysis.rows import ResultRow
from shortcutbench.records.flat import Flat
from shortcutbench.records.warnings import group_sizes
from shortcutbench.report.naming import row_labels
from shortcutbench.report.tables.arrangement import Arrangement
from shortcutbench.report.tables.assembly import AGAINST, assemble
from shortcutbench.report.tables.captions import bold_caption, differences_caption, scores_caption
from shortcutbench.report.tables.cells import Table
from shortcutbench.report.tables.means import Means
from shortcutbench.report.tables.metadata import common_seeds, metadata_text
from shortcutbench.report.tables.scores import contests_of, mark_best, score_cells

if TYPE_CHECKING:
    from shortcutbench.report.tables.uncertainty import Uncertainty

MAX_PREDICTIONS = 2_000_000
"""A table resamples no more unless it is asked to. So many take several seconds."""
MIN_PREDICTIONS_PER_TRIAL = 2000
"""Reading a trial's file takes about as long as resampling this many."""


def uncertainty_of(table: Arrangement, layout: Layout) -> tuple["Uncertainty | None", bool]:
    """If the table needs it; and whether it goes without, only because of its size."""
    is_asked = bool(layout.intervals or layout.ties or layout.baseline)
    cells = [
        (row, metric)
        for entry in table.entries
        for block, row in entry.rows.items()
        for metric in table.blocks[block]
        # A metric from a plugin file may take one resample at a time, which is slow.
        if row.by_seed(metric) and (is_asked or metric.kind not in row.info.metrics)
    ]
    if not is_asked:
        has_ties = layout.ties is None and contests_of(table)
        if not (has_ties or (layout.intervals is None and layout.medium == "page")):
            return None, False
        sizes = (
            sum(group_sizes(selection, split).values())
            for row, split in {(row, row.split_of(metric)) for row, metric in cells}
            for selection in row.selections.values()
        )
        if sum(max(size, MIN_PREDICTIONS_PER_TRIAL) for size in sizes) > MAX_PREDICTIONS:
            return None, True
    if not table.rows:
        return None, False
    # Only here, since SciPy and PyArrow take a second to import.
    from shortcutbench.report.tables.uncertainty import Uncertainty

    return Uncertainty(cells, layout.summary, warn=is_asked), False


def scores_table(
    table: Arrangement, layout: Layout, uncertainty: "Uncertainty | None", is_too_large: bool
) -> Table:
    shown = uncertainty if layout.intervals else None
    if layout.intervals is None and layout.medium == "page":
        shown = uncertainty if uncertainty and not uncertainty.is_empty else None
    scores = score_cells(table, layout.summary, shown.bounds if shown else None)
    differ = uncertainty.differ if uncertainty and layout.ties is not False else None
    tested: dict[str, bool] = {}
    for contest in contests_of(table):
        title = f"{contest.block} {table.blocks[contest.block][contest.metric]}".strip()
        tested[title] = mark_best(scores, contest, differ) and tested.get(title, bool(differ))
    caption = scores_caption(table, layout, bool(shown)) + bold_caption(table, tested, is_too_large)
    table = replace(table, notes=table.notes + (shown.notes if shown else []))
    assembled = assemble(table, layout, caption, _metadata(table, layout), scores)
    means = Means.of(table, layout.summary)
    return means.added_to_scores(assembled, shown, differ) if means else assembled


def _metadata(table: Arrangement, layout: Layout) -> list[str]:
    asked = [*filter(metadata_title, layout.columns)] if layout.columns else [*table.metadata]
    if table.has_several_contests and "group_labels" not in asked:
        asked.insert(0, "group_labels")
    if layout.medium != "paper":
        return [*asked, *BUDGET_METADATA]

    def varies(name: str) -> bool:
        return len({metadata_text(name, [row], brief=True) for row in table.rows}) > 1

    if not (layout.columns or layout.paper):
        asked = [name for name in asked if name != "trains_once" and varies(name)]
    return asked + _seeds_column(table, layout)


def _seeds_column(table: Arrangement, layout: Layout) -> list[str]:
    says_not_run = any(METADATA["seeds"] in entry.metadata for entry in table.entries)
    is_in_caption = layout.medium == "paper" and common_seeds(table.rows) and not says_not_run
    return [] if is_in_caption else ["seeds"]


def differences_table(
    table: Arrangement,
    layout: Layout,
    uncertainty: "Uncertainty",
    against: dict[tuple[int, str], int],
) -> Table:
    """If there are several baselines, a column names each line's."""
    means = Means.of(table, layout.summary)
    of_means = means.baselines(against) if means else {}
    scores, comparisons = uncertainty.differences(table, against, len(of_means))
    baselines = {(n, block): table.entries[n].rows[block] for (_, block), n in against.items()}
    names = _baseline_names(baselines, layout)
    entries, notes = [], []
    for n, entry in enumerate(table.entries):
        own = dict.fromkeys(names[m, b] for b in entry.rows if (m := against.get((n, b), n)) != n)
        if len({*against.values()}) > 1:
            entry = replace(entry, metadata=entry.metadata | {AGAINST: " / ".join(own)})
        entries.append(entry)
        if any((n, block) not in against for block in entry.rows):
            notes = ["A row without a difference has no baseline on the same data."]
    baseline, *others = {*names.values()}
    if others or layout.medium != "paper":
        baseline = layout.baseline or baseline
    caption = differences_caption(table, layout, baseline, comparisons)
    table = replace(table, entries=entries, notes=notes + uncertainty.notes, warnings=())
    compared = assemble(table, layout, caption, _seeds_column(table, layout), scores)
    if means:
        compared = means.added_to_differences(compared, uncertainty, of_means, comparisons)
    return replace(compared, title=f"Differences from {baseline}")


def _baseline_names(
    baselines: Mapping[tuple[int, str], ResultRow], layout: Layout
) -> dict[tuple[int, str], str]:
    """A row is only compared on its own data, so a name need not say which data that is."""
    by_data: dict[object, dict[tuple[int, str], Flat]] = defaultdict(dict)
    for (n, block), row in baselines.items():
        by_data[block, row.info.fingerprint][n, block] = row.compared
    return {
        place: name
        for rows in by_data.values()
        for place, name in zip(rows, row_labels([*rows.values()], layout), strict=True)
    }
