"""What `bench report` writes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from shortcutbench.api.tables import SUFFIXES, Format, ResultTable
from shortcutbench.export.pick.table import picks_table
from shortcutbench.records.folder import SweepFolder
from shortcutbench.report.html.page import Supplements, write_report


def report(
    sweeps: Sequence[SweepFolder],
    out: Path,
    choices: Mapping[str, Any],
    *,
    all_figures: bool,
    examples: bool,
    style: Format | None,
    picks: bool = True,
) -> Path:
    """`picks` come with their commands, which need the sweeps' own folders."""
    files = {}
    if style:
        text = ResultTable(sweeps, choices).formatted(style)
        files[f"tables.{SUFFIXES[style]}"] = f"{text}\n".encode()
    supplements = Supplements(picks=partial(picks_table, sweeps) if picks else None, files=files)
    if examples:  # Only here, since reading the data imports torch.
        from shortcutbench.audit.sheet import sheet_style
        from shortcutbench.audit.worst_group import worst_group_sheets

        supplements = replace(supplements, examples=worst_group_sheets, style=sheet_style())
    return write_report(sweeps, out, all_figures, dict(choices), supplements)
