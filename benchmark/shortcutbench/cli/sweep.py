"""`bench sweep`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from shortcutbench.cli.options import Assignments, TrackingUri

UNFINISHED = 1

logger = logging.getLogger(__name__)


def sweep(
    file: Annotated[Path, typer.Argument(help="The sweep file.")],
    assignments: Assignments = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where records go. Default: runs/NAME.")
    ] = None,
    tracking_uri: TrackingUri = None,
    inline: Annotated[
        bool, typer.Option("--inline", help="Run in this process, without Ray.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check the sweep and list its work; train nothing.")
    ] = False,
) -> None:
    """Run the trials that are missing, then print the table."""
    from shortcutbench.store.tracking import resolve_uri
    from shortcutbench.sweep.sweep_file import read_sweep

    settings = read_sweep(file, assignments or [])
    uri = resolve_uri(tracking_uri)

    # Only after the checks above, which should not wait for torch to be imported.
    from shortcutbench.cli.progress import open_display
    from shortcutbench.report.table import render_tables
    from shortcutbench.store.folder import SweepFolder
    from shortcutbench.sweep.dry_run import list_work
    from shortcutbench.sweep.plan import plan_sweep
    from shortcutbench.sweep.resources import Machine
    from shortcutbench.sweep.runner import Runner
    from shortcutbench.sweep.schedule import schedule
    from shortcutbench.sweep.stale import explain_stale

    plan = plan_sweep(settings, Machine.detect())
    out = out or Path("runs", settings.name)
    folder = SweepFolder(out.expanduser().resolve(), plan.manifest)
    folder.check_writable()
    work = schedule(plan, folder)
    missing = [job.key for job in work.trials]
    plan.check_models(missing)
    for explanation in explain_stale(folder, missing):
        logger.warning("%s", explanation)
    total = len(plan.trials)
    logger.info("%s: %d of %d trials to run, into %s", settings.name, len(missing), total, out)
    if dry_run:
        print(list_work(work, folder))
        return

    with open_display(len(work.stages) + len(work.trials)) as display:
        Runner(work, folder, uri, display).run(plan.machine, inline)
    print(render_tables([folder]))
    if unfinished := sum(record.status() != "finished" for record in folder.records()):
        logger.error(
            "%d of %d trials did not finish. `bench trials %s` says why; a failed trial's "
            "traceback is in %s.",
            *(unfinished, total, out, out / "trials" / "KEY" / "error.log"),
        )
        raise typer.Exit(UNFINISHED)
