"""The rows that belong in one figure: those on the same data and backbone, under the same rule."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, combinations
from statistics import fmean

from matplotlib.figure import Figure

from shortcutbench.analysis.baselines import DEFAULT_BASELINE, baseline_of
from shortcutbench.analysis.columns import USUAL_METRICS, MetricColumn, quantity, selected_step
from shortcutbench.analysis.comparable import by_validation_groups
from shortcutbench.analysis.layout import Layout
from shortcutbench.analysis.ranking import compares_on_groups
from shortcutbench.analysis.rows import Configuration, ResultRow, choose
from shortcutbench.records.flat import Flat
from shortcutbench.records.formats import TrialInfo
from shortcutbench.records.naming.labels import assignments, distinguishing
from shortcutbench.records.naming.patterns import matches
from shortcutbench.report.figures.fonts import wrapped
from shortcutbench.report.figures.series import Series, best_first
from shortcutbench.report.figures.style import COLOURS
from shortcutbench.report.labels import numbered, setting_name, slug, without
from shortcutbench.report.naming import row_labels

KNOWN, CHALLENGE = "val.acc", "test.acc"
MAX_METRICS = 3
MAX_GROUPS = len(COLOURS) - 1
MAX_NAMED_GROUPS = 12


@dataclass(frozen=True)
class CaptionedFigure:
    kind: str
    """Part of its files' names."""
    title: str
    caption: str
    draw: Callable[[], Figure]
    """Drawing is slow, so it waits until the report is known to have room for the figure."""


@dataclass(frozen=True)
class FigureGroup:
    title: str
    stem: str
    """The start of its files' names."""
    series: list[Series]
    info: TrialInfo
    """That of its first row, for what all rows have in common."""
    rule: str
    split: str
    layout: Layout

    @property
    def selected_step(self) -> str:
        return selected_step(self.rule, self.info.metrics)

    @property
    def has_challenge_set(self) -> bool:
        return self.info.columns[:2] == [KNOWN, CHALLENGE]

    @property
    def is_about_groups(self) -> bool:
        """A task with metrics of its own has groups too, but they may be just its classes."""
        infos = [series.row.info for series in self.series]
        reads_groups = (i.trains_on_groups or i.selects_on_groups.get(self.rule) for i in infos)
        return not self.info.columns or any(reads_groups)

    @property
    def average(self) -> str:
        """The train-weighted accuracy is undefined where the split lacks a training group."""
        weighted = f"{self.split}.train_weighted_acc"
        is_defined = any(series.percentages(weighted) for series in self.series)
        return weighted if is_defined else f"{self.split}.acc"

    @cached_property
    def metrics(self) -> list[str]:
        """The headline results, which are all percentages."""
        usual = [f"{self.split}.worst_group_acc", self.average]
        # The usual two stand for any accuracy that selected. Another metric is shown beside them.
        is_accuracy = self.rule in (*USUAL_METRICS, "worst_class_acc")
        selected = self._in_percent([] if is_accuracy else [f"{self.split}.{self.rule}"])
        return self._in_percent(self.info.columns)[:MAX_METRICS] or [*selected, *usual]

    def _in_percent(self, names: Sequence[str]) -> list[str]:
        parsed = MetricColumn.parse_all(names, self.info.metrics)
        return [name for name, metric in parsed.items() if metric.declared.in_percent]

    @property
    def headline(self) -> str:
        """The metric by which the summary compares rows."""
        reported = (name for name in self.metrics if name.startswith(f"{self.split}."))
        return next(reported, self.metrics[0])

    def phrase(self, metric: str) -> str:
        """Such as "test worst-group accuracy"."""
        split, _, name = metric.partition(".")
        return f"{'validation' if split == 'val' else split} {quantity(name, self.info.metrics)}"

    def axis(self, metric: str) -> str:
        phrase = self.phrase(metric)
        return wrapped(f"{phrase[0].upper()}{phrase[1:]} (%)", 40)

    @cached_property
    def tasks(self) -> list[list[Series]]:
        """The rows with a result, by their training data."""
        tasks = defaultdict(list)
        for series in (series for series in self.series if series.row.selections):
            tasks[series.row.task].append(series)
        return [*tasks.values()]

    def rankings(self, rows: Sequence[Series]) -> list[list[Series]]:
        """The sets whose validation scores can be compared, each with its best row first."""
        scored = [series for series in rows if series.row.selections]
        pools = [scored]
        if compares_on_groups(self.rule):
            pools = by_validation_groups(scored, Series.infos)
        summary = self.layout.summary
        return [sorted(p, key=lambda s: s.row.rank(summary), reverse=True) for p in pools if p]

    def baseline_of(self, series: Series, among: Iterable[Series] | None = None) -> Series | None:
        """Of the rows with a result on the same task, or of those of them that are given."""
        rivals = self.series if among is None else among
        by_row = {s.row: s for s in rivals if s.row.task == series.row.task and s.row.selections}
        found = baseline_of(series.row, by_row, self.layout.baseline or DEFAULT_BASELINE)
        return by_row[found] if found else None

    @property
    def c_note(self) -> str:
        """Which group each entry of a controlling vector stands for, if any row has one."""
        orders = dict.fromkeys(
            ", ".join(groups[:MAX_NAMED_GROUPS] + ["..."] * (len(groups) > MAX_NAMED_GROUPS))
            for series in self.series
            for groups in [series.row.info.seen_groups]
            if series.has_c_for(groups)
        )
        note = f" The entries of c stand for these groups, in order: {'; or '.join(orders)}."
        return note if orders else ""

    @cached_property
    def logged(self) -> set[str]:
        return set().union(*(series.logged for series in self.series))

    def families(self, *paths: str) -> list[list[Series]]:
        """The sets of rows that differ in these settings alone."""
        families: dict[str, dict[str, Series]] = defaultdict(dict)
        for series in self.series:
            if all(path in series.settings for path in paths):
                rest = repr(sorted(without(series.settings, *paths).items()))
                families[rest].setdefault(repr([series.settings[p] for p in paths]), series)
        return [list(family.values()) for family in families.values() if len(family) > 1]

    @cached_property
    def varied(self) -> list[str]:
        """The numeric settings in which rows differ."""
        differences = distinguishing([series.settings for series in self.series])
        paths = {path for own in differences for path, v in own.items() if type(v) in (int, float)}
        return sorted(path for path in paths if not path.endswith((".version", "numerics")))

    @cached_property
    def grids(self) -> dict[tuple[str, str], list[list[Series]]]:
        """By two numeric settings: the sets of rows that differ in them alone."""
        return {
            pair: grids
            for pair in combinations(self.varied, 2)
            if (grids := [family for family in self.families(*pair) if _is_grid(family, pair)])
        }

    @property
    def hyperparameter_grids(self) -> dict[tuple[str, str], list[list[Series]]]:
        """Those in which validation can choose, as it cannot between settings of the data."""
        return {
            pair: grids
            for pair, grids in self.grids.items()
            if not any(path.startswith("dataset.") for path in pair)
        }

    @cached_property
    def leading(self) -> list[Series]:
        """All rows. If there are more than colours, a grid keeps only its best row."""
        grids = (
            chain(*self.hyperparameter_grids.values()) if len(self.series) > len(COLOURS) else ()
        )
        left_out = {series for grid in grids for series in best_first(grid)[1:]}
        return [series for series in self.series if series not in left_out]

    @property
    def grid_names(self) -> str:
        return ", or ".join(
            " and ".join(map(setting_name, pair)) for pair in self.hyperparameter_grids
        )

    @property
    def leading_note(self) -> str:
        note = f"Of the values of {self.grid_names}, only the pair with the best validation score"
        return "" if self.leading == self.series else f" {note} is drawn."

    def hardest(self, groups: Sequence[str]) -> tuple[list[str], str]:
        """As many groups as colours can tell apart, and a caption's note if others are left out."""

        def accuracy(group: str) -> float:
            values = [v for s in self.series for v in s.percentages(f"val.group_acc.{group}")]
            return fmean(values or [100])

        kept = sorted(groups, key=accuracy)[:MAX_GROUPS]
        note = f" Of {len(groups)} groups, these {len(kept)} have the lowest validation accuracy."
        return sorted(kept, key=groups.index), note if len(kept) < len(groups) else ""


