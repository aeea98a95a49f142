"""The report: one self-contained HTML page, and its figures as files."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from markupsafe import Markup

from shortcutbench.analysis.original import Original
from shortcutbench.analysis.rows import ResultRow, merge_rows, read_rows
from shortcutbench.records.folder import SweepFolder
from shortcutbench.report.build import figures_layout, layout_of, tabulate
from shortcutbench.report.figures.figure_group import CaptionedFigure, FigureGroup, figure_groups_of
from shortcutbench.report.figures.gallery import figures_of, render_figures
from shortcutbench.report.figures.kinds.convergence import convergence_table
from shortcutbench.report.figures.style import styled
from shortcutbench.report.html.folder import check_free, replace_report
from shortcutbench.report.html.frame import PAGE, template
from shortcutbench.report.html.terms import terms_used
from shortcutbench.report.summary import Finding, findings
from shortcutbench.report.tables.cells import Table
from shortcutbench.report.tables.render import to_markdown

CONVERGENCE = "convergence.md"

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Supplements:
    """What the layers above add to a report."""

    picks: Callable[[FigureGroup], Table | None] | None = None
    examples: Callable[[ResultRow, str], Markup] | None = None
    """Of the row that validation chose, given its label."""
    style: Markup = field(default_factory=Markup)
    files: Mapping[str, bytes] = field(default_factory=dict)


@dataclass(frozen=True)
class Section:
    figure_group: FigureGroup
    findings: list[Finding]
    figures: dict[str, CaptionedFigure]
    tables: dict[str, Table]
    """By the kind of figure that each follows."""


def write_report(
    sweeps: Sequence[SweepFolder],
    folder: Path,
    all_figures: bool,
    choices: Mapping[str, Any],
    supplements: Supplements,
) -> Path:
    """Return the page's path. `choices` are keys of a `Layout`, and win over the sweeps' own."""
    check_free(folder, [PAGE, *supplements.files])  # Before the drawing, which takes a while.
    tables, rows = [], []
    sharing = [[*sweeps]] if choices else _sharing_tables(sweeps)
    for together in sharing:
        own = read_rows(together)
        prefix = f"{_title(together)}: " if len(sharing) > 1 else ""
        found = tabulate(layout_of(together, choices, "page"), own, choices)
        tables += [replace(table, title=prefix + table.title) for table in found]
        rows += own
    layout = figures_layout(sweeps, choices)
    figure_groups, original = figure_groups_of(merge_rows(rows), layout), Original.find(sweeps)
    sections = [_section(own, original, supplements) for own in figure_groups]
    with styled():
        files = render_figures([section.figures for section in sections], all_figures)
    stems = [stem for section in sections for stem in section.figures]
    drawn = {stem for stem in stems if f"{stem}.png" in files}
    if len(drawn) < len(stems):
        message = "drew %d of %d figures. The page names the others, and --all-figures draws them."
        logger.info(message, len(drawn), len(stems))
    if ratios := [section.tables["subsets"] for section in sections if "subsets" in section.tables]:
        files[CONVERGENCE] = f"{to_markdown(ratios)}\n".encode()
    terms = terms_used([*_texts(tables, sections)], [own.figure_group for own in sections])
    page = template(__package__).render(
        title=_title(sweeps),
        tables=tables,
        sections=sections,
        examples=[*_examples(sections, supplements)],
        terms=terms,
        style=supplements.style,
        anchors={term.title: f"term-{n}" for n, term in enumerate(terms, 1)},
        files=files,
        drawn=drawn,
    )
    replace_report(folder, {**files, **supplements.files, PAGE: page.encode()})
    return folder / PAGE


def _title(sweeps: Sequence[SweepFolder]) -> str:
    return ", ".join(dict.fromkeys(sweep.manifest.name for sweep in sweeps))


def _section(
    figure_group: FigureGroup, original: Original | None, supplements: Supplements
) -> Section:
    figures, found = figures_of(figure_group), [*findings(figure_group, original)]
    tables = {"subsets": convergence_table(figure_group)}
    if supplements.picks and any(figure.kind == "front" for figure in figures.values()):
        tables["front"] = supplements.picks(figure_group)
    return Section(figure_group, found, figures, {k: t for k, t in tables.items() if t})


def _examples(
    sections: Sequence[Section], supplements: Supplements
) -> Iterator[tuple[str, Markup]]:
    """Each under the heading that its finding has in the summary."""
    for finding in (finding for section in sections for finding in section.findings):
        if supplements.examples and (chosen := finding.chosen):
            yield finding.subject, supplements.examples(chosen.row, chosen.label)


def _texts(tables: Sequence[Table], sections: Sequence[Section]) -> Iterator[str]:
    """Where the page may use a term."""
    for table in (*tables, *(table for section in sections for table in section.tables.values())):
        yield from (table.caption, *table.all_notes, *(column.title for column in table.columns))
        for line in table.lines:
            for column, cell in zip(table.columns, line.cells, strict=True):
                yield cell.text.partition(",")[0] if column.title == "Sampler" else cell.text
    for section in sections:
        yield from map(section.figure_group.phrase, section.figure_group.metrics)
        yield from (f"{figure.title} {figure.caption}" for figure in section.figures.values())
        yield from (text for own in section.findings for text in own.sentences + own.warnings)


def _sharing_tables(sweeps: Sequence[SweepFolder]) -> list[list[SweepFolder]]:
    """Sweeps share a table if they have the same datasets and ask for the same layout."""
    alike = defaultdict(list)
    for sweep in sweeps:
        datasets = {info.config.dataset for info in sweep.manifest.trials.values()}
        alike[repr(sweep.manifest.table), frozenset(datasets)].append(sweep)
    return [*alike.values()]
