"""Paper-style tables from sweeps' records, in no format yet."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress, zip_longest
from typing import Any

from shortcutbench.analysis.columns import (
    MetricColumn,
    is_for_each_group,
    metadata_title,
    selected_step,
)
from shortcutbench.analysis.layout import Layout, Medium
from shortcutbench.analysis.rows import Configuration, ResultRow, by_access, choose
from shortcutbench.errors import SettingError, suggest
from shortcutbench.evaluate.selection import metric_of, rule_names
from shortcutbench.records.folder import SweepFolder, table_block
from shortcutbench.records.naming.patterns import matches, paths_of
from shortcutbench.report.comparison import differences_table, scores_table, uncertainty_of
from shortcutbench.report.papers.arrangement import arrange_as
from shortcutbench.report.papers.comparability import sizes_table
from shortcutbench.report.tables.arrangement import Arrangement, arrange, find_baselines
from shortcutbench.report.tables.assembly import TITLES
from shortcutbench.report.tables.cells import Table

logger = logging.getLogger(__name__)


def tabulate(
    layout: Layout, all_rows: list[list[Configuration]], choices: Collection[str]
) -> list[Table]:
    """A key among `choices` that does not fit the trials is refused, and any other is ignored."""
    request = _Request(layout, choices)
    wanted = [own for rows in request.checked(all_rows) if (own := request.wanted(rows))] or [[]]
    tables = []
    for rows in wanted:
        rules = dict.fromkeys(selected_step(row.rule, row.info.metrics) for row in rows)
        when = f", at {' or '.join(rules)}" if len(wanted) > 1 else ""
        tables += [replace(table, title=table.title + when) for table in request.tables(rows)]
    if request.layout.paper and not request.layout.paper.rows:
        return tables[:1]  # The data's sizes are the same under every rule.
    return tables


def check_choices(
    layout: Layout, all_rows: list[list[Configuration]], choices: Collection[str]
) -> None:
    """Refuse what `tabulate` would."""
    _Request(layout, choices).checked(all_rows)


def layout_of(sweeps: Sequence[SweepFolder], choices: Mapping[str, Any], medium: Medium) -> Layout:
    """Naming a layout sets the sweeps' own aside. Otherwise the first that has one gives it."""
    own = table_block(sweeps)
    infos = (info for sweep in sweeps for info in sweep.manifest.trials.values())
    recorded = {name: metric for info in infos for name, metric in info.metrics.items()}
    return Layout.parse(choices if "layout" in choices else {**own, **choices}, recorded, medium)


def figures_layout(sweeps: Sequence[SweepFolder], choices: Mapping[str, Any]) -> Layout:
    """A `table` block may show a few rows. Only an option narrows what validation chooses from."""
    return layout_of(sweeps, {"rows": [], "select": None, **choices}, "page")


