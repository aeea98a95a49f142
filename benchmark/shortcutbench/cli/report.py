"""`bench report`."""

from pathlib import Path
from typing import Annotated

import typer


def report(
    folders: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="Sweeps' output folders.")
    ],
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where the files go. Default: `report` in the first DIR."),
    ] = None,
) -> None:
    """Write an HTML page of tables and figures, and each figure as PDF and PNG."""
    from shortcutbench.report.page import write_report
    from shortcutbench.store.folder import SweepFolder

    sweeps = [SweepFolder.open(folder) for folder in folders]
    print(write_report(sweeps, out or folders[0] / "report"))
