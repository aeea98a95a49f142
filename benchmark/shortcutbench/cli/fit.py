"""`bench fit`."""

from pathlib import Path
from typing import Annotated

import typer

from shortcutbench.cli import options
from shortcutbench.cli.export import MinAverage


def fit(
    table: Annotated[str, typer.Argument(help="Labelled examples, as the dataset `table` reads.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write the model.")],
    image: options.ImageColumn = None,
    text: options.TextColumns = None,
    feature: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Numbers or categories; '*' for all. Repeatable."),
    ] = None,
    embedding: options.EmbeddingColumn = None,
    label: Annotated[str, typer.Option(metavar="COLUMN", help="The true class.")] = "label",
    attribute: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="A shortcut. Default: one is inferred. Repeatable."),
    ] = None,
    split: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="Says train, val or test. Default: split, if any."),
    ] = None,
    keep_together: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="Such as patient: its rows stay in one split."),
    ] = None,
    exclude: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="A column that '*' leaves out. Repeatable."),
    ] = None,
    bins: options.Bins = None,
    categorical: options.Categorical = None,
    missing: options.Missing = None,
    root: options.ImageRoot = None,
    backbone: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="As in a sweep. Default: one that suits the machine."),
    ] = None,
    size: Annotated[
        int | None, typer.Option(metavar="N", help="The pixels or tokens that the backbone reads.")
    ] = None,
    min_average: MinAverage = 0,
    replace: Annotated[bool, typer.Option("--replace", help="Replace an earlier fit.")] = False,
) -> None:
    """Try a few fast methods on a table, and save the model with the best worst group."""
    from shortcutbench.data.column_rules import ColumnRules
    from shortcutbench.fit.request import Request

    ranges = ColumnRules.of_options(bins or [], [], None, [*(attribute or []), label]).bins
    settings = {
        "path": table,
        "image": image,
        "text": text,
        "features": feature,
        "embedding": embedding,
        "label": label,
        "attribute": attribute,
        "split": split,
        "keep_together": keep_together,
        "exclude": exclude,
        "bins": ranges or None,
        "categorical": categorical,
        "missing": missing,
        "root": root,
    }
    request = Request(settings, out, backbone, size, min_average, replace)

    from shortcutbench.cli.progress import open_display
    from shortcutbench.fit.run import run_fit

    with open_display("fit") as display:
        fitted = run_fit(request, display)
    print(fitted.markdown())