@dataclass
class _Request:
    layout: Layout
    choices: Collection[str]

    def refuse(self, key: str, problem: str) -> None:
        """A stored layout that does not fit the trials must not cost a sweep its table."""
        if key in self.choices:
            raise SettingError(key, problem)
        logger.warning("table.%s is ignored: %s", key, problem)
        self.layout = self.layout.model_copy(update={key: Layout.model_fields[key].default})

    def checked(self, all_rows: list[list[Configuration]]) -> list[list[ResultRow]]:
        rows_by_rule = [*self.by_rule(all_rows)]
        self.check([row for rows in rows_by_rule for row in rows])
        return rows_by_rule

    def by_rule(self, rows: list[list[Configuration]]) -> Iterator[list[ResultRow]]:
        """For the layout's rule; or else for each dataset's first rule, its second, and so on."""
        infos = [row[0][0].info for row in rows]
        named: dict[str, dict[str, None]] = defaultdict(dict)
        for info in infos:
            named[info.config.dataset] |= dict.fromkeys(info.rules)
        known = {"last"}.union(*named.values())
        if rows and (select := self.layout.select) and select not in known:
            again = "Add it to `select` and run the sweep again, which seldom has to train."
            remedy = again if metric_of(select) in rule_names() else suggest(select, known)
            self.refuse("select", f"no trial was selected by {select!r}. {remedy}")
        if self.layout.select:
            named = {dataset: {self.layout.select: None} for dataset in named}
        for rules in zip_longest(*named.values()):
            by_dataset = dict(zip(named, rules, strict=True))
            yield [
                choose(row, rule)
                for row, info in zip(rows, infos, strict=True)
                if (rule := by_dataset[info.config.dataset]) in info.kept_rules
            ]

    def check(self, rows: Sequence[ResultRow]) -> None:
        if not rows:
            return
        columns = [own for column in self.layout.columns for own in _spelt_out(column, rows)]
        layout = self.layout = self.layout.model_copy(update={"columns": columns})
        for key, patterns in (("rows", layout.rows), ("names", layout.names)):
            for pattern in patterns:
                if not any(matches(pattern, row.compared) for row in rows):
                    self.refuse(key, _no_match(pattern, rows))
        if layout.across and not any(paths_of(layout.across, row.compared) for row in rows):
            keys = {path.rpartition(".")[2] for row in rows for path in row.compared}
            self.refuse("across", f"no row has {layout.across!r}. {suggest(layout.across, keys)}")
        results = [result for row in rows for result in row.results]
        measures = {f"measures.{name}" for result in results for name in result.measures}
        for name in (c for c in layout.columns if results and c.startswith("measures.")):
            if name not in measures:
                self.refuse("columns", f"no trial has {name!r}. {suggest(name, measures)}")
        recorded = {name for row in rows for s in row.selections.values() for name in s.metrics}
        for metric in layout.metrics if recorded else ():
            names = {f"{row.split_of(metric)}.{metric.name}" for row in rows}
            if not names & recorded:
                name = min(names)
                self.refuse("columns", f"no trial has {name!r}. {suggest(name, recorded)}")

    def wanted(self, rows: list[ResultRow]) -> list[ResultRow]:
        if not self.layout.rows:
            return rows if self.layout.paper else by_access(rows)
        found = (row for p in self.layout.rows for row in rows if matches(p, row.compared))
        return [*dict.fromkeys(found)]

    def tables(self, rows: list[ResultRow]) -> list[Table]:
        layout, paper = self.layout, self.layout.paper
        if paper and not paper.rows:
            return [sizes_table(paper, rows, layout.published)]
        table = arrange_as(paper, rows, layout) if paper else arrange(rows, layout)
        self._hide_metrics(table)
        uncertainty, is_too_large = uncertainty_of(table, layout)
        tables = [scores_table(table, self.layout, uncertainty, is_too_large)]
        if not tables[0].columns:
            raise SettingError("hide", "no column is left. Hide fewer.")
        if uncertainty and (baseline := layout.baseline):
            if against := find_baselines(table, baseline):
                tables.append(differences_table(table, self.layout, uncertainty, against))
            else:
                self.refuse("baseline", _no_match(baseline, table.rows))
        return tables

    def _hide_metrics(self, table: Arrangement) -> None:
        """Before any statistics, so that hidden columns count as no comparisons."""
        layout = self.layout
        titles = [*TITLES, *filter(None, map(metadata_title, layout.columns))]
        titles += [title for own in table.blocks.values() for title in own.values()]
        for column in layout.hide:
            is_title = column.casefold() in map(str.casefold, titles)
            if not (is_title or metadata_title(column) or column in layout.hidden_metrics):
                self.refuse("hide", f"there is no column {column!r}. {suggest(column, titles)}")
                return
        splits = {None, *(row.reported_split for row in table.rows)}

        def is_hidden(metric: MetricColumn, title: str) -> bool:
            return title.casefold() in layout.hidden_titles or any(
                hidden == metric
                or (hidden.name == metric.name and {hidden.split, metric.split} <= splits)
                for hidden in layout.hidden_metrics.values()
            )

        for block, metrics in table.blocks.items():
            kept = [not is_hidden(*column) for column in metrics.items()]
            table.blocks[block] = dict(compress(metrics.items(), kept))
            for entry in table.entries:
                if entry.figures and block in entry.figures:
                    figures = [*compress(entry.figures[block], kept)]
                    entry.figures = entry.figures | {block: figures}


def _spelt_out(column: str, rows: Sequence[ResultRow]) -> list[str]:
    """`group_acc` as a column for each group that the split has."""
    if not any(is_for_each_group(column, row.info.metrics) for row in rows):
        return [column]
    split, _, kind = column.rpartition(".")
    groups = dict.fromkeys(
        group for row in rows for group in (*row.info.scored_groups, *row.info.inferred_groups)
    )
    scored = [
        group
        for group in groups
        for row in rows
        for selection in row.selections.values()
        if f"{split or row.reported_split}.{kind}.{group}" in selection.metrics
    ]
    return [f"{column}.{group}" for group in dict.fromkeys(scored or groups)]


def _no_match(pattern: str, rows: Sequence[ResultRow]) -> str:
    methods = ", ".join(dict.fromkeys(row.config.method for row in rows))
    return (
        f"no row matches {pattern!r}. Give a name or KEY=VALUE from a row's label, or several "
        f"with commas between them. The methods here are {methods}."
    )
