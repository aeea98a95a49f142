"""Run jobs through Ray Tune. Tune only schedules: what is done is known from records alone."""

import io
import os
import pickle
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.experiment import Trial as TuneTrial

from shortcutbench.sweep.jobs import Failure, Job, Listener

ENVIRONMENT = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    # Tune's own handler swallows Ctrl-C, and then reports every trial as done.
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
}


def run_with_tune(scratch: Path, jobs: Sequence[Job], listener: Listener) -> None:
    os.environ.update(ENVIRONMENT)

    def resources(config: dict[str, int]) -> tune.PlacementGroupFactory:
        share = jobs[config["job"]].share
        return tune.PlacementGroupFactory([{"CPU": share.cpus, "GPU": share.gpus}])

    # Pickled one by one, so that a worker unpacks only the job that it runs.
    trainable = tune.with_parameters(_run_job, jobs=[pickle.dumps(job) for job in jobs])
    tuner = tune.Tuner(
        tune.with_resources(trainable, resources),
        param_space={"job": tune.grid_search(range(len(jobs)))},
        # Starting a worker and importing torch takes longer than many a trial.
        tune_config=tune.TuneConfig(reuse_actors=True),
        run_config=tune.RunConfig(
            storage_path=str(scratch / "tune"), callbacks=[_Relay(jobs, listener)], verbose=0
        ),
    )
    with redirect_stdout(io.StringIO()):
        tuner.fit()


def _run_job(config: dict[str, int], jobs: Sequence[bytes]) -> None:
    job: Job = pickle.loads(jobs[config["job"]])
    failure = job.run(lambda done, total: tune.report({"progress": (done, total)}))
    if failure:
        tune.report({"failure": failure})


class _Relay(tune.Callback):
    """Passes Tune's events on to the listener."""

    def __init__(self, jobs: Sequence[Job], listener: Listener) -> None:
        self._jobs = jobs
        self._listener = listener
        self._failures: dict[int, Failure] = {}

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its callbacks so that it can be restored, which we never ask of it."""
        return {}

    def on_trial_start(self, iteration: int, trials: Any, trial: TuneTrial, **info: Any) -> None:
        self._listener.started(self._jobs[trial.config["job"]])

    def on_trial_result(
        self, iteration: int, trials: Any, trial: TuneTrial, result: dict[str, Any], **info: Any
    ) -> None:
        if "failure" in result:
            self._failures[trial.config["job"]] = result["failure"]
        elif "progress" in result:
            self._listener.advanced(self._jobs[trial.config["job"]], *result["progress"])

    def on_trial_complete(self, iteration: int, trials: Any, trial: TuneTrial, **info: Any) -> None:
        index = trial.config["job"]
        self._listener.ended(self._jobs[index], self._failures.get(index))

    def on_trial_error(self, iteration: int, trials: Any, trial: TuneTrial, **info: Any) -> None:
        failure = Failure("its worker died, perhaps for lack of memory", str(trial.get_error()))
        self._listener.ended(self._jobs[trial.config["job"]], failure)