def _is_grid(family: Sequence[Series], paths: tuple[str, str]) -> bool:
    """Settings that only change together would leave most of a heat map empty."""
    xs, ys = ([series.settings[path] for series in family] for path in paths)
    if not all(type(value) in (int, float) for value in xs + ys):
        return False
    columns, rows = len(set(xs)), len(set(ys))
    return min(columns, rows) > 1 and len(family) > columns * rows / 2


def figure_groups_of(
    all_rows: Sequence[list[Configuration]], layout: Layout | None = None
) -> list[FigureGroup]:
    layout = layout or Layout()
    blocks = defaultdict(list)
    for configurations in all_rows:
        info = configurations[0][0].info
        if (rule := layout.select or info.first_rule) in info.kept_rules:
            row = choose(configurations, rule)
            if not layout.rows or any(matches(pattern, row.compared) for pattern in layout.rows):
                blocks[row.task.family, rule].append(row)
    shared = [*map(_shared, blocks.values())]
    stems = [f"{slug(own['dataset'])}-{slug(own['model.backbone'])}" for own in shared]
    figure_groups = []
    for rows, own, stem in zip(blocks.values(), shared, numbered(stems, "{}-{}"), strict=True):
        labels = row_labels([{"method": row.config.method} | row.compared for row in rows], layout)
        series = [*map(Series, rows, labels, range(len(rows)))]
        tunings = {row.config.tuning for row in rows}
        title = ", ".join([*_names(own, shared), *(tunings if len(tunings) == 1 else ())])
        info, rule, split = rows[0].info, rows[0].rule, rows[0].reported_split
        figure_groups.append(FigureGroup(title, stem, series, info, rule, split, layout))
    return figure_groups


def _shared(rows: Sequence[ResultRow]) -> Flat:
    """The settings of the data and the backbone that can tell these rows from other figures'."""
    paths = (p for p in rows[0].settings if p.startswith("dataset") or p == "model.backbone")
    own = {path: rows[0].settings[path] for path in paths} | {"select": rows[0].rule}
    return without(own, "dataset.correlation", "dataset.known_attributes")


def _names(own: Flat, all_shared: Sequence[Flat]) -> list[str]:
    names = [own["dataset"], own["model.backbone"]]
    namesakes = [o for o in all_shared if [o["dataset"], o["model.backbone"]] == names]
    return [*names, *assignments(distinguishing(namesakes)[namesakes.index(own)])]
