"""`bench compare`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from shortcutbench.cli import options
from shortcutbench.markup import escape_markdown

WORSE = 1


def compare(
    old: Annotated[
        Path, typer.Argument(help="A table of predictions, a bundle or an ONNX export.")
    ],
    new: Annotated[Path, typer.Argument(help="Another, which is to replace it.")],
    table: Annotated[
        Path | None, typer.Argument(help="The examples and their labels. Models need it.")
    ] = None,
    label: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="The true class. Default: label, or as in training."),
    ] = None,
    attribute: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Makes groups, alone and with the label. Repeatable."),
    ] = None,
    keep_together: options.KeepTogether = None,
    tolerance: Annotated[
        float, typer.Option(metavar="X", help="A loss to accept, such as 0.01 for one point.")
    ] = 0,
    prediction: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="The predicted class. Twice: OLD's, then NEW's."),
    ] = None,
    probability: Annotated[
        list[str] | None,
        typer.Option(metavar="CLASS=COLUMN", help="For files without predictions. Repeatable."),
    ] = None,
    key: Annotated[
        str | None,
        typer.Option("--id", metavar="COLUMN", help="Pairs the rows. Default: id, or their order."),
    ] = None,
    split: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only the rows with this split.")
    ] = None,
    step: Annotated[
        list[int] | None,
        typer.Option(metavar="N", help="Only the rows with this step. Twice: OLD's, then NEW's."),
    ] = None,
    overlapping: Annotated[
        bool, typer.Option("--overlapping", help="Group by each attribute alone, not by all.")
    ] = False,
    bins: options.Bins = None,
    categorical: options.Categorical = None,
    missing: options.Missing = None,
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="The models' column of inputs; twice for a pair."),
    ] = None,
    root: options.ImageRoot = None,
    device: options.Device = None,
    batch_size: options.BatchSize = 32,
    plugin: options.PluginFiles = None,
    as_json: options.AsJson = False,
) -> None:
    """Compare two models on the same rows, and exit with 1 if NEW is clearly worse anywhere."""
    from shortcutbench.api import comparing
    from shortcutbench.data.column_rules import ColumnRules

    grouped_by = [*(attribute or []), label or "label"]
    rules = ColumnRules.of_options(bins or [], categorical or [], missing, grouped_by)
    comparison = comparing.compare(
        old,
        new,
        table,
        label=label,
        attributes=attribute or [],
        keep_together=keep_together,
        tolerance=tolerance,
        prediction=prediction or [],
        probability=probability or [],
        id=key,
        split=split,
        step=step or [],
        overlapping=overlapping,
        bins=rules.bins,
        categorical=rules.categorical,
        missing=rules.missing,
        columns=column or [],
        root=root,
        device=device,
        batch_size=batch_size,
        plugins=plugin or [],
    )
    if as_json:
        print(json.dumps(comparison.json(), indent=1))
    else:
        print(f"{comparison.markdown()}\n\n{escape_markdown(str(comparison))}")
    raise typer.Exit(WORSE if comparison.is_worse else 0)
