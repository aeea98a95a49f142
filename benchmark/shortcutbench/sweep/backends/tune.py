"""Run jobs through Ray Tune. Tune only schedules: what is done is known from records alone."""

import io
import logging
import pickle
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

from ray import tune
from ray.tune.experiment import Trial as TuneTrial
from ray.tune.schedulers import FIFOScheduler

from shortcutbench.errors import InputError
from shortcutbench.plugins import registry
from shortcutbench.sweep.backends.node_check import NodeCheck
from shortcutbench.sweep.backends.worker import Worker
from shortcutbench.sweep.jobs import OUT_OF_MEMORY, Failure, Job, Listener
from shortcutbench.sweep.machine import ResourceRequest
from shortcutbench.sweep.signals import raise_if_stopping
from shortcutbench.train.checkpoint import stop_requested

RETRIES = 5
"""For a job whose worker or node is lost. An error in the job itself would recur, and gets none."""
WHEN_NOTHING_RUNS = "ray.tune.execution.tune_controller._InsufficientResourcesManager"
"""Tune tells only this class that none of its trials has a place."""

logger = logging.getLogger(__name__)


def run_with_tune(
    scratch: Path,
    jobs: Sequence[Job],
    listener: Listener,
    check: NodeCheck | None = None,
    waiting: Callable[[ResourceRequest], None] = lambda request: None,
    pack: Callable[[Job], bytes] = pickle.dumps,
) -> None:
    """Each new worker runs `check`, and `waiting` is called while no job has a place."""
    # Tune drops a job whose worker is lost or replaced while it starts, so those go round again.
    fruitless_rounds = 0
    while jobs:
        raise_if_stopping()
        relay = _Relay(jobs, listener, may_postpone=fruitless_rounds < RETRIES)
        # Pickled one by one, so that a worker unpacks only the job that it runs.
        trainable = tune.with_parameters(
            Worker, jobs=[*map(pack, jobs)], plugin_files=registry.files_in_use(), check=check
        )
        hook = partial(relay.on_no_place, waiting)
        with mock.patch(f"{WHEN_NOTHING_RUNS}.on_no_available_trials", hook):
            _fit(trainable, scratch, jobs, relay)
        raise_if_stopping()
        if relay.refusal:
            raise InputError(relay.refusal)
        fruitless_rounds += not relay.ended
        jobs = [job for job in jobs if job.key not in relay.ended]


def _fit(trainable: Any, scratch: Path, jobs: Sequence[Job], relay: "_Relay") -> None:
    entries = [
        {"index": index, "CPU": job.request.cpus, "GPU": job.request.gpus}
        for index, job in enumerate(jobs)
    ]
    tuner = tune.Tuner(
        tune.with_resources(trainable, _resources),
        param_space={"job": tune.grid_search(entries)},
        # Starting a worker and importing torch takes longer than many a trial.
        tune_config=tune.TuneConfig(reuse_actors=True, scheduler=_Pruner(relay)),
        run_config=tune.RunConfig(
            storage_path=str(scratch),
            callbacks=[relay],
            stop=_Stopper(relay),
            failure_config=tune.FailureConfig(max_failures=RETRIES),
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            verbose=0,
        ),
    )
    with redirect_stdout(io.StringIO()):
        tuner.fit()


def _resources(config: dict[str, Any]) -> tune.PlacementGroupFactory:
    """No closure over the jobs: Tune unpickles this function several times for every trial."""
    return tune.PlacementGroupFactory([{kind: config["job"][kind] for kind in ("CPU", "GPU")}])


class _Relay(tune.Callback):
    """Passes Tune's events on to the listener."""

    def __init__(self, jobs: Sequence[Job], listener: Listener, may_postpone: bool) -> None:
        self._jobs = jobs
        self._listener = listener
        self._may_postpone = may_postpone
        self.ended: set[str] = set()
        self.refusal = ""
        """Why a node failed its check. That is no fault of the job that it was given."""

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its callbacks so that it can be restored, which we never ask of it."""
        return {}

    def should_continue(self, trial: TuneTrial, spent: float, score: float) -> bool:
        return self._listener.should_continue(self._job(trial), spent, score)

    def on_no_place(
        self, waiting: Callable[[ResourceRequest], None], trials: Sequence[TuneTrial]
    ) -> None:
        if first := next((trial for trial in trials if trial.status == TuneTrial.PENDING), None):
            waiting(self._job(first).request)

    def on_trial_start(self, iteration: int, trials: Any, trial: TuneTrial, **info: Any) -> None:
        self._listener.started(self._job(trial))

    def on_trial_result(
        self, iteration: int, trials: Any, trial: TuneTrial, result: dict[str, Any], **info: Any
    ) -> None:
        if "progress" in result:
            self._listener.advanced(self._job(trial), *result["progress"])

    def on_trial_complete(self, iteration: int, trials: Any, trial: TuneTrial, **info: Any) -> None:
        self.refusal = self.refusal or trial.last_result.get("refusal", "")
        if "refusal" not in trial.last_result:
            self._end(trial, trial.last_result.get("failure"))

    def on_trial_recover(self, iteration: int, trials: Any, trial: TuneTrial, **info: Any) -> None:
        if not stop_requested.is_set():  # Otherwise the signal has reached the worker too.
            logger.warning("lost the worker of %s; trying again", self._job(trial).label)

    def on_trial_error(self, iteration: int, trials: Any, trial: TuneTrial, **info: Any) -> None:
        if stop_requested.is_set() or (self._may_postpone and trial.num_failures <= RETRIES):
            return
        message = f"its worker died {RETRIES + 1} times, perhaps out of memory. {OUT_OF_MEMORY}"
        self._end(trial, Failure(message, str(trial.get_error())))

    def _end(self, trial: TuneTrial, failure: Failure | None) -> None:
        self.ended.add(self._job(trial).key)
        self._listener.ended(self._job(trial), failure)

    def _job(self, trial: TuneTrial) -> Job:
        return self._jobs[trial.config["job"]["index"]]


class _Pruner(FIFOScheduler):
    """Stops the trials that the listener judges not worth finishing."""

    def __init__(self, relay: _Relay) -> None:
        super().__init__()
        self._relay = relay

    def on_trial_result(
        self, tune_controller: Any, trial: TuneTrial, result: dict[str, Any]
    ) -> str:
        if "evaluation" in result and not self._relay.should_continue(trial, *result["evaluation"]):
            return self.STOP
        return self.CONTINUE


class _Stopper(tune.Stopper):
    """Tune then ends each worker in an orderly way, which lets it save a checkpoint."""

    def __init__(self, relay: _Relay) -> None:
        self._relay = relay

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return stop_requested.is_set() or bool(self._relay.refusal)
