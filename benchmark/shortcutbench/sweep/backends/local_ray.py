"""A Ray instance of our own: on loopback, silent to the outside, and gone when the sweep ends."""

import logging
import os
import sys
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from unittest import mock

from shortcutbench.errors import InputError, summarize
from shortcutbench.files import TEMPORARY, scratch_folder
from shortcutbench.sweep.backends.base import Backend
from shortcutbench.sweep.backends.quick import QuickJobs
from shortcutbench.sweep.backends.ray_session import configure_ray, ray_session
from shortcutbench.sweep.jobs import Job, Listener
from shortcutbench.sweep.signals import raise_if_stopping

OBJECT_STORE_BYTES = 256 * 2**20
"""Only job descriptions pass through the store. Ray's default reserves 30% of the memory."""
START_ATTEMPTS = 3
"""Ray gives its processes a fixed 30 seconds to start, which a busy machine can miss."""

logger = logging.getLogger(__name__)


class LocalRay(Backend):
    """It starts with the first job that is worth it, so a short sweep never waits for it."""

    def __init__(self) -> None:
        super().__init__()
        self._quick: QuickJobs | None = QuickJobs()
        if (ray := sys.modules.get("ray")) and (
            ray.is_initialized() or ray._private.ray_constants.ENABLE_RAY_CLUSTER
        ):
            raise InputError(
                "Ray is already in use in this process, so a new instance cannot be kept on "
                "loopback. Restart Python and run the sweep first, or run it inline."
            )
        configure_ray()
        # Despite its name, this is what keeps Ray on loopback on Linux too.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        # At Ray's own low priority, any busy program on the machine brings training to a halt.
        os.environ.setdefault("RAY_worker_niceness", "0")

    def execute(self, jobs: Sequence[Job], listener: Listener) -> None:
        if self._quick and not (jobs := self._quick.run(jobs, listener)):
            return
        from shortcutbench.sweep.backends.tune import run_with_tune

        self._quick = None
        run_with_tune(self._started_in, jobs, listener)

    @cached_property
    def _started_in(self) -> Path:
        for attempt in range(1, START_ATTEMPTS + 1):
            raise_if_stopping()
            scratch = self.enter_context(scratch_folder(TEMPORARY))
            try:
                self._start(scratch)
                return scratch
            except Exception as error:  # Its timeout is a bare Exception.
                cause = summarize(error)
                if attempt < START_ATTEMPTS:
                    logger.warning("Ray did not start (%.200s); trying again", cause)
        raise InputError(
            f"Ray did not start in {START_ATTEMPTS} attempts ({cause:.200}). Run the command again "
            "when the machine is less busy, or add --inline to run without Ray."
        )

    def _start(self, scratch: Path) -> None:
        from shortcutbench.sweep.backends.ray_node import OwnNode

        machine = self.machine()
        session = ray_session(
            address="local",
            num_cpus=machine.cpus,
            num_gpus=machine.gpus,
            # A TPU that Ray finds is looked up at a metadata address too.
            resources={"TPU": 0},
            object_store_memory=OBJECT_STORE_BYTES,
            include_dashboard=False,
            _temp_dir=str(scratch),
        )
        # Even with the dashboard and statistics off, Ray starts a dashboard process that asks the
        # clouds' metadata addresses where it runs. No setting stops that. Should this private
        # method ever be renamed, the patch raises, and Ray does not start.
        with (
            mock.patch("ray._private.node.Node.start_api_server"),
            mock.patch("ray._private.node.Node", OwnNode),
        ):
            self.enter_context(session)
