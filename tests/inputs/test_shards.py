"""Stages of inputs are shared among workers, resumed, reused by content and copied to a node."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from commands import plan, write_image
from shortcutbench.inputs import shards
from shortcutbench.inputs.pixels import PixelStage
from shortcutbench.inputs.tokens import TokenStage
from shortcutbench.records.folder import SweepFolder
from shortcutbench.stage import Context
from shortcutbench.sweep.machine import Machine, Node
from shortcutbench.sweep.schedule import schedule
from shortcutbench.testing.harness import last_weights, quiet_context, same_weights


@pytest.fixture(autouse=True)
def _small_shards(monkeypatch, tmp_path):
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(shards, "SHARD_ROWS", 256)
    monkeypatch.setattr(shards, "SYNC_SECONDS", 0)


@pytest.fixture
def converted(monkeypatch):
    """Each row that is decoded or tokenised."""
    rows = []
    for stage in (PixelStage, TokenStage):

        def convert(self, inputs, own, usual=stage.convert):
            rows.extend(own)
            return usual(self, inputs, own)

        monkeypatch.setattr(stage, "convert", convert)
    return rows


def stored(stage):
    sizes = stage.card.loaded_sizes
    return [stage.open(split)[np.arange(size)].tolist() for split, size in sizes.items()]


def from_nothing(stage):
    (fresh := replace(stage, cache=stage.cache / "fresh")).build(quiet_context())
    return stored(fresh)


def killed_at(rows):
    def die(done, total):
        if done >= rows:
            raise KeyboardInterrupt

    return Context("cpu", die, 0)


def test_a_killed_stage_goes_on_where_it_was_even_after_a_torn_write(trial, converted):
    stage = trial().inputs
    with pytest.raises(KeyboardInterrupt):
        stage.build(killed_at(320))
    with next(stage.cache.rglob("train-256.arrays")).open("ab") as file:
        file.write(b"half a piece")
    stage.build(quiet_context())
    assert len(converted) == 1797
    assert not [*stage.cache.rglob("*.arrays")]
    assert stored(stage) == from_nothing(stage)


def test_workers_share_a_stage_and_convert_nothing_twice(trial, converted):
    stage = trial(tuning="full").inputs
    with ThreadPoolExecutor(3) as workers:
        [*workers.map(stage.build, [quiet_context()] * 3)]
    assert len(converted) == 1797
    assert stored(stage) == from_nothing(stage)


def test_each_gpu_of_each_node_gets_a_job(sweep_file, monkeypatch):
    monkeypatch.setattr("shortcutbench.inputs.stage.SHARD_ROWS", 256)
    planned = plan(sweep_file(), {"resources.gpus": None})
    planned = replace(planned, machine=Machine.of_cluster([Node(8, 2, 2**36)] * 2, [], False))
    work = schedule(planned, SweepFolder(Path("out"), planned.manifest), 1, 300, set())
    assert [job.request.gpus for job in work.data_stages] == [1] * 4


@pytest.mark.parametrize(
    ("column", "tuning"), [("image", "head"), ("image", "full"), ("text", "lora")]
)
def test_new_labels_and_splits_convert_only_the_new_inputs(trial, converted, column, tuning):
    inputs = [f"{row}.png" if column == "image" else "the dog " * row + "." for row in range(41)]
    for row in range(41):
        write_image(Path(f"{row}.png"), seed=row)

    def stage(rows, period, split_seed):
        labels = [row // period % 2 for row in range(rows)]
        pd.DataFrame({column: inputs[:rows], "label": labels}).to_csv("t.csv")
        dataset = {"name": "table", "path": Path("t.csv").absolute(), column: column}
        model = {"backbone": "hf_bert", "model__image_size": None, "model__max_length": 40}
        options = model if column == "text" else {}
        return trial(tuning=tuning, dataset=dataset | {"split_seed": split_seed}, **options).inputs

    stage(40, 1, 0).build(quiet_context())
    converted.clear()
    (relabelled := stage(41, 3, 1)).build(quiet_context())
    assert len(converted) == 1
    for found, expected in zip(stored(relabelled), from_nothing(relabelled), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_node_reads_its_own_copy_and_does_without_one_that_it_cannot_make(trial, monkeypatch):
    planned = trial(tuning="full")
    usual = last_weights(planned)
    Path("file").touch()
    for folder in ("node", "file/node"):
        monkeypatch.setenv("BENCH_LOCAL_CACHE", folder)
        assert same_weights(last_weights(planned), usual)
    monkeypatch.setenv("BENCH_LOCAL_CACHE", "node")
    monkeypatch.setattr("shortcutbench.inputs.local_copy._failed", set())
    (copy,) = Path("node").rglob("val.npy")
    np.save("zeros.npy", 0 * np.load(copy))
    shutil.copy("zeros.npy", copy)
    assert not planned.inputs.open("val").any()
