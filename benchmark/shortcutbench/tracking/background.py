"""The mirror in a process of its own, so that training never waits for MLflow.

A thread would not do: MLflow's client is pure Python, and would take the interpreter's lock from a
trial that runs inline. `multiprocessing` would run an unguarded script of the user's again.
"""

import json
import logging
import os
import pickle
import subprocess
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from queue import SimpleQueue
from threading import Thread
from typing import Any

from shortcutbench.errors import hide_secrets
from shortcutbench.records.folder import SweepFolder
from shortcutbench.tracking.client import configure_mlflow
from shortcutbench.tracking.mirror import RERUN, start_times

WORKER = "shortcutbench.tracking.worker"
REPLY = "mirror: "
"""It starts the worker's own lines, among whatever its libraries print."""
QUIET_SECONDS = 3
"""A longer wait at the end is announced."""
SECONDS_AFTER_INTERRUPT = 20

logger = logging.getLogger(__name__)


class BackgroundMirror(AbstractContextManager["BackgroundMirror"]):
    """Leaving its block waits until MLflow has all the records, or has failed."""

    def __init__(self, uri: str, experiment: str) -> None:
        configure_mlflow()
        self._worker = MirrorProcess(uri, experiment)
        self._is_open = False
        self.route: str | None = None
        """Afterwards: to the sweep's runs in MLflow's pages, if they are all there."""

    def open(self, sweep: SweepFolder) -> None:
        """Mirror all that MLflow lacks."""
        self._is_open = True
        copy = SweepFolder(sweep.path, sweep.manifest)  # Without what it has read.
        self._worker.send("open", copy, start_times(sweep.records()))

    def follow(self, keys: Sequence[str]) -> None:
        """These records have changed."""
        self._worker.send("follow", keys)

    def __exit__(self, kind: type[BaseException] | None, error: object, traceback: object) -> None:
        is_interrupted = kind in (KeyboardInterrupt, SystemExit)
        try:
            if self._is_open:
                self.route = self._worker.close(SECONDS_AFTER_INTERRUPT if is_interrupted else None)
        finally:
            self._worker.end()


class MirrorProcess:
    """The process, as the command sees it. It is sent calls of `Mirror`, and answers in lines."""

    def __init__(self, uri: str, experiment: str) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", WORKER],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            start_new_session=True,  # Ctrl-C is for the command, which then has the runs closed.
        )
        self._calls: SimpleQueue[bytes | None] = SimpleQueue()
        self._route: str | None = None
        self._last_line = ""
        self._listener = Thread(target=self._listen, daemon=True)
        self._listener.start()
        Thread(target=self._speak, daemon=True).start()
        self.send(uri, experiment)  # Not as arguments, which every user of the machine can list.

    def send(self, *call: Any) -> None:
        self._calls.put(pickle.dumps(call))

    def close(self, seconds: float | None) -> str | None:
        self.send("close")
        self._listener.join(QUIET_SECONDS)
        if self._listener.is_alive():
            logger.info("copying the last records to MLflow. Ctrl-C leaves them to the next sweep.")
            self._listener.join(seconds)
        if self._listener.is_alive():
            logger.warning("MLflow does not have all the records yet. %s", RERUN)
        elif status := self._process.wait():
            cause = hide_secrets(self._last_line) or f"exit status {status}"
            logger.warning("the copying to MLflow ended early (%.200s). %s", cause, RERUN)
        return self._route

    def end(self) -> None:
        self._calls.put(None)
        self._process.kill()
        self._process.wait()

    def _speak(self) -> None:
        """In a thread, since a full pipe blocks its writer."""
        assert self._process.stdin
        with suppress(OSError), self._process.stdin as pipe:  # `close` reports a dead worker.
            while call := self._calls.get():
                pipe.write(call)
                pipe.flush()

    def _listen(self) -> None:
        assert self._process.stdout
        with self._process.stdout as pipe:
            for line in (raw.decode(errors="replace").strip() for raw in pipe):
                if not line.startswith(REPLY):
                    self._last_line = line or self._last_line
                elif "route" in (reply := json.loads(line.removeprefix(REPLY))):
                    self._route = reply["route"]
                else:
                    logger.log(reply["level"], "%s", reply["message"])
