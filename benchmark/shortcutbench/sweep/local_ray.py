"""A Ray instance of our own: on loopback, silent to the outside, and gone when the sweep ends."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

from shortcutbench.sweep.resources import Machine

ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name, this is what keeps Ray on loopback on Linux too.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # Under `uv run`, Ray would otherwise build its workers an environment of their own.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}
OBJECT_STORE_BYTES = 256 * 2**20
"""Only job descriptions pass through the store. Ray's default reserves 30% of the memory."""


@contextmanager
def local_ray(machine: Machine) -> Iterator[Path]:
    """Yield a scratch folder that lasts as long as the instance."""
    if "ray" in sys.modules and not ENVIRONMENT.items() <= os.environ.items():
        raise RuntimeError("Ray was imported too early to be kept on loopback")
    os.environ.update(ENVIRONMENT)
    import ray
    from ray._private.node import Node

    # Ray's sockets lie in this folder, and a socket's path is limited to about 100 bytes.
    parent = "/tmp" if os.name == "posix" else None
    with TemporaryDirectory(prefix="bench", dir=parent, ignore_cleanup_errors=True) as scratch:
        try:
            # Even with the dashboard and statistics off, Ray starts a dashboard process that asks
            # the clouds' metadata addresses where it runs. No setting stops that. Should this
            # private method ever be renamed, the patch raises, and Ray does not start.
            with mock.patch.object(Node, "start_api_server"):
                ray.init(
                    address="local",
                    num_cpus=machine.cpus,
                    num_gpus=machine.gpus,
                    # A TPU that Ray finds is also looked up at a metadata address.
                    resources={"TPU": 0},
                    object_store_memory=OBJECT_STORE_BYTES,
                    include_dashboard=False,
                    log_to_driver=False,
                    logging_level=logging.CRITICAL,
                    _temp_dir=scratch,
                )
            yield Path(scratch)
        finally:
            ray.shutdown(wait_for_processes=True)
