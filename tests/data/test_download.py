import hashlib
import io
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness import write_waterbirds
from shortcutbench_datasets.waterbirds import ORIGINAL, Waterbirds


@pytest.fixture
def served(tmp_path):
    """A folder of good and bad archives."""
    folder = tmp_path / "served"
    folder.mkdir()
    tree = write_waterbirds(tmp_path / "tree")
    for name, top in [("good", ORIGINAL), ("wilds", ".")]:
        with tarfile.open(folder / name, "w:gz") as tar:
            tar.add(tree, top)
    with tarfile.open(folder / "no_images", "w:gz") as tar:
        tar.add(tree / "metadata.csv", "metadata.csv")
    with tarfile.open(folder / "escaping", "w:gz") as tar:
        tar.addfile(tarfile.TarInfo("../escaped"), io.BytesIO())
    good = (folder / "good").read_bytes()
    (folder / "empty").write_bytes(b"")
    (folder / "truncated").write_bytes(good[: len(good) // 2])
    (folder / "bad_checksum").write_bytes(good[:-8] + bytes(4) + good[-4:])
    (folder / "web_page").write_text("<html>Sign in</html>")
    return folder


@pytest.fixture
def server(served, monkeypatch):
    class Quiet(SimpleHTTPRequestHandler):
        def log_message(self, *arguments):
            pass

    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=served)) as httpd:
        threading.Thread(target=httpd.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{httpd.server_port}"
        httpd.shutdown()


@pytest.fixture(autouse=True)
def _no_real_addresses(monkeypatch):
    monkeypatch.setattr(Waterbirds, "urls", ())


@pytest.mark.parametrize("archive", ["good", "wilds"])
def test_a_dead_address_is_passed_over_and_the_data_then_loads(bench, server, monkeypatch, archive):
    monkeypatch.setattr(Waterbirds, "urls", (f"{server}/missing", f"{server}/{archive}"))
    assert bench("data", "get", "waterbirds").code == 0
    assert bench("data", "show", "waterbirds", "--json").json()["splits"]["val"]["size"] == 8
    assert "fetching" not in bench("data", "get", "waterbirds").err


@pytest.mark.parametrize(
    ("archive", "cause"),
    [
        ("missing", "404"),
        ("empty", "the archive is empty"),
        ("truncated", "not a complete tar archive"),
        ("bad_checksum", "CRC check failed"),
        ("web_page", "not a complete tar archive"),
        ("no_images", "there is no image"),
        ("escaping", "lies outside the archive"),
    ],
)
def test_a_bad_download_gives_its_cause_and_leaves_nothing(bench, server, tmp_path, archive, cause):
    message = bench("data", "get", "waterbirds", "--from", f"{server}/{archive}").refusal()
    assert cause in message
    assert "Download the archive by hand" in message
    assert list((tmp_path / "data").iterdir()) == []


def test_a_local_copy_is_checked_against_its_hash(bench, served, tmp_path):
    get = partial(bench, "data", "get", "waterbirds", "--from", served / "good", "--set", "root=wb")
    assert "its SHA-256 is" in get("--sha256", "0" * 64).refusal()
    assert get("--sha256", hashlib.sha256((served / "good").read_bytes()).hexdigest()).code == 0
    assert (tmp_path / "wb" / ORIGINAL / "metadata.csv").exists()


def test_a_folder_with_other_files_is_left_alone(bench, served, tmp_path):
    done = bench("data", "get", "waterbirds", "--from", served / "good", "--set", "root=served")
    assert "is not empty" in done.refusal()
    assert (served / "good").exists()
