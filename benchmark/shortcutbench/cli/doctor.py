"""`bench doctor`."""

from pathlib import Path
from typing import Annotated

import typer

from shortcutbench.cli.options import Address, TrackingUri
from shortcutbench.files import cache_beside, folder_at
from shortcutbench.markup import escape_controls


def doctor(
    address: Address = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where records will go.")] = Path("runs"),
    tracking_uri: TrackingUri = None,
    experiment: Annotated[
        str | None, typer.Option(metavar="NAME", help="Try the write in this MLflow experiment.")
    ] = None,
    models: Annotated[
        list[str] | None,
        typer.Option("--model", metavar="BACKBONE", help="Also get this backbone. Repeatable."),
    ] = None,
    seconds: Annotated[
        float, typer.Option(min=0, max=3600, help="How long each device trains.")
    ] = 10,
) -> None:
    """Check each node's devices, the folders or buckets, the models and the tracking store."""
    from shortcutbench.doctor.examine import examine
    from shortcutbench.sweep.backends.cluster import Cluster
    from shortcutbench.sweep.backends.inline import Inline
    from shortcutbench.tracking.client import configure_mlflow, resolve_uri

    uri, has_failed = resolve_uri(tracking_uri), False
    configure_mlflow()
    cache = cache_beside(records := folder_at(out), is_on_cluster=bool(address))
    with Cluster(address, [], cache) if address else Inline() as backend:
        for place, findings in examine(
            backend, records, cache, uri, experiment, models or [], seconds
        ):
            print(escape_controls(place))
            for finding in findings:
                line = (
                    f"  {finding.status:6}  {finding.subject}: {finding.observed}. {finding.remedy}"
                )
                print(escape_controls(line).rstrip(), flush=True)
                has_failed |= finding.status == "FAILED"
    raise typer.Exit(int(has_failed))
