"""A real Ray cluster, in a network namespace of its own that has only loopback."""

import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from processes import BENCH, environment, family, kill, wait_until

NODE = Path(__file__).parents[2] / "deploy" / "ray-node.sh"
# Ray would swap 127.0.0.1 for the machine's own address.
HEAD, ADDRESS = "127.0.0.2", "127.0.0.2:6379"
HOLD_NAMESPACE = """
import fcntl, socket, struct, sys
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
print("up", flush=True)
sys.stdin.read()
"""


class Cluster:
    def __init__(self, holder, home, scratch):
        self.enter = ["nsenter", "-t", str(holder.pid), "-U", "-n", "--preserve-credentials"]
        self.home, self.scratch, self.started = home, scratch, []
        self.variables = {"RAY_AUTH_TOKEN": secrets.token_hex(16), "RAY_worker_niceness": "0"}

    def start(self, *command, **changes):
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        variables = environment(self.home) | {"PATH": path} | self.variables | changes
        output = tempfile.TemporaryFile("w+"), tempfile.TemporaryFile("w+")  # noqa: SIM115
        arguments = [*self.enter, *map(str, command)]
        process = subprocess.Popen(arguments, env=variables, stdout=output[0], stderr=output[1])
        process.output = output
        self.started.append(process)
        return process

    def add_node(self, ip, *options, prefix=(), **changes):
        """The node does not have the sample plugins, nor the driver's cache settings."""
        sizes = ["--num-cpus=1", "--num-gpus=0", "--object-store-memory=100000000"]
        ports = ["--dashboard-agent-listen-port=0", "--min-worker-port=0", "--max-worker-port=0"]
        arguments = [NODE, f"--node-ip-address={ip}", *sizes, *ports, *options]
        changes |= dict.fromkeys(["PYTHONPATH", "BENCH_CACHE", "BENCH_DATA"], "")
        node = self.start(*prefix, *arguments, **changes)
        wait_until(lambda: node.poll() is not None or "Ray runtime started" in printed(node)[0])
        assert node.poll() is None, printed(node)
        return node

    def sweep(self, *arguments, address=ADDRESS, **changes):
        return self.start(*BENCH, "sweep", *arguments, "--address", address, **changes)


def printed(process):
    return [os.pread(file.fileno(), 2**24, 0).decode() for file in process.output]


def ended(process):
    return process.wait(timeout=400), *printed(process)


@contextmanager
def empty_cluster(home):
    if not (shutil.which("unshare") and shutil.which("nsenter")):
        pytest.skip("needs Linux's unshare and nsenter")
    command = ["unshare", "--map-root-user", "--net", sys.executable, "-c", HOLD_NAMESPACE]
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder,
        tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as scratch,
    ):
        if holder.stdout.readline() != b"up\n":
            pytest.skip("this system does not let users make a network namespace")
        made = Cluster(holder, home, scratch)
        try:
            yield made
        finally:
            kill([process for started in made.started for process in family(started)])
