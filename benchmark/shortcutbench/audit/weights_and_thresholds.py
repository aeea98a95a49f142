"""Fixes for a model that a sweep cannot train: sample weights, and thresholds."""

from collections import Counter
from typing import Any

import numpy as np
from scipy.special import expit

from shortcutbench.audit.findings import Findings
from shortcutbench.audit.groups import FixGroups, draw_split
from shortcutbench.audit.proportions import Rows
from shortcutbench.audit.rules import MIN_SIZE
from shortcutbench.evaluate.comparison import Change, Comparison
from shortcutbench.evaluate.metrics import registered_metrics
from shortcutbench.evaluate.predictions import Groups, Predictions
from shortcutbench.evaluate.thresholds import best_offsets

METRIC = "worst_group_acc"
MIN_PROBABILITY = 1e-12


def sample_weights(findings: Findings, positions: Rows) -> list[dict[str, Any]]:
    """Every group gets the same total, among the training rows and among the audited ones.

    `positions` are the examples' rows in their table, from 0. A row in no group weighs 1.
    """
    groups = FixGroups.choose(findings, findings.rows, MIN_SIZE).names(findings)
    is_audited = np.isin(np.arange(len(groups)), findings.rows).tolist()
    sizes = Counter(zip(is_audited, groups, strict=True))

    def weight(part: bool, group: str) -> float:
        known = [size for (own, name), size in sizes.items() if own == part and name]
        return round(sum(known) / len(known) / sizes[part, group], 6) if group else 1.0

    weights = {key: weight(*key) for key in sizes}
    rows = zip(positions.tolist(), is_audited, groups, strict=True)
    return [{"row": row, "group": name, "weight": weights[part, name]} for row, part, name in rows]


def better_thresholds(findings: Findings) -> dict[str, Any] | None:
    """They are chosen on half of the audited rows, and kept if clearly better on the other half."""
    answers, rows = findings.answers, findings.rows
    fitted = draw_split(findings)[rows] == "train"
    if answers.probabilities is None or len(findings.classes) < 2 or fitted.all():
        return None
    names = np.array(FixGroups.choose(findings, rows[fitted]).names(findings), object)[rows]
    labels, logs = findings.examples.labels[rows], np.log(answers.probabilities + MIN_PROBABILITY)
    if not (known := sorted({*names[fitted]} & {*names[~fitted]} - {""})):
        return None
    members = np.array([names == name for name in known])
    shares = members[:, fitted] / members[:, fitted].sum(axis=1, keepdims=True)
    offsets = best_offsets(logs[fitted], labels[fitted], shares, shares.mean(axis=0), 1)

    held_out, clusters = ~fitted, findings.examples.clusters
    groups = Groups.of_masks(dict(zip(known, members[:, held_out], strict=True)), held_out.sum())
    together = None if clusters is None else clusters[rows][held_out]
    old, new = (
        Predictions(
            labels[held_out], own[held_out], len(offsets), None, groups, groups, clusters=together
        )
        for own in (answers.predictions, (logs + offsets).argmax(axis=1))
    )
    gain = Change.of_metric(registered_metrics()[METRIC], METRIC, old, new)
    if not (gain and gain.is_gain):
        return None
    comparison = Comparison.of(old, new)
    remedy: dict[str, Any] = {
        "summary": f"On examples that did not choose them, the worst group goes {gain}, and "
        f"accuracy {comparison.overall}.",
        "offsets": dict(zip(answers.classes, offsets.tolist(), strict=True)),
    }
    if len(offsets) == 2:
        remedy |= {"class": answers.classes[1], "threshold": float(expit(offsets[0] - offsets[1]))}
    return remedy | {"gain": gain.json(), "comparison": comparison.json()}
