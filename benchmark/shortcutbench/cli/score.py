"""`bench score`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from shortcutbench.cli import options
from shortcutbench.errors import InputError


def score(
    file: Annotated[
        Path, typer.Argument(help="CSV, TSV, JSON, Excel or Parquet: a row per example.")
    ],
    label: Annotated[str, typer.Option(metavar="COLUMN", help="The true class.")] = "label",
    prediction: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN",
            help="The predicted class. Default: prediction, or else the likeliest class.",
        ),
    ] = None,
    attribute: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Makes groups together with the label. Repeatable."),
    ] = None,
    bins: options.Bins = None,
    categorical: options.Categorical = None,
    missing: options.Missing = None,
    overlapping: Annotated[
        bool, typer.Option("--overlapping", help="Group by each attribute alone, not by all.")
    ] = False,
    probability: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[CLASS=]COLUMN", help="A class's probability, for auroc and ece. Repeatable."
        ),
    ] = None,
    train: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The training examples, for train_weighted_acc."),
    ] = None,
    split: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only the rows with this split.")
    ] = None,
    step: Annotated[
        int | None, typer.Option(metavar="N", help="Only the rows with this step.")
    ] = None,
    intervals: Annotated[
        bool, typer.Option("--intervals", help="Add 95% intervals, as --keep-together does too.")
    ] = False,
    keep_together: options.KeepTogether = None,
    plugins: options.PluginFiles = None,
    as_json: options.AsJson = False,
) -> None:
    """Print the metrics of any model's predictions."""
    from shortcutbench.data.column_rules import ColumnRules
    from shortcutbench.evaluate.group_columns import GroupColumns
    from shortcutbench.evaluate.metrics import compute_metrics, registered_metrics
    from shortcutbench.evaluate.prediction_file import read_prediction_file
    from shortcutbench.markup import markdown_table

    options.use_plugins(plugins)
    attributes = [*dict.fromkeys(attribute or [])]
    if (train or overlapping) and not attributes:
        raise InputError("--train and --overlapping are about groups. Add --attribute.")
    if train and overlapping:
        raise InputError("overlapping groups have no training shares. Remove --train.")
    rules = ColumnRules.of_options(bins or [], categorical or [], missing, [*attributes, label])
    grouping = GroupColumns(label, attributes, overlapping, rules, keep_together)
    only = {name: str(v) for name, v in {"split": split, "step": step}.items() if v is not None}
    predictions = read_prediction_file(file, grouping, prediction, probability or [], train, only)
    metrics = [*registered_metrics().values()]
    values = compute_metrics(predictions, metrics)
    found = {}
    if intervals or keep_together:
        from shortcutbench.evaluate.bootstrap import intervals_of

        found = intervals_of(predictions, metrics)
    ends = {name: [own.low, own.high] for name, own in found.items()}
    if as_json:
        print(json.dumps(values | ({"intervals": ends} if ends else {}), indent=1))
        return
    rows = [{"Metric": name, "Value": _show(value)} for name, value in values.items()]
    for row in rows if ends else ():
        row["95% interval"] = " to ".join(map(_show, ends.get(row["Metric"], ())))
    print(markdown_table(rows))


def _show(value: float | None) -> str:
    if value is None:
        return "undefined"
    return str(value) if isinstance(value, int) else f"{value:z.4f}"
