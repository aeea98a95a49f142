"""After a file is cut short, lost or left behind, running the command again is enough."""

import errno
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from commands import write_image, write_waterbirds
from shortcutbench import ImageFiles, files
from text_files import write_mnli

OUT = Path("runs/tiny")
BIRDS = "dataset: {name: waterbirds, root: birds}\nmethod: erm"


@pytest.fixture(autouse=True)
def cache(_isolated, tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "cache"))
    write_waterbirds(tmp_path / "birds")
    return tmp_path / "cache"


@pytest.fixture
def train(sweep, monkeypatch):
    """As `sweep`, without the time that MLflow takes."""
    monkeypatch.setitem(sys.modules, "mlflow", None)
    return sweep


def cut(path):
    os.truncate(path, path.stat().st_size // 2)


def zero_the_start(path):
    path.write_bytes(b"\0" * 20 + path.read_bytes()[20:])


def losses(bench, folder):
    return [trial["test.loss"] for trial in bench("trials", folder, "--format", "json").json()]


def cached_files(cache):
    return sorted(path for path in cache.rglob("*") if path.is_file() and path.suffix != ".lock")


@pytest.mark.parametrize("damage", [cut, Path.unlink])
@pytest.mark.parametrize("kind", ["features", "pixels", "tokens"])
def test_a_damaged_cache_is_built_again(train, sweep_file, backbones, bench, cache, kind, damage):
    texts = f"""dataset: {{name: mnli, root: {write_mnli(Path("mnli"))}}}
model: {{backbone: {backbones / "hf_bert"}, tuning: bitfit, max_length: 40}}"""
    file = sweep_file(texts if kind == "tokens" else BIRDS)
    settings = {"method": "sample_two_stage"} if kind == "features" else {"method": "erm"}
    settings |= {"model.tuning": "bitfit"} if kind == "pixels" else {}
    assert train(file, **settings).code == 0
    for path in cached_files(cache):
        if path.stem in ("train", "outputs") or path.parent.name == "digests":
            damage(path)
    again = train(file, "--out", "again", **settings)
    assert again.code == 0, again.err
    assert again.err.count("is damaged, and is built again") == 1 + (kind == "features")
    assert [path.name for path in Path("again/trials").iterdir()] == os.listdir(OUT / "trials")  # noqa: PTH208
    assert losses(bench, "again") == losses(bench, OUT)


def test_a_stage_that_lists_no_sizes_is_built_again(train, sweep_file, cache):
    file = sweep_file(BIRDS)
    train(file)
    next(cache.rglob("sizes.json")).unlink()
    assert "started: features" in train(file, "--out", "again").err


def test_a_stage_is_synced_before_it_appears(train, sweep_file, cache, monkeypatch):
    synced, fsync = set(), os.fsync

    def note(descriptor):
        if not list(cache.glob("**/[!.]*/train.npy")):
            synced.add(os.fstat(descriptor).st_ino)
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", note)
    train(sweep_file(BIRDS))
    assert {path.stat().st_ino for path in next(cache.rglob("train.npy")).parent.iterdir()} < synced


def test_cut_hashes_of_images_are_computed_again(cache):
    images = ImageFiles(sorted(Path("birds").rglob("*.jpg")))
    whole = images.digest(), images.identities()
    for damage in (cut, zero_the_start):
        for path in cached_files(cache):
            damage(path)
        assert (images.digest(), images.identities()) == whole


def test_a_cut_copy_of_an_embedded_image_is_written_again(bench, cache):
    paths = sorted(Path("birds").rglob("*.jpg"))
    columns = {"image": [{"bytes": path.read_bytes(), "path": None} for path in paths]}
    columns |= {"label": ["a", "b"] * 12, "split": ["train", "val", "test"] * 8}
    pq.write_table(pa.table(columns), "birds.parquet")
    show = ["data", "show", "table", "--set", "path=birds.parquet", "--set", "image=image"]
    whole = bench(*show)
    cut(next((cache / "embedded").iterdir()))
    assert (whole.code, bench(*show)) == (0, whole)


@pytest.mark.parametrize("is_undone", [False, True])
def test_images_that_change_while_they_are_read_are_not_cached(
    train, sweep_file, bench, cache, monkeypatch, is_undone
):
    image = Path("birds/000.Bird/Bird_16.jpg")
    original, open_image = image.read_bytes(), ImageFiles.open

    def open_while_overwritten(self, index):
        write_image(image, seed=99)
        opened = open_image(self, index)
        if is_undone:
            image.write_bytes(original)
        return opened

    with monkeypatch.context() as patch:
        patch.setattr(ImageFiles, "open", open_while_overwritten)
        assert "changed while they were read" in train(sweep_file(BIRDS)).refusal()
    image.write_bytes(original)
    assert train(sweep_file(BIRDS)).code == 0
    shutil.rmtree(cache)
    train(sweep_file(BIRDS), "--out", "fresh")
    assert losses(bench, OUT) == losses(bench, "fresh")


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("predictions.parquet", cut),
        ("predictions.parquet", Path.unlink),
        ("history.jsonl", zero_the_start),
        ("history.jsonl", lambda path: path.write_bytes(path.read_bytes()[:-9])),
    ],
)
def test_a_damaged_record_is_named_and_trained_again(train, sweep_file, bench, name, damage):
    file = sweep_file(f"{BIRDS}\nseeds: [0, 1]")
    first = train(file)
    path = next(OUT.glob(f"trials/*/{name}"))
    damage(path)
    again = train(file)
    assert f"{path} is missing or damaged" in again.err
    assert (again.code, again.out, again.err.count("started: ")) == (0, first.out, 1)
    assert len(path.with_name("history.jsonl").read_text().splitlines()) == 2
    assert bench("table", OUT, "--intervals").err == ""
    assert "0 of 2 trials to run" in train(file).err


