"""A job inside a Ray worker."""

import gc
import pickle
import signal
import threading
import traceback
from collections.abc import Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from types import FrameType
from typing import Any

from ray import tune

from shortcutbench.errors import InputError, summarize
from shortcutbench.plugins import registry
from shortcutbench.plugins.files import PluginFile
from shortcutbench.sweep.backends.node_check import NodeCheck
from shortcutbench.sweep.jobs import Failure, Job
from shortcutbench.sweep.signals import GRACE_SECONDS, block_sigterm
from shortcutbench.train.checkpoint import StoppedError, stop_requested

HEARTBEAT_SECONDS = 1.0


class Worker(tune.Trainable):
    """Runs the job in a thread. That leaves the main one free to report, and to hear SIGTERM."""

    def setup(
        self,
        config: dict[str, Any],
        jobs: Sequence[bytes] = (),
        plugin_files: Sequence[PluginFile] = (),
        check: NodeCheck | None = None,
    ) -> None:
        gc.set_threshold(50_000)  # As in the command: collections slow the imports to come.
        self._jobs = jobs
        self._plugin_files = plugin_files
        self._check = check
        self._thread: threading.Thread | None = None
        self._awaits_decision = self._is_tainted = False
        self._rays_handler = signal.signal(signal.SIGTERM, self._on_sigterm)
        block_sigterm(False)  # A worker inherits the mask of an `OwnNode`.

    def step(self) -> dict[str, Any]:
        if self._thread is None:
            try:
                registry.use_only(self._plugin_files)
            except InputError as error:  # Such as a library that this node lacks.
                return {"done": True, "failure": Failure(str(error), traceback.format_exc())}
            if self._check:
                try:
                    self._check(bool(self.config["job"]["GPU"]))
                except InputError as error:
                    return {"done": True, "refusal": str(error)}
                self._check = None
            self._start(self._jobs[self.config["job"]["index"]])
        elif self._awaits_decision:
            self._decisions.put(True)  # Had the verdict been to stop, Tune would not ask for more.
        try:
            report = self._reports.get(timeout=HEARTBEAT_SECONDS)
        except Empty:
            report = {"alive": True}
        self._awaits_decision = "evaluation" in report
        if failure := report.get("failure"):
            self._is_tainted = failure.may_break_device
        return report

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        """Tune replaces a worker that answers False, and drops the job that it was offered."""
        return self._halt() and not self._is_tainted

    def cleanup(self) -> None:
        self._halt()

    def _start(self, packed: bytes) -> None:
        stop_requested.clear()
        reports: SimpleQueue[dict[str, Any]] = SimpleQueue()
        decisions: SimpleQueue[bool] = SimpleQueue()

        def should_continue(spent: float, score: float) -> bool:
            reports.put({"evaluation": (spent, score)})
            return decisions.get()

        def run() -> None:
            try:
                job: Job = pickle.loads(packed)  # It fetches the inputs that this node lacks.
            except Exception as error:
                failed = Failure(summarize(error), traceback.format_exc())
                reports.put({"done": True, "failure": failed})
                return
            with suppress(StoppedError):
                failure = job.run(
                    lambda *progress: reports.put({"progress": progress}), should_continue
                )
                reports.put({"done": True, "failure": failure})

        self._reports, self._decisions = reports, decisions
        self._thread = threading.Thread(target=run, daemon=True)
        self._thread.start()

    def _halt(self) -> bool:
        """Let the job save a checkpoint and end. Returns whether it did in time."""
        if (thread := self._thread) is None:
            return True
        stop_requested.set()
        self._decisions.put(False)
        thread.join(GRACE_SECONDS[signal.SIGTERM])
        # Not before: SIGTERM may come during the wait, and must then wait as well.
        self._thread = None
        return not thread.is_alive()

    def _on_sigterm(self, number: int, frame: FrameType | None) -> None:
        self._halt()
        if callable(self._rays_handler):
            self._rays_handler(number, frame)
