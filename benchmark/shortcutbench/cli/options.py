"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Assignments = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", help="Override a setting with a YAML value. Repeatable."
    ),
]
TrackingUri = Annotated[
    str | None,
    typer.Option(
        metavar="URI", help="MLflow's store. Default: MLFLOW_TRACKING_URI, or runs/mlflow.db."
    ),
]
Address = Annotated[
    str | None, typer.Option(metavar="RAY", help="Join a Ray cluster: auto, or HOST:PORT.")
]
Inline = Annotated[bool, typer.Option("--inline", help="Run in this process, without Ray.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
ImageColumn = Annotated[str | None, typer.Option(metavar="COLUMN", help="The images' paths.")]
TextColumns = Annotated[
    list[str] | None, typer.Option(metavar="COLUMN", help="The texts; twice for pairs.")
]
EmbeddingColumn = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="The vectors, or a .npy file of them.")
]
ImageRoot = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Where image paths start. Default: the table's folder."),
]
Device = Annotated[
    str | None, typer.Option(metavar="NAME", help="Such as cpu. Default: a GPU, if any.")
]
BatchSize = Annotated[int, typer.Option(min=1, metavar="N")]
Bins = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMN=N|EDGE,...", help="A numeric attribute's ranges. Repeatable."),
]
Categorical = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMN", help="A column whose numbers are only codes. Repeatable."),
]
Missing = Annotated[
    list[str] | None,
    typer.Option(metavar="TEXT", help="What marks a missing cell, in place of NA. Repeatable."),
]
KeepTogether = Annotated[
    str | None,
    typer.Option(
        metavar="COLUMN", help="Such as patient: intervals resample its values, and not the rows."
    ),
]
PluginFiles = Annotated[
    list[Path] | None,
    typer.Option("--plugin", metavar="FILE", help="Also use this file's plugins. Repeatable."),
]


def use_plugins(files: list[Path] | None) -> None:
    from shortcutbench.plugins import registry

    registry.use_only(files or [])
