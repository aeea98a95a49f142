"""An audit's findings as files for programs."""

from typing import Any

from shortcutbench.audit.findings import Findings
from shortcutbench.audit.proportions import Rows

FORMAT = 1


def example_rows(findings: Findings) -> list[dict[str, Any]]:
    """The rows of examples.csv."""
    slice_of = {row: findings.name_of(own) for own in findings.slices for row in own.rows.tolist()}
    examples, answers = findings.examples, findings.answers
    sure = answers.probabilities
    return [
        {
            "input": examples.given[row],
            "label": examples.classes[examples.labels[row]],
            "prediction": answers.classes[answers.predictions[at]],
            "slice": slice_of.get(row, ""),
            "confidence": None if sure is None else round(float(sure[at].max()), 6),
        }
        for at, row in enumerate(findings.rows.tolist())
    ]


def summary_of(findings: Findings) -> dict[str, Any]:
    """The content of audit.json."""
    names = findings.examples.classes

    def scored(rows: Rows) -> dict[str, Any]:
        own = findings.accuracy(rows).interval()
        return {"size": len(rows), "acc": own.value, "acc_interval": [own.low, own.high]}

    def compared(label: int, rows: Rows, rest: Rows) -> dict[str, Any]:
        return {"label": names[label], **scored(rows), "rest_acc": findings.accuracy(rest).value}

    return {
        "format": FORMAT,
        "model": findings.model,
        "data": findings.examples.source,
        "verdict": findings.verdict,
        "conclusion": findings.conclusion,
        **scored(findings.rows),
        "left_out": len(findings.examples.labels) - len(findings.rows),
        "slices": [
            {"name": findings.name_of(own), "rule": own.rule.text}
            | compared(own.label, own.rows, findings.rest_of(own.label))
            | {"terms": [*map(vars, findings.terms_of(own))]}
            for own in findings.slices
        ],
        "attributes": [
            {"values": own.values, **compared(own.label, own.rows, own.rest), "gap": own.gap.value}
            | {"gap_interval": [own.gap.low, own.gap.high]}
            for own in findings.gaps
        ],
        "classes": [
            {"name": names[label], **scored(rows), "fails": label in findings.failing_classes}
            for label, rows in findings.classes.items()
        ],
        "notes": findings.notes,
    }
