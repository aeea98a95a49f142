"""An audit as one self-contained HTML page."""

from collections import Counter
from functools import partial

import numpy as np

from shortcutbench.audit.findings import Findings
from shortcutbench.audit.proportions import Rows
from shortcutbench.audit.remedies import Remedies
from shortcutbench.audit.sheet import render_sheet, sheet_style, template
from shortcutbench.audit.slices import Slice

MAX_SHEETS = 6
"""Slices that get sheets. With their number of cards, it bounds the page's size."""
MAX_TABLE_ROWS = 20
MAX_NAMED_ANSWERS = 3
SEARCHED = {
    "images": "clusters of the pictures, and their brightness and colours",
    "texts": "the texts' words and lengths",
    "vectors": "rules on one or two columns, or an embedding's clusters",
}


def render_page(findings: Findings, remedies: Remedies) -> str:
    examples, outcomes = findings.examples, findings.outcomes
    names = examples.classes

    def marked(own: Slice) -> list[str]:
        return [*own.rule.sources, *(term.source for term in findings.terms_of(own))]

    def taken_for(label: int) -> str:
        answers = outcomes.predictions[findings.classes[label]]
        commonest = Counter(answers.tolist()).most_common(MAX_NAMED_ANSWERS)
        shares = (f"{names[code]} ({size / len(answers):.0%})" for code, size in commonest)
        return f"The model's commonest answers for it: {', '.join(shares)}."

    is_wrong, sure = ~outcomes.is_right(findings.rows), findings.answers.probabilities
    errors = _sample(findings.rows[is_wrong])
    if sure is not None:
        errors = findings.rows[is_wrong][np.argsort(-sure[is_wrong].max(axis=1), kind="stable")]
    classes = [(names[label], rows) for label, rows in findings.classes.items()]
    # Each class's first slice goes first, since its rule holds with no exception.
    slices = sorted(findings.slices, key=lambda own: own.number > 1)
    return template("page.html.jinja").render(
        findings=findings,
        examples=examples,
        remedies=remedies,
        accuracy=findings.accuracy,
        classes=sorted(classes, key=lambda own: findings.accuracy(own[1]).value),
        shown_slices=slices[:MAX_SHEETS],
        further_slices=[
            (f"{findings.name_of(own)}, {findings.rule_of(own)}", own.rows)
            for own in slices[MAX_SHEETS:]
        ],
        has_overlaps=any(own.number > 1 for own in slices),
        errors=errors,
        has_confidence=sure is not None,
        searched=SEARCHED[examples.inputs.modality],
        sheet=partial(render_sheet, examples, outcomes),
        marked=marked,
        taken_for=taken_for,
        sample=_sample,
        right_ones=lambda rows: _sample(rows[outcomes.is_right(rows)]),
        sheet_style=sheet_style(),
        max_rows=MAX_TABLE_ROWS,
    )


def _sample(rows: Rows) -> Rows:
    return np.random.default_rng(0).permutation(rows)
