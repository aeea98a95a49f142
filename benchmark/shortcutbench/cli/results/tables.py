"""`bench table` and `bench report`, which take the same options."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from shortcutbench.cli.options import PluginFiles, TrackingUri, use_plugins
from shortcutbench.errors import InputError, SettingError

if TYPE_CHECKING:
    from shortcutbench.records.folder import SweepFolder

Format = Literal["md", "latex", "bibtex", "csv"]
NO_SWEEP = "give a sweep's output folder, such as runs/NAME, or --experiment NAME."

Folders = Annotated[
    list[Path] | None, typer.Argument(metavar="DIR...", help="Sweeps' output folders.")
]
Experiments = Annotated[
    list[str] | None,
    typer.Option("--experiment", metavar="NAME", help="Read a sweep from MLflow. Repeatable."),
]
LayoutName = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="A paper's table, such as cpt_table1; or `plain`."),
]
Published = Annotated[
    bool | None, typer.Option("--published", help="Show that table's published figures too.")
]
Rows = Annotated[
    list[str] | None,
    typer.Option(metavar="PATTERN", help="Only rows such as 'cpt, c=[1,1,1,1]'. Repeatable."),
]
Columns = Annotated[
    list[str] | None,
    typer.Option(metavar="A,B", help="Metrics and metadata, as val.acc,mcc,parameters."),
]
Hide = Annotated[
    list[str] | None,
    typer.Option(metavar="A,B", help="Columns to leave out, by key or title, as sampler,seeds."),
]
Names = Annotated[
    list[str] | None,
    typer.Option(metavar="'PATTERN: NAME'", help="Name rows, as 'mine: Ours [@key]'. Repeatable."),
]
Across = Annotated[
    str | None,
    typer.Option(metavar="KEY", help="Put this setting's values side by side, as `dataset`."),
]
Select = Annotated[
    str | None,
    typer.Option(metavar="RULE", help="`last`, or a rule that the sweep names. Default: each."),
]
Summary = Annotated[
    Literal["mean", "median"] | None, typer.Option(help="Over seeds. Default: mean.")
]
Intervals = Annotated[
    bool | None, typer.Option(help="Show 95% confidence intervals. Default: only in a report.")
]
Ties = Annotated[
    bool | None, typer.Option(help="Mark ties with the best. Default: unless it would be slow.")
]
Baseline = Annotated[
    str | None,
    typer.Option(metavar="PATTERN", help="Add each row's difference from this one, as `erm`."),
]


def table(
    context: typer.Context,
    folders: Folders = None,
    style: Annotated[Format, typer.Option("--format")] = "md",
    experiments: Experiments = None,
    tracking_uri: TrackingUri = None,
    layout: LayoutName = None,
    published: Published = None,
    rows: Rows = None,
    columns: Columns = None,
    hide: Hide = None,
    names: Names = None,
    across: Across = None,
    select: Select = None,
    summary: Summary = None,
    intervals: Intervals = None,
    ties: Ties = None,
    baseline: Baseline = None,
    plugins: PluginFiles = None,
) -> None:
    """Print the paper-style table. Options win over the sweep file's `table` block."""
    from shortcutbench.api.tables import ResultTable

    use_plugins(plugins)
    choices = _choices(context)
    with _sweeps(folders or [], experiments or [], tracking_uri, choices) as sweeps:
        print(ResultTable(sweeps, choices).formatted(style))


def report(
    context: typer.Context,
    folders: Folders = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where the files go. Default: `report` in the first DIR."),
    ] = None,
    all_figures: Annotated[
        bool, typer.Option("--all-figures", help="Draw them all, however large the report gets.")
    ] = False,
    examples: Annotated[
        bool, typer.Option("--examples", help="Show the worst group's examples. Needs the data.")
    ] = False,
    style: Annotated[
        Format | None, typer.Option("--format", help="Also write the tables to a file.")
    ] = None,
    experiments: Experiments = None,
    tracking_uri: TrackingUri = None,
    layout: LayoutName = None,
    published: Published = None,
    rows: Rows = None,
    columns: Columns = None,
    hide: Hide = None,
    names: Names = None,
    across: Across = None,
    select: Select = None,
    summary: Summary = None,
    intervals: Intervals = None,
    ties: Ties = None,
    baseline: Baseline = None,
    plugins: PluginFiles = None,
) -> None:
    """Write an HTML page of findings, tables and figures, and each figure as PDF and PNG."""
    from shortcutbench.api import reports

    use_plugins(plugins)
    choices = _choices(context)
    if not (folders or experiments):
        raise InputError(NO_SWEEP)
    with _sweeps(folders or [], experiments or [], tracking_uri, choices, curves=True) as sweeps:
        out = out or (sweeps[0].home if folders else Path()) / "report"
        wanted = {"all_figures": all_figures, "examples": examples, "picks": not experiments}
        print(reports.report(sweeps, out, choices, style=style, **wanted))


def _choices(context: typer.Context) -> dict[str, Any]:
    """The keys of a `table` block that the options give."""
    from shortcutbench.analysis.layout import Layout

    options = dict(context.params)
    options["rows"] = [*(options["rows"] or ())] or None
    for key in ("columns", "hide"):
        options[key] = ",".join(options[key] or ()) or None
    names = {}
    for text in options["names"] or ():
        pattern, _, names[pattern] = text.partition(": ")
        if not names[pattern].strip():
            raise InputError(f"--names: found {text!r}. Write 'PATTERN: NAME', as 'erm: Standard'.")
    options["names"] = names or None
    return {key: options[key] for key in Layout.model_fields if options[key] not in (None, "")}


@contextmanager
def _sweeps(
    folders: Sequence[Path],
    experiments: Sequence[str],
    tracking_uri: str | None,
    choices: dict[str, Any],
    curves: bool = False,
) -> Iterator[list["SweepFolder"]]:
    """While it is open, a mistake in the layout is put down to its option or its key."""
    from shortcutbench.records.folder import SweepFolder
    from shortcutbench.records.record import HISTORY, PREDICTIONS
    from shortcutbench.report.build import layout_of
    from shortcutbench.tracking.client import resolve_uri
    from shortcutbench.tracking.download import MirroredSweep

    if not (folders or experiments or choices.keys() >= {"layout", "published"}):
        raise InputError(NO_SWEEP)
    if tracking_uri and not experiments:
        raise InputError("--tracking-uri says where an experiment is. Add --experiment NAME.")
    with TemporaryDirectory() as scratch:
        sweeps = [SweepFolder.open(folder) for folder in folders]
        mirrored = [
            MirroredSweep(resolve_uri(tracking_uri), name, Path(scratch, str(n)))
            for n, name in enumerate(experiments)
        ]
        sweeps += [sweep.folder for sweep in mirrored]
        try:
            layout = layout_of(sweeps, choices, "text")
            resamples = curves or layout.intervals or layout.baseline or layout.ties is not False
            for sweep in mirrored:
                sweep.fetch_finished([PREDICTIONS] * bool(resamples) + [HISTORY] * curves)
            yield sweeps
        except SettingError as error:
            raise InputError(f"--{error}" if error.path in choices else f"table.{error}") from error
