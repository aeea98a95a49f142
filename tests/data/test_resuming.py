import gzip
import hashlib
import io
import random
import socket
import threading
import time
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from filelock import FileLock

from commands import write_waterbirds
from shortcutbench import InputError
from shortcutbench.data.download import transfer
from shortcutbench_datasets.waterbirds import Waterbirds

CHUNK = 1000
OLD, NEW = (random.Random(seed).randbytes(10 * CHUNK) for seed in (0, 1))
DATE = "Tue, 01 Sep 2020 00:00:00 GMT"


def sha256(content):
    return hashlib.sha256(content).hexdigest()


class Scripted(BaseHTTPRequestHandler):
    """It answers each request with the next entry of the script, and then with the last again."""

    def do_GET(self):
        asked = self.headers.get("Range")
        self.server.starts.append(start := int(asked[6:-1]) if asked else 0)
        script = self.server.script
        self.answer(start, **(script.pop(0) if script[1:] else script[0]))

    def answer(self, start, body=OLD, status=None, cut=None, heeds="both", headers=None, **quirks):
        if status in ("hang_up", "stall"):
            threading.Event().wait(0.3 * (status == "stall"))
            return
        if status:
            self.send_error(status)
            return
        headers = {"ETag": f'"{sha256(body)}"'} if headers is None else dict(headers)
        is_current = self.headers.get("If-Range") in headers.values()
        if heeds == "nothing" or (heeds == "both" and not is_current):
            start = 0
        if start >= len(body):
            self.send_error(416)
            return
        part = body
        if start:
            first = start - quirks.get("early", 0)
            part = body[first:][: quirks.get("at_most")]
            headers["Content-Range"] = f"bytes {first}-{first + len(part) - 1}/{len(body)}"
        self.send_response_only(206 if start else 200)
        for name, value in {**headers, "Content-Length": len(part)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(part[:cut])

    def log_message(self, *arguments):
        pass


@pytest.fixture
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr(time, "sleep", taken.append)
    return taken


@pytest.fixture
def server(monkeypatch, pauses):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(transfer, "CHUNK_BYTES", CHUNK)
    with ThreadingHTTPServer(("127.0.0.1", 0), Scripted) as httpd:
        httpd.url, httpd.starts = f"http://127.0.0.1:{httpd.server_port}/file", []
        threading.Thread(target=httpd.serve_forever, args=[0.005]).start()
        yield httpd
        httpd.shutdown()


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "folder"


@pytest.fixture
def get(server, folder):
    def run(*script, url=server.url):
        server.script, server.starts = [*script], []
        Waterbirds(root=folder).download_file("file", [url], lambda path: None)
        return (folder / "file").read_bytes()

    return run


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize("headers", [None, {"Last-Modified": DATE}])
def test_a_dropped_connection_goes_on_from_its_byte_however_often(get, server, folder, headers):
    assert get({"cut": CHUNK, "headers": headers}) == OLD
    assert server.starts == [*range(0, len(OLD), CHUNK)]
    assert names(folder) == ["file"]


def test_a_server_may_send_less_than_was_asked_for(get, server):
    assert get({"cut": 3000}, {"at_most": 4000}) == OLD
    assert server.starts == [0, 3000, 7000]


def test_a_later_command_goes_on_and_keeps_no_token(get, server, folder):
    url = f"{server.url}?token=hush"
    with pytest.raises(InputError, match=r"503.* again to go on from the 3,000 bytes"):
        get({"cut": 3000}, {"status": 503}, url=url)
    assert names(folder) == [".file.part"]
    assert not any(b"hush" in path.read_bytes() for path in (folder / ".file.part").iterdir())
    assert get({}, url=url) == OLD
    assert (server.starts, names(folder)) == ([3000], ["file"])


def test_what_arrived_before_an_interrupt_is_kept(get, server, monkeypatch):
    def interrupt(seconds):
        raise KeyboardInterrupt

    monkeypatch.setattr(time, "sleep", interrupt)
    with pytest.raises(KeyboardInterrupt):
        get({"cut": 3000})
    assert (get({}), server.starts) == (OLD, [3000])


@pytest.mark.parametrize("status", [500, 503, 429, "hang_up", "stall"])
def test_a_passing_fault_is_tried_again(get, pauses, monkeypatch, status):
    monkeypatch.setattr(transfer, "TIMEOUT", 0.2 if status == "stall" else 30)
    assert get({"status": status}, {}) == OLD
    assert pauses[0] == 1


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ({"status": 404}, []),
        ({"status": 403}, []),
        ({"status": 502}, [1, 2, 4, 8, 16]),
        ({"cut": 3000, "heeds": "nothing", "headers": {}}, [1, 2, 4, 8, 16]),
    ],
)
def test_a_lasting_fault_ends_the_tries_and_leaves_nothing(get, pauses, folder, answer, expected):
    with pytest.raises(InputError, match="the download failed"):
        get(answer)
    assert (pauses, names(folder)) == (expected, [])