def test_a_stopped_trial_with_a_damaged_history_starts_over(train, sweep_file, bench):
    file = sweep_file("method: {name: sample_faulty, fault: sigterm, cure: cure}")
    assert train(file).code == 143
    zero_the_start(next(OUT.glob("trials/*/history.jsonl")))
    assert train(file).code == 0
    assert bench("trials", OUT, "--format", "json").json()[0]["resumed_from_step"] == 0


def test_a_read_only_file_system(train, sweep_file, bench, cache, tmp_path, monkeypatch):
    train(sweep_file(BIRDS))
    bench("export", OUT, "--out", "bundle")
    predicted = bench("predict", "bundle", "birds/000.Bird")
    shutil.rmtree(cache)

    # Permissions would give another error, and do not hold for root.
    def refusing(function, creates):
        def refuse(path, *more, **options):
            if Path(path).absolute().is_relative_to(tmp_path) and creates(path, *more):
                raise OSError(errno.EROFS, os.strerror(errno.EROFS), str(path))
            return function(path, *more, **options)

        return refuse

    with monkeypatch.context() as patch:
        patch.setattr(os, "mkdir", refusing(os.mkdir, lambda path, *_: not Path(path).exists()))
        patch.setattr(os, "open", refusing(os.open, lambda _, flags, *mode: flags & os.O_CREAT))
        assert (predicted.code, bench("predict", "bundle", "birds/000.Bird")) == (0, predicted)
        assert f"{OUT / 'bundle'}: Read-only file system" in bench("export", OUT).refusal()
        assert f"{OUT / 'report'}: Read-only file system" in bench("report", OUT).refusal()
        assert "results: Read-only file system" in bench("archive", OUT).refusal()


def test_the_next_export_removes_the_draft_of_a_killed_one(train, sweep_file, bench):
    train(sweep_file(BIRDS))
    before = set(OUT.iterdir())
    script = f"""
import os, pathlib, signal
from shortcutbench.files import atomic_folder
with atomic_folder(pathlib.Path("{OUT}/other")) as draft:
    (draft / "weights").touch()
    os.kill(os.getpid(), signal.SIGKILL)"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    assert set(OUT.iterdir()) > before

    users = OUT / ".notes.0123abcd.draft"
    users.touch()
    with files.atomic_folder(OUT / "meanwhile") as in_use:
        assert bench("export", OUT).code == 0
        assert in_use.is_dir()
    assert set(OUT.iterdir()) - before == {OUT / "bundle", OUT / "meanwhile", users}
