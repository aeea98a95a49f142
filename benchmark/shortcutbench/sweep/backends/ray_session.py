"""What starting Ray and joining a cluster have in common."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Under `uv run`, Ray would otherwise build its workers an environment of their own.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    # Tune's own handler swallows Ctrl-C, and then reports every trial as done.
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    # Tune's snapshots serve only its own restore, which we never use.
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",
}


def configure_ray() -> None:
    """Call this before anything imports Ray, which reads its settings once."""
    os.environ.update(ENVIRONMENT)


@contextmanager
def ray_session(**options: Any) -> Iterator[None]:
    import ray

    try:
        # On SIGTERM, Ray's handlers in Python and in C++ would exit at once, with no checkpoint.
        with (
            mock.patch("ray._private.utils.set_sigterm_handler"),
            mock.patch("ray._private.ray_constants.RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True),
        ):
            ray.init(log_to_driver=False, logging_level=logging.CRITICAL, **options)
        # At any time, a thread of Ray's may print a lost node's logs where the results belong.
        with mock.patch("ray._private.worker.print_to_stdstream"):
            yield
    finally:
        ray.shutdown(wait_for_processes=True)
