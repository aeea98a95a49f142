"""`bench sweep`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from shortcutbench.addresses import is_address, shown
from shortcutbench.cli.options import Address, Assignments, Inline, TrackingUri
from shortcutbench.cli.results.ui import say_where
from shortcutbench.errors import InputError
from shortcutbench.sweep import CHECKPOINT_SECONDS

UNFINISHED = 1

logger = logging.getLogger(__name__)


def sweep(
    file: Annotated[Path, typer.Argument(help="A sweep file, or a shipped sweep's name.")],
    assignments: Assignments = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="A folder or s3://BUCKET/PATH. Default: runs/NAME."),
    ] = None,
    tracking_uri: TrackingUri = None,
    experiment: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="MLflow's experiment. Default: the sweep's name."),
    ] = None,
    inline: Inline = False,
    address: Address = None,
    checkpoint_every: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, help="How often a trial saves its state.")
    ] = CHECKPOINT_SECONDS,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check the sweep and list its work; train nothing.")
    ] = False,
    estimate: Annotated[
        bool, typer.Option("--estimate", help="With --dry-run: estimate time, memory and disk.")
    ] = False,
    allow_diverged: Annotated[
        bool, typer.Option("--allow-diverged", help="Exit with 0 even if some trials diverged.")
    ] = False,
) -> None:
    """Run the trials that are missing, then print the table."""
    from shortcutbench.api.launch import Launch
    from shortcutbench.config.sweep_file import read_sweep

    settings = read_sweep(file, assignments or [])
    if estimate and not dry_run:
        raise InputError("--estimate trains nothing. Add --dry-run.")
    launch = Launch(settings, out, inline, address, tracking_uri, experiment, checkpoint_every)
    if dry_run:
        print(launch.session.dry_run(estimate))
        return

    from shortcutbench.api.tables import ResultTable
    from shortcutbench.cli.progress import open_display

    with launch.run(open_display()) as folder:
        print(ResultTable([folder], {}).markdown(), flush=True)
    if launch.route:
        say_where(launch.uri, launch.route)
    out = launch.out
    expected = folder.expected_records()
    if unfinished := sum(record.status() != "finished" for record in expected):
        log = (folder.path if is_address(out) else out) / "trials" / "KEY" / "error.log"
        logger.error(
            f"{unfinished} of {len(expected)} trials did not finish. `bench trials {shown(out)}` "
            f"says why; a failed trial's traceback is in {log}."
        )
        if not (allow_diverged and {r.status() for r in expected} <= {"finished", "diverged"}):
            raise typer.Exit(UNFINISHED)
