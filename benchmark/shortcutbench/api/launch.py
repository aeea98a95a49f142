"""A sweep with its tracking, as `run_sweep` and `bench sweep` both start it."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from shortcutbench.config.sweep_file import Sweep
from shortcutbench.sweep import CHECKPOINT_SECONDS
from shortcutbench.sweep.placement import cluster_address
from shortcutbench.tracking.client import resolve_uri

if TYPE_CHECKING:
    from shortcutbench.records.folder import SweepFolder
    from shortcutbench.sweep.display import Display


class Launch:
    def __init__(
        self,
        sweep: Sweep,
        out: str | Path | None,
        inline: bool,
        address: str | None,
        tracking_uri: str | None,
        experiment: str | None,
        checkpoint_seconds: float = CHECKPOINT_SECONDS,
    ) -> None:
        self.out = Path(out or Path("runs", sweep.name))
        self.uri = resolve_uri(tracking_uri)
        self.route: str | None = None
        """After a run: to the sweep's runs in MLflow's pages, if they are all there."""
        self._experiment = experiment or sweep.name
        address = cluster_address(inline, address)
        # Only after the checks above, which should not wait for torch to be imported.
        from shortcutbench.sweep.session import Session

        self.session = Session(sweep, self.out, inline, address, checkpoint_seconds)

    @contextmanager
    def run(self, display: AbstractContextManager["Display"]) -> Iterator["SweepFolder"]:
        """Yields the records as soon as they are whole. Leaving the block waits for MLflow."""
        from shortcutbench.tracking.background import BackgroundMirror

        with BackgroundMirror(self.uri, self._experiment) as mirror:
            with display as opened:
                folder = self.session.run(opened, mirror)
            yield folder
        self.route = mirror.route
