"""A sweep's records, copied back out of the MLflow experiment that mirrors them."""

import logging
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from shortcutbench.errors import InputError, suggest, summarize
from shortcutbench.results.folder import MANIFEST, SweepFolder
from shortcutbench.results.mlflow.mirror import MANIFEST_RUN
from shortcutbench.results.mlflow.runs import all_runs
from shortcutbench.results.mlflow.sqlite_store import artifacts_of
from shortcutbench.results.mlflow.tracking import configure_mlflow, sqlite_file
from shortcutbench.results.record import CONFIG, RESULT

logger = logging.getLogger(__name__)


class MirroredSweep:
    """Fills a scratch folder with what a table needs, and changes nothing in MLflow."""

    def __init__(self, uri: str, name: str, scratch: Path) -> None:
        if (database := sqlite_file(uri)) and not database.is_file():
            raise InputError(f"there is no MLflow store {database}. Check --tracking-uri.")
        self._beside = artifacts_of(database, name) if database else None
        configure_mlflow()
        from mlflow import MlflowClient

        with _reading(name):
            self._client = client = MlflowClient(uri)
            experiment = client.get_experiment_by_name(name)
            if not experiment or experiment.lifecycle_stage == "deleted":
                names = [other.name for other in client.search_experiments()]
                raise InputError(f"MLflow has no experiment {name!r}. {suggest(name, names)}")
            if MANIFEST_RUN not in experiment.tags:
                raise InputError(
                    f"experiment {name!r} mirrors no sweep. Run `bench sweep` into it."
                )
            scratch.mkdir(parents=True, exist_ok=True)
            self._download(experiment.tags[MANIFEST_RUN], MANIFEST, scratch)
            runs = [*all_runs(client, experiment.experiment_id)]
        self.folder = SweepFolder.open(scratch)
        self._runs = {
            key: run
            for run in runs
            if (key := run.data.tags.get("trial_key")) in self.folder.manifest.trials
        }
        for key in self._runs:
            record = self.folder.record(key)
            record.info.write(record.folder / CONFIG)
        self._fetch(RESULT, ("FINISHED", "FAILED"))

    def fetch_finished(self, names: Sequence[str]) -> None:
        """These further files of each finished trial."""
        for name in names:
            self._fetch(name, ("FINISHED",))

    def _fetch(self, name: str, statuses: tuple[str, ...]) -> None:
        from mlflow.exceptions import MlflowException

        for key, run in self._runs.items():
            if run.info.status in statuses:
                try:
                    self._download(run.info.run_id, name, self.folder.record(key).folder)
                except (MlflowException, OSError) as error:
                    logger.warning(
                        "MLflow gives no %s for trial %s (%.200s)", name, key, summarize(error)
                    )

    def _download(self, run: str, name: str, folder: Path) -> None:
        # The store has absolute addresses, which are out of date once its folder has moved.
        if self._beside and (self._beside / run).is_dir():
            shutil.copyfile(self._beside / run / "artifacts" / name, folder / name)
        else:
            self._client.download_artifacts(run, name, str(folder))


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # Each kind of store has errors of its own.
        raise InputError(
            f"cannot read experiment {name!r} from MLflow ({summarize(error)[:200]}). "
            "Check --tracking-uri, or give the sweep's folder."
        ) from error
