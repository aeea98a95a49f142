"""Options that several commands share."""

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
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
