"""The commands that read a sweep's records: `trials`, `table` and `archive`."""

import json
import logging
from pathlib import Path
from typing import Annotated, Literal

import typer

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A sweep's output folder.")]

logger = logging.getLogger(__name__)


def trials(
    folder: Folder,
    style: Annotated[
        Literal["md", "csv", "json"],
        typer.Option("--format", help="csv and json hold every setting and metric."),
    ] = "md",
    include_earlier: Annotated[
        bool, typer.Option("--all", help="Add the trials of earlier sweeps into this folder.")
    ] = False,
) -> None:
    """Print one row per trial."""
    from shortcutbench.report.text import csv_table
    from shortcutbench.report.trials import TrialState, overview
    from shortcutbench.store.folder import SweepFolder

    sweep = SweepFolder.open(folder)
    records, earlier = sweep.records(), list(sweep.earlier_records())
    if include_earlier:
        records += earlier
    elif earlier:
        logger.info("%d trials of earlier sweeps are left out; --all adds them", len(earlier))
    states = [TrialState.read(record) for record in records]
    if style == "md":
        print(overview(states))
        return
    rows = [state.fields() for state in states]
    print(csv_table(rows) if style == "csv" else json.dumps(rows, indent=1))


def table(
    folders: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="Sweeps' output folders.")
    ],
    style: Annotated[Literal["md"], typer.Option("--format")] = "md",
    select: Annotated[
        str | None,
        typer.Option(metavar="RULE", help="`last`, or a rule that the sweep names. Default: each."),
    ] = None,
) -> None:
    """Print the paper-style table."""
    from shortcutbench.report.table import render_tables
    from shortcutbench.store.folder import SweepFolder

    print(render_tables([SweepFolder.open(folder) for folder in folders], select))


def archive(
    folder: Folder,
    to: Annotated[Path, typer.Option(metavar="DIR", help="The copy goes to DIR/NAME.")] = Path(
        "results"
    ),
    replace: Annotated[bool, typer.Option("--replace", help="Replace an earlier copy.")] = False,
) -> None:
    """Copy a sweep's records, without weights or logits, into results/."""
    from shortcutbench.store import archive
    from shortcutbench.store.folder import SweepFolder

    print(archive.archive(SweepFolder.open(folder), to, replace))
