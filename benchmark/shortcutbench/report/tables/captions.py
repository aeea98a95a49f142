"""What a table's caption says of its numbers."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from shortcutbench.analysis.columns import selected_step
from shortcutbench.analysis.layout import Layout
from shortcutbench.analysis.rows import ResultRow
from shortcutbench.evaluate.selection import split_of
from shortcutbench.report.tables.arrangement import Arrangement
from shortcutbench.report.tables.cells import TIE
from shortcutbench.report.tables.metadata import common_seeds

OPTIMISTIC = "Validation scores are optimistic, because the same split chose the checkpoint"


def scores_caption(table: Arrangement, layout: Layout, intervals: bool) -> str:
    if not table.rows:
        return f"{table.subject}: in %."
    seeds = _seeds(table, layout)
    over_seeds = f"{layout.summary} over {seeds}"
    if intervals:
        over_seeds += " [95% interval over seeds and examples]"
    elif layout.summary == "mean" and seeds != "1 seed":
        over_seeds = f"mean ± sample deviation over {seeds}"
    return f"{_measured(table, 'in %')}, {over_seeds}.{_budget(table, layout)}{_caveat(table)}"


def bold_caption(table: Arrangement, tested: Mapping[str, bool], is_too_large: bool) -> str:
    """`tested` says, by the title of each column with bold type, whether its ties are known."""
    if not tested:
        return ""
    backbones = {
        (block, row.config.backbone) for entry in table.entries for block, row in entry.rows.items()
    }
    peers = " on its backbone" if len(backbones) > len({b for b, _ in backbones}) else ""
    if len({row.access for row in table.rows}) > 1:
        peers += " among the rows that read the same group labels"
    if not any(tested.values()):
        remedy = " in so large a table; --ties does that" if is_too_large else ""
        return f" Bold: the best{peers}. Ties were not tested{remedy}."
    untested = ", ".join(title for title in tested if not tested[title])
    return (
        f" Bold: the best{peers}. {TIE}: ties with it, as the 95% interval of the difference "
        "includes 0." + f" Not all ties were tested under {untested}." * bool(untested)
    )


def differences_caption(table: Arrangement, layout: Layout, baseline: str, comparisons: int) -> str:
    corrected = f", corrected for {comparisons} comparisons" if comparisons > 1 else ""
    return (
        f"{_measured(table, 'in points')}, as the difference of {layout.summary}s from {baseline} "
        f"[95% interval over {_seeds(table, layout)} and paired examples{corrected}]."
        f"{_caveat(table)} Bold: the interval excludes 0."
    )


def _seeds(table: Arrangement, layout: Layout) -> str:
    if layout.medium != "paper" or not (count := common_seeds(table.rows)):
        return "seeds"
    return f"{count} seed{'s' * (count > 1)}"


def _budget(table: Arrangement, layout: Layout) -> str:
    """What a table for a paper has no column for."""
    counts = {len(row.configurations) for row in table.rows}
    if layout.medium != "paper" or counts == {1}:
        return ""
    most = f"{'up to ' * (len(counts) > 1)}{max(counts)}"
    return f" Validation chose among {most} hyperparameter configurations for each row."


def _measured(table: Arrangement, unit: str) -> str:
    metrics = {metric for block in table.blocks.values() for metric in block}
    splits = {row.split_of(m) for row in table.rows for m in metrics if m.split is None}
    what = "accuracy" if all("acc" in metric.name for metric in metrics) else "scores"
    if splits:
        what = f"{' or '.join(sorted(splits))} {what}"
    if unscaled := sorted({metric.kind for metric in metrics if metric.scale == 1}):
        unit += f" (except {', '.join(unscaled)})"
    text = f"{what} {unit} at {_step(table.rows)}"
    return f"{table.subject}: {text}" if table.subject else text[0].upper() + text[1:]


def _step(rows: Sequence[ResultRow]) -> str:
    datasets: dict[str, dict[str, None]] = defaultdict(dict)
    for row in rows:
        datasets[selected_step(row.rule, row.info.metrics)][row.config.dataset] = None
    return " or ".join(
        step + (f" ({', '.join(own)})" if len(datasets) > 1 else "")
        for step, own in datasets.items()
    )


def _caveat(table: Arrangement) -> str:
    on_val = {
        (metric, title, row.config.dataset)
        for entry in table.entries
        for block, row in entry.rows.items()
        for metric, title in table.blocks[block].items()
        if row.split_of(metric) in ("val", split_of(row.rule))
        and (row.rule != "last" or len(row.configurations) > 1)
    }
    named = sorted({title if metric.split else dataset for metric, title, dataset in on_val})
    return f" {OPTIMISTIC}: {', '.join(named)}." if named else ""
