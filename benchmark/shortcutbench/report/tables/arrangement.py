"""Which row stands on which line of a table, under which block of columns, and by what label."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import chain

from shortcutbench.analysis.baselines import baseline_of
from shortcutbench.analysis.columns import USUAL_METADATA, USUAL_METRICS, MetricColumn
from shortcutbench.analysis.layout import Layout
from shortcutbench.analysis.rows import ResultRow
from shortcutbench.records.config import GIVEN
from shortcutbench.records.flat import show
from shortcutbench.records.naming.labels import distinguishing
from shortcutbench.records.naming.patterns import matches, paths_of
from shortcutbench.report.naming import given_name, part_name, with_settings

PARTS = {
    "dataset": "Dataset",
    "model.backbone": "Backbone",
    "model.tuning": "Tuning",
    "groups": "Groups",
    "method": "Method",
    "train.sampler": "Sampler",
}
SEARCHED = "searched"
SOURCE, COMPARABLE = "Source", "Comparable"
ALWAYS_SHOWN = ("method", "train.sampler")
NEVER_HIDDEN = ("fingerprint", "revision", "version", "numerics")


@dataclass
class Entry:
    """A line of the table."""

    labels: dict[str, str]
    """By column title."""
    rows: dict[str, ResultRow] = field(default_factory=dict)
    """By block."""
    metadata: dict[str, str] = field(default_factory=dict)
    """By column title: what a line without rows says there."""
    figures: dict[str, list[str]] | None = None
    """By block, on a line of published figures."""
    published: "Entry | None" = None
    """The line with the paper's figures for this one."""


@dataclass
class Arrangement:
    subject: str
    blocks: dict[str, dict[MetricColumn, str]]
    """By heading: the metrics under it, with their titles."""
    entries: list[Entry]
    metadata: Sequence[str]
    notes: list[str]
    brief: bool
    """Whether searched rows give their budget alone, without the chosen values."""
    warnings: Sequence[str] = ()
    is_across_tasks: bool = False
    """Whether each block has its own data, so that a line's mean over them says something."""

    @property
    def rows(self) -> list[ResultRow]:
        return [row for entry in self.entries for row in entry.rows.values()]

    @property
    def has_several_contests(self) -> bool:
        """Whether rows on one task read different group labels, and so are not all rivals."""
        rivals = {(row.task, row.access) for row in self.rows}
        return len(rivals) > len({task for task, _ in rivals})


@dataclass(frozen=True)
class Placement:
    row: ResultRow
    block: str
    name: tuple[str, ...]
    """Rows of the same name can share a line."""


def arrange(rows: Sequence[ResultRow], layout: Layout) -> Arrangement:
    differences = distinguishing([row.compared for row in rows])
    across = {path for row in rows for path in _across(row, layout)}
    for_paper, is_across_datasets = layout.medium == "paper", across == {"dataset"}
    blocks_of = (
        _task_titles(rows, layout) if is_across_datasets else {r: _block(r, layout) for r in rows}
    )
    is_across_tasks = is_across_datasets or _are_tasks(across, blocks_of)
    by_block = defaultdict(list)
    for row in rows:
        by_block[blocks_of[row]].append(row.compared)
    # A contender is the same, whatever backbone and tuning each task gives it.
    compared = chain(*map(distinguishing, by_block.values())) if is_across_tasks else differences
    varying = {path for own in compared for path in own}
    if len({row.config.groups for row in rows}) > 1:
        varying.add("groups")
    parts = [p for p in PARTS if p not in across and not (for_paper and p == "train.sampler")]
    shown = [p for p in parts if p in ALWAYS_SHOWN or any(path.startswith(p) for path in varying)]
    unshown = [p for p in parts if p not in shown and p in rows[0].compared]
    of_tasks = [p for p in unshown if len({own[0].get(p) for own in by_block.values()}) > 1]
    shared = {p: rows[0].compared[p] for p in unshown if p not in of_tasks}
    subject = ", ".join(part_name(p, name, layout) for p, name in shared.items() if name != GIVEN)
    places = [Placement(r, blocks_of[r], (*(r.settings[p] for p in shown),)) for r in rows]
    warnings: list[str] = []
    if across or for_paper:
        paths, warnings = telling_apart(places, said={*shown, *across})
    else:
        paths = [{*own, *_changed(row)} for row, own in zip(rows, differences, strict=True)]
    labels = [_labels(row, own, shown, layout) for row, own in zip(rows, paths, strict=True)]
    blocks = {
        block: layout.metrics or _metrics([p.row for p in places if p.block == block], for_paper)
        for block in dict.fromkeys(place.block for place in places)
    }
    entries = share_lines(places, labels)
    models = (
        f"{block}, {' with '.join(part_name(p, own[0].get(p, SEARCHED), layout) for p in of_tasks)}"
        for block, own in by_block.items()
    )
    notes = [f"Each dataset has its own model: {'; '.join(models)}."] * bool(of_tasks)
    return Arrangement(
        subject, blocks, entries, USUAL_METADATA, notes, bool(across), warnings, is_across_tasks
    )


