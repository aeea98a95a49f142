"""From a sweep's records to a model in use: `pick`, `export` and `predict`."""

import json
import logging
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from shortcutbench.cli import options
from shortcutbench.export import FormatName

Folders = Annotated[list[Path], typer.Argument(metavar="DIR...", help="Sweeps' output folders.")]
By = Annotated[
    str | None,
    typer.Option(metavar="METRIC", help="Rank by this metric. Default: the sweep's own rule."),
]
MinAverage = Annotated[
    float, typer.Option(metavar="X", help="The least average accuracy on validation, such as 0.9.")
]
AverageMetric = Annotated[
    Literal["train_weighted_acc", "mean_group_acc", "acc"] | None,
    typer.Option(help="Which average. Default: the first, or acc where that is undefined."),
]
Mix = Annotated[
    list[str] | None,
    typer.Option(metavar="GROUP=SHARE,...", help="Average over your own mix of groups instead."),
]
Rows = Annotated[
    list[str] | None,
    typer.Option(metavar="PATTERN", help="Only trials such as 'cpt, seed=0'. Repeatable."),
]
Keys = Annotated[list[str] | None, typer.Option(metavar="KEY", help="Only this trial. Repeatable.")]
Rule = Annotated[
    str | None,
    typer.Option(metavar="RULE", help="Only the steps that this rule kept, such as `last`."),
]
Original = Annotated[
    str | None,
    typer.Option(metavar="PATTERN", help="The row to keep unless another is clearly better."),
]

logger = logging.getLogger(__name__)


def pick(
    folders: Folders,
    by: By = None,
    min_average: MinAverage = 0,
    average: AverageMetric = None,
    mix: Mix = None,
    rows: Rows = None,
    trial: Keys = None,
    select: Rule = None,
    original: Original = None,
    as_json: options.AsJson = False,
) -> None:
    """Choose a row by its validation scores over seeds, as the report does, and then its seed."""
    from shortcutbench.api.results import open_results

    choice = open_results(*folders).choose(
        by=by,
        min_average=min_average,
        average=average,
        mix=mix or [],
        rows=rows or [],
        trial=trial or [],
        select=select,
        original=original,
    )
    print(json.dumps(choice.json(), indent=1) if as_json else choice.markdown())
    for warning in choice.warnings:
        logger.warning("%s", warning)


def export(
    folders: Folders,
    out: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Where to write. Default: DIR/FORMAT.")
    ] = None,
    format_: Annotated[
        FormatName, typer.Option("--format", help="All but a bundle load without shortcutbench.")
    ] = "bundle",
    by: By = None,
    min_average: MinAverage = 0,
    average: AverageMetric = None,
    mix: Mix = None,
    rows: Rows = None,
    trial: Keys = None,
    select: Rule = None,
    original: Original = None,
    each: Annotated[
        str | None,
        typer.Option(metavar="SETTING", help="Hold a model for each of its values, as of `c`."),
    ] = None,
    threshold: Annotated[
        str | None,
        typer.Option(metavar="AIM", help="Such as fpr=0.05, recall=0.9, worst_group_acc or 0.3."),
    ] = None,
    positive: Annotated[
        str | None,
        typer.Option(metavar="CLASS", help="The class that it detects. Default: the second."),
    ] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Replace an earlier export.")] = False,
    mlflow: Annotated[bool, typer.Option("--mlflow", help="Log it as an MLflow model.")] = False,
    tracking_uri: options.TrackingUri = None,
    moved: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=PATH", help="Where the data or backbone has moved to."),
    ] = None,
    plugin: options.PluginFiles = None,
) -> None:
    """Save the model that `pick` finds: as a bundle, or in another library's format."""
    from shortcutbench.export.exporting import export_model, store_for

    uri = store_for(mlflow, tracking_uri)
    exported = export_model(
        folders,
        out,
        format=format_,
        by=by,
        min_average=min_average,
        average=average,
        mix=mix or [],
        rows=rows or [],
        trial=trial or [],
        select=select,
        original=original,
        each=each,
        threshold=threshold,
        positive=positive,
        replace=replace,
        moved=dict(assignment.partition("=")[::2] for assignment in moved or []),
        plugins=plugin or [],
    )
    # Printed before MLflow is tried, since the folder stays if that fails.
    print(exported.folder)
    if uri:
        from shortcutbench.export.mlflow import log_model

        print(log_model(exported.folder, uri, folders))


def predict(
    folder: Annotated[Path, typer.Argument(metavar="MODEL", help="A bundle, or an ONNX export.")],
    inputs: Annotated[
        list[Path] | None, typer.Argument(help="Tables, images, folders of images, or .npy files.")
    ] = None,
    text: Annotated[
        list[str] | None, typer.Option(help="A text instead; twice for a pair. Repeatable.")
    ] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A table's column of inputs; twice for a pair."),
    ] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Copy this column into the output. Repeatable."),
    ] = None,
    root: options.ImageRoot = None,
    variant: Annotated[
        str | None, typer.Option(metavar="NAME", help="One of its models, such as c=[4,1,1,4].")
    ] = None,
    style: Annotated[Literal["csv", "json"], typer.Option("--format")] = "csv",
    device: options.Device = None,
    batch_size: options.BatchSize = 32,
    backbone: Annotated[
        str | None, typer.Option(metavar="FOLDER", help="A copy of the bundle's backbone.")
    ] = None,
    plugin: options.PluginFiles = None,
) -> None:
    """Print an exported model's class and probabilities for each input."""
    from shortcutbench.export.bundle import no_bundle_in
    from shortcutbench.export.listing import Listing
    from shortcutbench.export.saved_model import Loading, open_saved
    from shortcutbench.markup import csv_table

    loading = Loading(
        variant=variant,
        backbone=backbone,
        plugins=plugin or [],
        device=device,
        batch_size=batch_size,
    )
    if not (model := open_saved(folder, loading)):
        raise no_bundle_in(folder, "--format bundle or onnx")
    # Mistakes are found before torch and the backbone take their seconds to load.
    examples = Listing(model, column or [], keep or [], root).read(inputs or [], text or [])
    found = model.output([example.input for example in examples])
    rows = [
        example.cells | dict(zip(found, answer, strict=True))
        for example, *answer in zip(examples, *found.values(), strict=True)
    ]
    is_saved = not sys.stdout.isatty()
    output = (
        csv_table(rows, keep_controls=is_saved) if style == "csv" else json.dumps(rows, indent=1)
    )
    # As bytes, since the locale's encoding may lack the letters of a text or a file's name.
    typer.echo(output.encode("utf-8", "surrogateescape"))
