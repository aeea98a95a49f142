"""A sweep that waits for a cluster says what for."""

import logging
import math
import time
from collections.abc import Callable

from shortcutbench.sweep.display import SECONDS_BETWEEN_LINES
from shortcutbench.sweep.machine import USE_THE_CPU, Machine, ResourceRequest

PATIENCE_SECONDS = 3
"""Ray places a job that has room much sooner."""

logger = logging.getLogger(__name__)


class Waiting:
    """Call it again and again while nothing runs. A pause in the calls ends the wait."""

    def __init__(self, machine: Callable[[], Machine]) -> None:
        self._machine = machine
        self._called = self._due = -math.inf

    def __call__(self, request: ResourceRequest) -> None:
        now = time.monotonic()
        if now - self._called > PATIENCE_SECONDS:
            self._due = now + PATIENCE_SECONDS
        elif now >= self._due:
            self._due = now + SECONDS_BETWEEN_LINES
            logger.warning("%s", why_waiting(self._machine(), request))
        self._called = time.monotonic()


def why_waiting(machine: Machine, request: ResourceRequest) -> str:
    if machine.places(request):
        cause = "other jobs hold the nodes that are large enough. `ray status` shows their use."
    elif machine.may_grow:
        cause = "no such node is up. `ray status` shows whether the autoscaler can add one."
    else:
        cause = "no such node is up, and the cluster has no autoscaler. Start a node."
    remedy = f" {USE_THE_CPU}" * bool(request.gpus and not machine.gpus)
    return f"waiting for {request}: {cause}{remedy}"