def _are_tasks(paths: Collection[str], blocks: dict[ResultRow, str]) -> bool:
    """Whether each block is scored on data of its own, as held-out domains are.

    A dataset's seed only repeats one task.
    """
    data = {(block, row.info.fingerprint) for row, block in blocks.items()}
    is_apart = len({fingerprint for _, fingerprint in data}) == len(data)
    kinds = {path.startswith("dataset.") and not path.endswith("seed") for path in paths}
    return kinds == {True} and is_apart


def _task_titles(rows: Sequence[ResultRow], layout: Layout) -> dict[ResultRow, str]:
    """Users' datasets are all called `table`. Where each has a sweep, they go by its name."""
    sweeps: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for row in rows:
        sweeps[_block(row, layout)][row.info.fingerprint].add(row.sweep)
    titles = {}
    for row in rows:
        by_data = sweeps[block := _block(row, layout)]
        names = [name for own in by_data.values() for name in own]
        is_named_apart = len(by_data) > 1 and len({*names}) == len(names)
        titles[row] = min(by_data[row.info.fingerprint]) if is_named_apart else block
    return titles


def telling_apart(
    places: Sequence[Placement], said: Collection[str]
) -> tuple[list[set[str]], list[str]]:
    """For each row, the settings that its label needs, and a note on the other differences.

    Recipes differ between blocks, so a label with every difference would fit only one block.
    """
    by_block, by_name = defaultdict(list), defaultdict(list)
    for place in places:
        by_block[place.block].append(place.row.compared)
        by_name[place.block, place.name].append(place.row.compared)
    varying = {path for rows in by_block.values() for own in distinguishing(rows) for path in own}
    essential = {path for path in varying if path.endswith(NEVER_HIDDEN)}
    needed: dict[tuple[str, ...], set[str]] = defaultdict(essential.copy)
    for (_, name), rows in by_name.items():
        needed[name].update(*distinguishing(rows))
    paths = [needed[place.name] for place in places]
    hidden = sorted(varying - {*said, "select", "train"} - set().union(*paths))
    note = f"Rows also differ in {', '.join(hidden)}, which bench trials lists."
    return paths, [note] if hidden else []


def share_lines(places: Sequence[Placement], labels: Sequence[dict[str, str]]) -> list[Entry]:
    """Rows with equal labels in different blocks share a line. Those in one block never do."""
    entries: dict[tuple[str | int, ...], Entry] = {}
    taken: Counter[tuple[str, ...]] = Counter()
    for place, own in zip(places, labels, strict=True):
        taken[spot := (place.block, *own.values())] += 1
        entries.setdefault((taken[spot], *own.values()), Entry(own)).rows[place.block] = place.row
    return [*entries.values()]


def _across(row: ResultRow, layout: Layout) -> list[str]:
    return paths_of(layout.across, row.compared) if layout.across else []


def _block(row: ResultRow, layout: Layout) -> str:
    values = {path: row.compared[path] for path in _across(row, layout)}
    if not values:
        return f"no {layout.across}" if layout.across else ""
    if values.keys() <= {*PARTS}:
        return ", ".join(part_name(part, show(name), layout) for part, name in values.items())
    return with_settings("", values, layout)


def _changed(row: ResultRow) -> set[str]:
    """The method's and sampler's own settings that are not at their defaults."""
    changed = row.info.identity.flat.keys() - {"method.version"}
    return {path for path in changed if path.rpartition(".")[0] in ALWAYS_SHOWN}


def _labels(
    row: ResultRow, paths: Collection[str], shown: Sequence[str], layout: Layout
) -> dict[str, str]:
    given, said = given_name(row.compared, layout)
    left = {path: v for path, v in row.compared.items() if path in paths and path not in said}
    labels = {}
    for part in shown:
        own = {path: left.pop(path) for path in list(left) if path.startswith(f"{part}.")}
        left.pop(part, None)
        name = (part == "method" and given) or part_name(part, row.settings[part], layout)
        labels[PARTS[part]] = with_settings(name, own, layout)
    left.pop("select", None)
    return labels | {"Settings": with_settings("", left, layout)}


def _metrics(rows: Sequence[ResultRow], only_headline: bool) -> dict[MetricColumn, str]:
    """Those that the datasets ask for, or the usual ones with any that selected; then users'."""
    usual = MetricColumn.parse_all(USUAL_METRICS, {})
    if only_headline:
        is_weighted = any(row.by_seed(usual["train_weighted_acc"]) for row in rows)
        average = "train_weighted_acc" if is_weighted else "acc"
        usual = {name: usual[name] for name in ("worst_group_acc", average)}
    columns: dict[str, MetricColumn | None] = {}
    for info in (row.info for row in rows):
        asked = [name for name in info.columns if name.partition(".")[0] in info.splits]
        names = [*(asked or [*usual, *info.rules]), *info.metrics]
        columns |= {
            name: MetricColumn.parse(name, info.metrics) for name in names if name not in columns
        }
    return {metric: metric.title for metric in columns.values() if metric}


def find_baselines(table: Arrangement, pattern: str) -> dict[tuple[int, str], int]:
    """By line and block: the line of its baseline."""
    against = {}
    for block in table.blocks:
        lines = {e.rows[block]: n for n, e in enumerate(table.entries) if block in e.rows}
        matching = [row for row in lines if matches(pattern, row.compared)]
        for row, n in lines.items():
            if baseline := baseline_of(row, matching, pattern):
                against[n, block] = lines[baseline]
    return dict(sorted(against.items(), key=lambda item: item[0][0]))
