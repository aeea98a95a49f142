"""`bench audit`."""

from pathlib import Path
from typing import Annotated

import typer

from shortcutbench.cli import options
from shortcutbench.errors import InputError
from shortcutbench.markup import escape_controls


def audit(
    model: Annotated[
        str,
        typer.Argument(
            help="A checkpoint, a bundle, an ONNX export or a sweep. With --prediction, the table."
        ),
    ],
    table: Annotated[
        Path | None,
        typer.Argument(help="Labelled examples. A sweep's trial has its own dataset as a default."),
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write.")] = Path("audit"),
    prediction: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Any model's answers, in place of MODEL.")
    ] = None,
    probability: Annotated[
        list[str] | None,
        typer.Option(metavar="CLASS=COLUMN", help="Its probabilities, if any. Repeatable."),
    ] = None,
    image: options.ImageColumn = None,
    text: options.TextColumns = None,
    feature: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="An input, beside --prediction. Repeatable; takes *."),
    ] = None,
    embedding: options.EmbeddingColumn = None,
    label: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="The true class. Default: as in training, or label."),
    ] = None,
    attribute: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="A suspected shortcut, to be ranked. Repeatable."),
    ] = None,
    keep_together: options.KeepTogether = None,
    bins: options.Bins = None,
    categorical: options.Categorical = None,
    missing: options.Missing = None,
    split: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Only this split, or all. Default: all but train."),
    ] = None,
    root: options.ImageRoot = None,
    encoder: Annotated[
        str | None,
        typer.Option(metavar="BACKBONE", help="It clusters pictures; or none. Default: ResNet-18."),
    ] = None,
    classes: Annotated[
        list[str] | None,
        typer.Option(
            "--class",
            metavar="CLASS=OUTPUT",
            help="A checkpoint's name or number for a class of the table. Repeatable.",
        ),
    ] = None,
    size: Annotated[
        int | None,
        typer.Option(
            min=4, max=4096, metavar="N", help="A checkpoint's pixels or tokens. Default: its own."
        ),
    ] = None,
    trial: Annotated[
        str | None, typer.Option(metavar="KEY", help="A sweep's trial. Default: as `pick` chooses.")
    ] = None,
    select: Annotated[
        str | None, typer.Option(metavar="RULE", help="The trial's step that this rule kept.")
    ] = None,
    moved: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=PATH", help="Where a trial's data or backbone is now."),
    ] = None,
    variant: Annotated[
        str | None, typer.Option(metavar="NAME", help="One of a bundle's models.")
    ] = None,
    backbone: Annotated[
        str | None, typer.Option(metavar="FOLDER", help="A copy of a bundle's backbone.")
    ] = None,
    plugin: options.PluginFiles = None,
    device: options.Device = None,
    batch_size: options.BatchSize = 32,
) -> None:
    """Find the slices of data on which a model fails, and suggest a fix if it needs one."""
    from shortcutbench.audit.request import AuditRequest
    from shortcutbench.audit.run import PAGE, run_audit
    from shortcutbench.cli.progress import open_display
    from shortcutbench.data.column_rules import ColumnRules
    from shortcutbench.export.saved_model import Loading

    has_answers = bool(prediction or probability)
    if has_answers and table:
        raise InputError("with --prediction or --probability, give only the table, and no model.")
    columns = [*(attribute or []), *(feature or []), label or "label"]
    has_patterns = any("*" in name for name in feature or [])
    request = AuditRequest(
        model=None if has_answers else model,
        table=Path(model).expanduser() if has_answers else table,
        prediction=prediction,
        probabilities=probability or [],
        image=image,
        text=text or [],
        features=[*dict.fromkeys(feature or [])],
        embedding=embedding,
        label=label,
        attributes=[*dict.fromkeys(attribute or [])],
        rules=ColumnRules.of_options(
            bins or [], categorical or [], missing, columns + (categorical or []) * has_patterns
        ),
        keep_together=keep_together,
        split=split,
        root=root,
        encoder=encoder,
        classes=classes or [],
        size=size,
        trial=trial,
        select=select,
        moved=dict(assignment.partition("=")[::2] for assignment in moved or []),
        loading=Loading(
            variant=variant,
            backbone=backbone,
            plugins=plugin or [],
            device=device,
            batch_size=batch_size,
        ),
    )
    with open_display("audit") as display:
        summary, _, _, remedies = run_audit(request, out, display)
    lines = [summary["verdict"], *summary["notes"], f"The page: {out / PAGE}"]
    if summary["conclusion"] != "shortcut":
        lines.append("No fix is recommended.")
    elif remedies.command:
        lines.append(f"To try the fixes: {remedies.command}")
    elif remedies.files:
        lines.append(f"To try a fix: {', '.join(str(out / name) for name in remedies.files)}")
    print(escape_controls("\n".join(lines)))
