"""A real S3 server on loopback, and a proxy in front of it that can be slow, away or unwilling."""

import asyncio
import json
import os
import re
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress

import pytest

from processes import family, free_port, kill, wait_until

KEY, SECRET, BUCKET = "made-up-key", "made-up-secret-4e1f", "runs"
MAKE_BUCKET = f"""
import os, time
from pyarrow.fs import S3FileSystem
store = S3FileSystem(endpoint_override=os.environ["AWS_ENDPOINT_URL"], region="us-east-1",
                     allow_bucket_creation=True)
for _ in range(400):
    try:
        store.create_dir("{BUCKET}")
        with store.open_output_stream("{BUCKET}/ready") as stream:
            stream.write(b"ready")
        break
    except OSError as error:
        problem = error
        time.sleep(0.25)
else:
    raise problem
"""


def client_variables(port):
    """With these, no client asks a cloud's metadata address for a key or a region."""
    return {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ENDPOINT_URL_S3": "",
        "NO_PROXY": "*",
        "no_proxy": "*",
    }


@contextmanager
def s3_server(folder, enter=()):
    """Yields its port. `enter` is the command that enters a network namespace."""
    if not shutil.which("weed"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs SeaweedFS's `weed`")
    folder.mkdir(parents=True, exist_ok=True)
    actions = ["Admin", "Read", "List", "Write"]
    user = {"name": "tester", "credentials": [{"accessKey": KEY, "secretKey": SECRET}]}
    (folder / "s3.json").write_text(json.dumps({"identities": [user | {"actions": actions}]}))
    parts = ("master", "volume", "filer", "s3")
    ports = {f"{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")}
    options = {"dir": folder, "ip": "127.0.0.1", "ip.bind": "127.0.0.1", "s3.ip.bind": "127.0.0.1"}
    options |= {"master.telemetry": "false", "s3.config": folder / "s3.json", "s3.port.iceberg": 0}
    options |= {"master.volumeSizeLimitMB": 256, "volume.max": 64, "master.raftHashicorp": "true"}
    options |= {"volume.minFreeSpace": "0", "s3.localSocket": folder / "s", "s3": "true"}
    flags = [f"-{name}={value}" for name, value in (options | ports).items()]
    with (folder / "log").open("w") as log:
        server = subprocess.Popen([*enter, "weed", "server", *flags], stdout=log, stderr=log)
        try:
            variables = os.environ | client_variables(ports["s3.port"])
            made = subprocess.Popen([*enter, sys.executable, "-c", MAKE_BUCKET], env=variables)
            wait_until(lambda: made.poll() is not None or server.poll() is not None)
            made.kill()
            assert made.poll() == 0, (folder / "log").read_text()[-2000:]
            yield ports["s3.port"]
        finally:
            kill(family(server))
            server.wait()


class Proxy:
    """`drops` is asked about each request's method and path, and can cut its connection."""

    def __init__(self, target):
        self.delay, self.requests, self.drops = 0, [], lambda method, path: False
        self._target, self._loop = target, asyncio.new_event_loop()
        self._server = self._loop.run_until_complete(asyncio.start_server(self._serve, "127.0.0.1"))
        self.port = self._server.sockets[0].getsockname()[1]
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def close(self):
        self._loop.call_soon_threadsafe(self._server.close)

    async def _serve(self, client, to_client):
        server, to_server = await asyncio.open_connection("127.0.0.1", self._target)
        await asyncio.gather(
            self._pass(client, to_server, to_client, True),
            self._pass(server, to_client, to_server, False),
        )

    async def _pass(self, source, sink, back, is_request):
        with suppress(OSError):
            while chunk := await source.read(2**16):
                if is_request and (line := re.match(rb"([A-Z]{3,6}) (/\S*) HTTP/1.1", chunk)):
                    request = line[1].decode(), line[2].decode()
                    self.requests.append(request)
                    if self.drops(*request):
                        sink.write(chunk[: len(chunk) // 2])
                        break
                    await asyncio.sleep(self.delay)
                sink.write(chunk)
                await sink.drain()
        sink.close()
        back.close()
