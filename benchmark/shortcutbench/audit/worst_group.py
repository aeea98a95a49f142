"""The examples behind a table row's worst group, for `bench report --examples`."""

import logging

import numpy as np
from markupsafe import Markup

from shortcutbench.analysis.rows import ResultRow
from shortcutbench.audit.examples import AuditedExamples
from shortcutbench.audit.proportions import Outcomes
from shortcutbench.audit.sheet import render_sheet, template
from shortcutbench.data.download.fetching import without_downloads
from shortcutbench.data.loading import load_data, true_data
from shortcutbench.errors import InputError
from shortcutbench.export.origin import recorded_dataset
from shortcutbench.records.predictions import read_predictions

logger = logging.getLogger(__name__)


def worst_group_sheets(row: ResultRow, label: str) -> Markup:
    """A note stands in for them if the data is not at hand."""
    try:
        with without_downloads():
            content = _content(row)
    except InputError as error:
        logger.warning("no examples for %s: %s", label, error)
        content = {"sheets": None}
    return Markup(template("worst_group.html.jinja").render(label=label, **content))


def _content(row: ResultRow) -> dict[str, object]:
    """Of the seed that validation prefers. Its stored predictions spare running the model."""
    seed = row.best_seed
    (record,) = (t.record for t in row.chosen if t.info.seed == seed)
    name, dataset = row.reported_split, recorded_dataset(record.info, {})
    stored, data = read_predictions(record, row.selections[seed].step, name), load_data(dataset)
    if data.card.fingerprint != record.info.fingerprint:
        raise InputError(f"{dataset.name} is not the data that the trial ran on.")
    data = true_data(dataset, data)
    split, examples = data.splits[name], AuditedExamples.of_split(data, dataset.name, name, [])
    masks = split.evaluation_groups or {g: split.groups == n for n, g in enumerate(data.groups)}
    members = {group: np.flatnonzero(np.asarray(masks[group]) & stored.scored) for group in masks}
    wrong = stored.predictions != stored.labels
    error_rates = {group: wrong[rows].mean() for group, rows in members.items() if len(rows)}
    if not error_rates:
        raise InputError(f"no example of the {name} split has a known group.")
    worst = max(error_rates, key=error_rates.__getitem__)
    rows = np.random.default_rng(0).permutation(members[worst])
    outcomes = Outcomes(stored.labels, stored.predictions)
    sheets = {
        title: render_sheet(examples, outcomes, own)
        for title, own in (("wrong", rows[wrong[rows]]), ("right", rows[~wrong[rows]]))
        if len(own)
    }
    sizes = {"size": len(rows), "errors": int(wrong[rows].sum())}
    return {"seed": seed, "split": name, "group": worst, "sheets": sheets, **sizes}
