"""What an audit offers against its findings: a sweep, or else sample weights and thresholds."""

import json
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from shortcutbench.audit.findings import Findings
from shortcutbench.audit.subjects import Subject
from shortcutbench.audit.table import AuditedTable
from shortcutbench.audit.weights_and_thresholds import better_thresholds, sample_weights
from shortcutbench.files import absolute
from shortcutbench.markup import csv_table

WEIGHTS, THRESHOLDS = "weights.csv", "thresholds.json"


@dataclass(frozen=True)
class Remedies:
    command: str | None = None
    """It runs the sweep of fixes."""
    weights: list[dict[str, Any]] | None = None
    thresholds: dict[str, Any] | None = None
    files: Mapping[str, bytes] = field(default_factory=dict)


def offer_remedies(
    subject: Subject, findings: Findings, plugins: Sequence[Path], out: Path
) -> Remedies:
    """A sweep is written whatever was found, so that a script can go on to its verdict."""
    source = subject.source
    if original := subject.original:
        from shortcutbench.audit.fixes import SWEEP, FixData, fix_sweep  # It loads torch.

        if isinstance(source, AuditedTable):
            data = FixData.of_table(source, findings, original)
        else:
            data = FixData.of_trial(source, findings)
        name = re.sub(r"\W+", "_", f"{absolute(out).name}_fix", flags=re.ASCII).lstrip("_")
        command = shlex.join(["bench", "sweep", str(out / SWEEP)])
        return Remedies(command, files=fix_sweep(name, findings, original, data, plugins))
    assert isinstance(source, AuditedTable), "a trial can be trained"
    if findings.conclusion not in ("shortcut", "failing_class") or len(findings.classes) < 2:
        return Remedies()
    weights = sample_weights(findings, source.rows.positions)
    files = {WEIGHTS: f"{csv_table(weights)}\n".encode()}
    if thresholds := better_thresholds(findings):
        files[THRESHOLDS] = f"{json.dumps(thresholds, indent=1)}\n".encode()
    return Remedies(weights=weights, thresholds=thresholds, files=files)
