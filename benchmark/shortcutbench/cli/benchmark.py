"""`bench benchmark`."""

import logging
from pathlib import Path
from typing import Annotated, Literal

import typer

from shortcutbench.cli.options import Address, Inline, PluginFiles
from shortcutbench.cli.sweep import UNFINISHED
from shortcutbench.sweep.placement import cluster_address

logger = logging.getLogger(__name__)


def benchmark(
    plugins: PluginFiles = None,
    methods: Annotated[
        list[str] | None,
        typer.Option(
            "--method",
            metavar="NAME",
            help="A row to add and compare, or all. Default: the plugins' methods. Repeatable.",
        ),
    ] = None,
    tasks: Annotated[
        list[str] | None,
        typer.Option("--task", metavar="NAME", help="A task, or a task file. Repeatable."),
    ] = None,
    output_format: Annotated[
        Literal["markdown", "csv", "latex"], typer.Option("--format")
    ] = "markdown",
    settings: Annotated[
        bool, typer.Option("--settings", help="Print each task's intervals and chosen settings.")
    ] = False,
    page: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write a page, with figures of ranks.")
    ] = None,
    tier: Annotated[
        Literal["laptop", "full"], typer.Option(help="`full` fine-tunes large models, for GPUs.")
    ] = "laptop",
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where trials go.")] = Path(
        "runs", "benchmark"
    ),
    stored: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Read and add to these baselines, not the shipped ones."),
    ] = None,
    retrain: Annotated[
        bool, typer.Option("--retrain", help="Train each --method even if it is stored.")
    ] = False,
    inline: Inline = False,
    address: Address = None,
) -> None:
    """Print the leaderboard, after training only what is not stored."""
    from shortcutbench.cli.progress import open_display
    from shortcutbench.leaderboard.run import STORED, Benchmark
    from shortcutbench.leaderboard.tables import (
        paper_tables,
        ranking_tables,
        settings_tables,
        sheet,
    )
    from shortcutbench.leaderboard.tasks import find_tasks
    from shortcutbench.markup import csv_table
    from shortcutbench.report.tables.latex import to_latex
    from shortcutbench.report.tables.render import to_markdown

    request = Benchmark(
        find_tasks(tasks or [], tier),
        methods or [],
        plugins or [],
        out,
        stored or STORED,
        retrain,
        save=stored is not None,
        inline=inline,
        address=cluster_address(inline, address),
    )
    board = request.run(lambda: open_display("benchmark"))
    ranking = paper_tables if output_format == "latex" else ranking_tables
    tables = settings_tables(board) if settings else ranking(board)
    if output_format == "csv":
        print(csv_table(sheet(board)))
    else:
        print(to_latex(tables, "benchmark") if output_format == "latex" else to_markdown(tables))
    if page:
        from shortcutbench.leaderboard.page import write_page

        logger.info("wrote %s", write_page(board, page))
    rows = (row for track in board.tracks for row in track.rows if row.method in request.asked)
    if any(score.absence == "failed" for row in rows for score in row.scores.values()):
        logger.error("some trials did not finish. Their tracebacks are in error.log under %s.", out)
        raise typer.Exit(UNFINISHED)
