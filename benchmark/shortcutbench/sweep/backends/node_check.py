"""What a cluster's node must pass when it first takes work."""

import os
import socket
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from shortcutbench.addresses import working_folder
from shortcutbench.errors import InputError
from shortcutbench.stores.single_files import check_store
from shortcutbench.sweep.backends.devices import Gpu
from shortcutbench.sweep.machine import USE_THE_CPU


@dataclass(frozen=True)
class NodeCheck:
    needed: Mapping[Path, str] = field(default_factory=dict)
    """By a path that the node must see: what to call it."""
    addresses: Sequence[str] = ()

    def __call__(self, uses_gpu: bool) -> None:
        for path, what in self.needed.items():
            if not os.access(path, os.R_OK):
                remedy = "Put it on a path that every node shares, or give --out a bucket."
                raise InputError(f"{_this_node()} cannot see {what}. {remedy}")
        for address in self.addresses:
            try:
                check_store(working_folder(address), waits=True)
            except InputError as error:
                raise InputError(f"on {_this_node()}: {error}") from None
        if uses_gpu and (card := Gpu.inspect("cuda")).problem:
            raise InputError(f"{card.refusal(f'on {_this_node()}')} {USE_THE_CPU}")


def _this_node() -> str:
    import ray

    return f"the node {socket.gethostname()} ({ray.util.get_node_ip_address()})"
