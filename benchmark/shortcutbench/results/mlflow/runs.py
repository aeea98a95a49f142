"""An experiment's runs, read and written through MLflow's client."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

Point = tuple[str, float, int, int]
"""A metric's name and value, with the time in milliseconds and the step."""


class FoundRun(NamedTuple):
    id: str
    status: str
    tags: dict[str, str]


@dataclass
class Update:
    """What to add to a run. Its tags and status are written last, as they vouch for the rest."""

    run: str
    params: dict[str, str] = field(default_factory=dict)
    points: list[Point] = field(default_factory=list)
    """Each metric's are in the order of their steps."""
    texts: dict[str, str] = field(default_factory=dict)
    """Artifacts, by their names."""
    files: list[Path] = field(default_factory=list)
    tags: dict[str, str] = field(default_factory=dict)
    status: str | None = None
    ended: int | None = None


class Runs:
    def __init__(self, client: Any, experiment: str) -> None:
        self._client, self._experiment = client, experiment

    def find(self) -> list[FoundRun]:
        """All but the deleted ones."""
        found = all_runs(self._client, self._experiment)
        return [FoundRun(run.info.run_id, run.info.status, dict(run.data.tags)) for run in found]

    def create(self, name: str, started: int, tags: Mapping[str, str]) -> str:
        """The id of a run, which exists from the next `write` at the latest."""
        return self._client.create_run(self._experiment, started, dict(tags), name).info.run_id

    def write(self, updates: Sequence[Update]) -> None:
        from mlflow.entities import Metric, Param, RunTag

        client = self._client
        for update in updates:
            metrics = [Metric(*point) for point in update.points]
            client.log_batch(update.run, metrics, [Param(*pair) for pair in update.params.items()])
            for name, text in update.texts.items():
                client.log_text(update.run, text, name)
            for path in update.files:
                client.log_artifact(update.run, str(path))
            client.log_batch(update.run, tags=[RunTag(*pair) for pair in update.tags.items()])
            if update.status == "RUNNING":
                client.update_run(update.run, status=update.status)
            elif update.status:
                client.set_terminated(update.run, update.status, update.ended)


def all_runs(client: Any, experiment: str) -> Iterator[Any]:
    token = None
    while True:
        page = client.search_runs([experiment], page_token=token)
        yield from page
        if not (token := page.token):
            return
