"""An arrangement's labels, facts, scores and notes, put together as a `Table`."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import groupby

from shortcutbench.analysis.columns import METADATA, metadata_title
from shortcutbench.analysis.layout import Layout
from shortcutbench.report.citations import Citation
from shortcutbench.report.naming import part_citations
from shortcutbench.report.tables.arrangement import COMPARABLE, PARTS, SOURCE, Arrangement, Entry
from shortcutbench.report.tables.cells import Cell, Line, Role, ShownColumn, Table
from shortcutbench.report.tables.metadata import PACKED_COSTS, metadata_text, shows_packed_cost
from shortcutbench.report.tables.notes import data_warnings, row_warnings
from shortcutbench.report.tables.scores import Scores

AGAINST, SETTINGS = "Against", "Settings"
HEADINGS = (PARTS["dataset"], PARTS["model.backbone"])
WORDED = ("sampler", "tuned", "group_labels", "trains_once")
TITLES = (*PARTS.values(), SETTINGS, SOURCE, AGAINST, *METADATA.values(), COMPARABLE)
"""Of all the columns that are not scores or measures."""


def assemble(
    table: Arrangement, layout: Layout, caption: str, metadata: Collection[str], scores: Scores
) -> Table:
    shown = {name: title for name, title in METADATA.items() if name in metadata}
    shown |= {name: metadata_title(name) or name for name in metadata}
    numeric = {title for name, title in shown.items() if name not in WORDED}
    texts = []
    for entry in table.entries:
        rows = [entry.rows[block] for block in table.blocks if block in entry.rows]
        own = {
            title: metadata_text(name, rows, table.brief) for name, title in shown.items() if rows
        }
        texts.append(entry.metadata | own | entry.labels)

    def filled(*titles: str) -> list[str]:
        wanted = [t for t in dict.fromkeys(titles) if t.casefold() not in layout.hidden_titles]
        return [title for title in wanted if any(own.get(title) for own in texts)]

    labels = dict.fromkeys(title for entry in table.entries for title in entry.labels)
    named = [title for title in labels if title in PARTS.values()]
    left, right = filled(*named, SETTINGS, SOURCE, AGAINST, *shown.values()), filled(COMPARABLE)
    lines, starts = [], _section_starts(table.entries, layout)
    cited: set[tuple[str, Citation]] = set()
    has_several_contests = table.has_several_contests
    for n, entry in enumerate(table.entries):
        notes = {block: row_warnings(row, table.blocks[block]) for block, row in entry.rows.items()}
        middle = [
            replace(scores.get((n, block, metric), Cell()), marked=bool(notes.get(block)))
            for block, metrics in table.blocks.items()
            for metric in metrics
        ]
        before, after = (
            [Cell(texts[n].get(t, ""), citations=_cite(entry, t, layout, cited)) for t in side]
            for side in (left, right)
        )
        own_notes = [f"{block}: {note}" if block else note for block, note in notes.items() if note]
        read = texts[n].get(METADATA["group_labels"]) if has_several_contests else ""
        contest = f"group labels: {read}" if read else ""
        lines.append(
            Line(_line_name(entry), before + middle + after, own_notes, n in starts, contest)
        )
    roles = _roles([title for title in left if title in labels], texts)
    columns = [
        *(ShownColumn(t, numeric=t in numeric, role=roles.get(t, "detail")) for t in left),
        *(
            ShownColumn(title, block, numeric=True, role="score")
            for block, own in table.blocks.items()
            for title in own.values()
        ),
        *map(ShownColumn, right),
    ]
    on_cost = [PACKED_COSTS] * any(shows_packed_cost(n, table.rows) for n in shown)
    warnings = [*data_warnings(table.rows), *table.warnings]
    return Table(caption, columns, lines, table.notes + on_cost, warnings)


def _line_name(entry: Entry) -> str:
    return "; ".join(text for title, text in entry.labels.items() if text and title != COMPARABLE)


def _roles(titles: Sequence[str], texts: Sequence[dict[str, str]]) -> dict[str, Role]:
    """The sampler and the recipe are part of a name only where they tell lines apart."""

    def count_names(columns: Sequence[str]) -> int:
        return len({(*map(own.get, columns),) for own in texts})

    naming = [*titles]
    for spare in (SETTINGS, PARTS["train.sampler"]):
        if count_names(fewer := [t for t in naming if t != spare]) == count_names(naming):
            naming = fewer
    runs = len([*groupby(texts, lambda own: [*map(own.get, HEADINGS)])])
    # A heading for nearly every line would only double the table.
    headings = HEADINGS if 2 * runs <= len(texts) and {*naming} - {*HEADINGS} else ()
    return {title: "heading" if title in headings else "name" for title in naming}


def _cite(
    entry: Entry, title: str, layout: Layout, cited: set[tuple[str, Citation]]
) -> tuple[Citation, ...]:
    """Those of the cell's plugin, unless an earlier cell of it has them. Adds them to `cited`."""
    part = next((part for part in PARTS if PARTS[part] == title), None)
    if not (part and entry.rows and entry.labels.get(title)):
        return ()
    settings = next(iter(entry.rows.values())).settings
    found = [(settings[part], citation) for citation in part_citations(part, settings, layout)]
    new = (*(citation for name, citation in found if (name, citation) not in cited),)
    cited.update(found)
    return new


def _section_starts(entries: Sequence[Entry], layout: Layout) -> set[int]:
    """Where the task or the access to group labels changes, if the lines are in that order."""
    if layout.paper or layout.across or layout.rows:
        return set()
    peers = [{(row.task, row.access) for row in entry.rows.values()} for entry in entries]
    return {n for n in range(1, len(peers)) if peers[n] != peers[n - 1]}
