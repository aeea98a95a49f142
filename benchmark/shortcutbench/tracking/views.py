"""Saved views, which make MLflow's pages open on the few numbers that matter.

Their format is that of MLflow's own pages, and is not documented. The browser tests hold it.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import urlencode, urlsplit

from shortcutbench.evaluate.selection import column_of, metric_of
from shortcutbench.plugins import registry
from shortcutbench.records.formats import TrialInfo
from shortcutbench.tracking.owner import FOLDER

VIEW_TAG = "mlflow.sharedViewState."
BEST_FIRST, COMPARE = "best", "compare"
LABEL = "label"
"""A run's tag: its name without the seed, by which the seeds of one setting are grouped."""
LAST_SWEPT = "last_swept"
"""An experiment's tag, in seconds."""
USER_COLUMN = "attributes.`User`"
MAX_HEADLINES = 5
COLUMN_WIDTH = 180
"""In pixels. The default cuts the metrics' names short."""


def criterion(info: TrialInfo) -> tuple[str, bool]:
    """The validation metric that orders the runs, and whether higher is better."""
    known: Any = {**info.metrics, **registry.load_all("metrics")}
    rule = info.first_rule if metric_of(info.first_rule) in known else "acc"
    return column_of(rule), known[metric_of(rule)].higher_is_better


def headline_metrics(info: TrialInfo) -> list[str]:
    """The criterion, and then the dataset's own columns or the usual two."""
    split = "test" if "test" in info.splits else "val"
    names = [criterion(info)[0], *(info.columns or _trade_off(info, split)[::-1])]
    return [*dict.fromkeys(names)][:MAX_HEADLINES]


def view_tags(info: TrialInfo, created: int, is_shared: bool) -> dict[str, str]:
    """For an experiment of such trials, which was created at this time."""
    # A label tells apart only the trials of one folder.
    tags = [LABEL, FOLDER] if is_shared else [LABEL]
    order, higher_is_better = criterion(info)
    metrics = headline_metrics(info)
    columns = [f"metrics.`{name}`" for name in metrics]
    charts = [_scatter(*_trade_off(info, "val"))] * (not info.columns)
    charts += [{"type": "BAR", "metricKey": name, "displayName": name} for name in metrics]
    state = {
        "orderByKey": f"metrics.`{order}`",
        "orderByAsc": not higher_is_better,
        "selectedColumns": [*columns, *(f"tags.`{tag}`" for tag in tags)]
        + [USER_COLUMN] * is_shared,
        "columnOrder": columns,
        "columnWidths": dict.fromkeys(columns, COLUMN_WIDTH),
        "runsHiddenMode": "FIRST_20_RUNS",
        "compareRunCharts": [
            chart | {"uuid": f"headline-{n}", "metricSectionId": "headline"}
            for n, chart in enumerate(charts)
        ],
        "compareRunSections": [
            {"uuid": "headline", "name": "Headline", "display": True, "columns": 2}
        ],
        # Otherwise the sections that MLflow adds for the other metrics are sorted in front.
        "isAccordionReordered": True,
    }
    by_tags = [{"mode": "tag", "groupByData": tag} for tag in tags]
    grouped = state | {"groupBy": {"aggregateFunction": "average", "groupByKeys": by_tags}}
    views = {BEST_FIRST: ("Best by validation", state), COMPARE: ("Means over seeds", grouped)}
    return {
        VIEW_TAG + key: json.dumps({"name": name, "createdAt": created, "state": json.dumps(own)})
        for key, (name, own) in views.items()
    }


def _trade_off(info: TrialInfo, split: str) -> tuple[str, str]:
    sizes = info.group_sizes
    trained = {group for group, size in sizes.get("train", {}).items() if size}
    is_weighted = all(sizes.get(split, {}).get(group) for group in trained)
    return f"{split}.{'train_weighted_acc' if is_weighted else 'acc'}", f"{split}.worst_group_acc"


def _scatter(x: str, y: str) -> dict[str, Any]:
    axes = {"xaxis": {"key": x, "type": "METRIC"}, "yaxis": {"key": y, "type": "METRIC"}}
    return {"type": "SCATTER", "runsCountToCompare": 100, **axes}


def runs_route(experiment: str, view: str | None = BEST_FIRST) -> str:
    """What follows a server's address. Without `workflowType`, MLflow opens its page for traces."""
    # A view is ignored if the address has an order of its own.
    query = {"workflowType": "machine_learning", "viewStateShareKey": view}
    query["compareRunsMode"] = "CHART" if view == COMPARE else None
    return f"#/experiments/{experiment}/runs?{urlencode({k: v for k, v in query.items() if v})}"


def latest_route(experiments: Sequence[Any]) -> str:
    """To the runs of the experiment that was swept last."""

    def swept(experiment: Any) -> float:
        with suppress(KeyError, ValueError):
            return float(experiment.tags[LAST_SWEPT])
        return (experiment.last_update_time or 0) / 1000

    if not (latest := max(experiments, key=swept, default=None)):
        return ""
    has_view = VIEW_TAG + BEST_FIRST in latest.tags  # An earlier release saved none.
    return runs_route(latest.experiment_id, BEST_FIRST if has_view else None)


def link(server: str, route: str) -> str:
    """Without any password or token, since it is printed into logs."""
    parts = urlsplit(server)
    address = parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl()
    return f"{address.rstrip('/')}/{route}" if route else address