def test_an_address_that_nothing_serves_fails_at_once(get, pauses):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="ConnectionError"):
            get(url=f"http://127.0.0.1:{closed.getsockname()[1]}/file")
    assert pauses == []


@pytest.mark.parametrize(
    ("headers", "then"),
    [
        (None, {"body": OLD, "heeds": "nothing"}),
        (None, {"body": OLD, "early": 7}),
        (None, {"body": NEW}),
        (None, {"body": NEW, "heeds": "range"}),
        (None, {"body": NEW[:2000], "heeds": "range"}),
        ({}, {"body": NEW, "heeds": "range"}),
        ({"ETag": 'W/"weak"'}, {"body": NEW}),
        ({"Last-Modified": DATE}, {"body": NEW + b"longer"}),
        ({"Last-Modified": DATE, "Date": DATE}, {"body": NEW}),
    ],
)
def test_bytes_that_may_not_belong_together_are_never_joined(get, headers, then):
    assert get({"cut": 3000, "headers": headers}, {"headers": headers, **then}) == then["body"]


def test_a_file_that_is_compressed_on_the_way_starts_over(get, server):
    packed = {"body": gzip.compress(OLD), "headers": {"Content-Encoding": "gzip", "ETag": '"a"'}}
    assert (get({**packed, "cut": 3000}, packed), server.starts) == (OLD, [0, 0])


def test_a_part_from_another_address_is_not_continued(get, server, folder):
    same = {"headers": {"Last-Modified": DATE}}
    with pytest.raises(InputError):
        get({"cut": 3000, **same}, {"status": 404})
    assert get({"body": NEW, **same}, url=f"{server.url}2") == NEW
    assert names(folder) == ["file"]


def test_a_part_that_another_command_is_writing_is_left_alone(get, server, folder):
    with pytest.raises(InputError):
        get({"cut": 3000}, {"status": 404})
    with FileLock(folder / ".file.part" / "lock"):
        assert (get({}), server.starts) == (OLD, [0])
    assert (folder / ".file.part" / "bytes").read_bytes() == OLD[:3000]


def test_a_file_must_have_its_declared_checksum(get, folder, monkeypatch):
    monkeypatch.setattr(Waterbirds, "checksums", {"file": sha256(OLD)})
    with pytest.raises(InputError, match=f"its SHA-256 is {sha256(NEW)}, not {sha256(OLD)}"):
        get({"body": NEW})
    assert names(folder) == []
    assert get({}) == OLD


@pytest.fixture
def archive(server, tmp_path, monkeypatch):
    tree, packed = write_waterbirds(tmp_path / "tree"), io.BytesIO()
    with zipfile.ZipFile(packed, "w") as zipped:
        for path in tree.rglob("*.*"):
            zipped.write(path, f"waterbirds_v1.0/{path.relative_to(tree)}")
    server.script = [{"body": packed.getvalue()}]
    monkeypatch.setattr(Waterbirds, "urls", (server.url,))
    return packed.getvalue()


def test_get_goes_on_with_an_archive_and_checks_it(bench, server, archive, tmp_path, monkeypatch):
    table = (tmp_path / "tree" / "metadata.csv").read_bytes()
    monkeypatch.setattr(Waterbirds, "archive_sha256", sha256(archive))
    monkeypatch.setattr(Waterbirds, "checksums", {"metadata.csv": sha256(table)})
    server.script = [{"body": archive, "cut": 2000}, {"status": 404}, {"body": archive}]
    assert "Run the command again" in bench("data", "get", "waterbirds").refusal()
    assert bench("data", "get", "waterbirds").code == 0
    assert (server.starts, names(tmp_path / "data")) == ([0, 2000, 2000], ["waterbirds"])


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("archive_sha256", "0" * 64, "its SHA-256 is"),
        ("checksums", {"metadata.csv": "0" * 64}, "metadata.csv's SHA-256 is"),
        ("checksums", {"data.csv": "0" * 64}, "it holds no data.csv"),
    ],
)
@pytest.mark.usefixtures("archive")
def test_declared_checksums_bind_only_the_datasets_own_addresses(
    bench, server, tmp_path, monkeypatch, key, value, cause
):
    monkeypatch.setattr(Waterbirds, key, value)
    assert cause in bench("data", "get", "waterbirds").refusal()
    assert names(tmp_path / "data") == []
    assert bench("data", "get", "waterbirds", "--from", server.url).code == 0
