import hashlib
import io
import shutil
import stat
import tarfile
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from dataset_trees import write_isic, write_metashift
from harness import write_waterbirds
from shortcutbench import FolderDataset, registry
from shortcutbench_datasets.waterbirds import ORIGINAL, Waterbirds


def write_zips(folder, tree):
    files = {path.relative_to(tree).as_posix(): path.read_bytes() for path in tree.rglob("*.*g")}
    files["metadata.csv"] = (tree / "metadata.csv").read_bytes()
    link = zipfile.ZipInfo("link")
    link.external_attr = stat.S_IFLNK << 16
    for archive, members in {
        "zip": files,
        "windows_zip": {name.replace("/", "\\"): content for name, content in files.items()},
        "escaping_zip": {"../escaped": b""},
        "linking_zip": {link: b"metadata.csv"},
        "other_data": {"notes.txt": b""},
    }.items():
        with zipfile.ZipFile(folder / archive, "w") as zipped:
            for name, content in members.items():
                zipped.writestr(name, content)
    good = (folder / "zip").read_bytes()
    (folder / "truncated_zip").write_bytes(good[:-100])
    (folder / "damaged_zip").write_bytes(good.replace(b"ocean", b"river"))
    flags = good.index(b"PK\x01\x02") + 8
    (folder / "encrypted_zip").write_bytes(good[:flags] + b"\x01" + good[flags + 1 :])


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
    write_zips(folder, tree)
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
    for name in registry.names("datasets"):
        if issubclass(dataset := registry.load("datasets", name), FolderDataset):
            monkeypatch.setattr(dataset, "urls", ())


@pytest.mark.parametrize("archive", ["good", "wilds", "zip", "windows_zip"])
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
        ("truncated", "not a complete tar or zip archive"),
        ("bad_checksum", "CRC check failed"),
        ("web_page", "not a complete tar or zip archive"),
        ("no_images", ": metadata.csv, line 2: there is no image 000.Bird/Bird_0.jpg"),
        ("escaping", "lies outside the archive"),
        ("escaping_zip", "lies outside the archive"),
        ("linking_zip", "'link' is a link"),
        ("truncated_zip", "not a complete tar or zip archive"),
        ("damaged_zip", "Bad CRC-32"),
        ("encrypted_zip", "is encrypted"),
        ("other_data", "it holds notes.txt, and no whole copy of waterbirds"),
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


@pytest.mark.parametrize(
    ("name", "write", "top"),
    [("isic", write_isic, "isic"), ("metashift", write_metashift, "metashifts/MetaDatasetCatDog")],
)
def test_the_steps_for_a_download_by_hand_work(bench, tmp_path, name, write, top):
    steps = bench("data", "get", name).refusal()
    assert "https://drive.google.com/" in steps
    assert f"`bench data get {name} --from FILE`, or unpack it into {tmp_path}/data/{name}" in steps

    tree = write(tmp_path / "tree" / top)
    archive = shutil.make_archive(name, "zip", tmp_path / "tree")
    assert bench("data", "get", name, "--from", archive).out == f"{tmp_path}/data/{name}\n"
    show = partial(bench, "data", "show", name, "--json")
    assert show().json() == show("--set", f"root={tree}").json()


def test_a_folder_is_not_taken_for_an_archive(bench, served):
    assert "this is a folder" in bench("data", "get", "waterbirds", "--from", served).refusal()


def test_a_folder_with_other_files_is_left_alone(bench, served, tmp_path):
    done = bench("data", "get", "waterbirds", "--from", served / "good", "--set", "root=served")
    assert "is not empty" in done.refusal()
    assert (served / "good").exists()
