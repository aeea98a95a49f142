"""Invented images, random weights and the shipped training loop: timing needs nothing real."""

import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from PIL import Image

from shortcutbench import run_sweep
from shortcutbench.config.reading import read_mapping
from shortcutbench.config.sweep_file import sweep_of
from shortcutbench.config.tree import Location
from shortcutbench.sweep.machine import Machine
from shortcutbench.sweep.plan import Planner
from shortcutbench.testing.harness import build_stages
from shortcutbench.train.stages import start_loop
from shortcutbench.train.trial import Trial

ON_GPU = torch.cuda.is_available()
DEVICE = "cuda" if ON_GPU else "cpu"
MINIATURE = os.environ.get("MINIATURE") == "1"
"""The GPU benchmarks then only show that they work, and report no figure."""
ENDLESS = {"steps": 10**6, "eval_every": 10**6, "sampler": "every_group", "clip_norm": 1}
"""A recipe that reaches no evaluation, and gives every method the same batches."""


def clock() -> float:
    if ON_GPU:
        torch.zeros((), device=DEVICE).item()  # Reading a value waits for the queued work.
        return time.perf_counter()
    return time.process_time()


@contextmanager
def scratch() -> Iterator[Path]:
    """A folder that also holds an empty stage cache. On a CPU, one thread works."""
    logging.getLogger("shortcutbench").setLevel(logging.ERROR)
    if not ON_GPU:
        torch.set_num_threads(1)
    with TemporaryDirectory() as folder, patch.dict(os.environ, BENCH_CACHE=f"{folder}/cache"):
        yield Path(folder)


def write_jpeg(path: Path, size: tuple[int, int], seed: int) -> None:
    """Enlarged noise, which compresses about as well as a photograph."""
    coarse = np.random.default_rng(seed).integers(256, size=(size[1] // 8, size[0] // 8, 3))
    Image.fromarray(coarse.astype(np.uint8)).resize(size).save(path, quality=90)


def write_images(
    folder: Path, count: int, groups: int = 4, size: tuple[int, int] = (64, 64)
) -> dict[str, Any]:
    """A `dataset` block: so many training images in two classes, and one a group to validate."""
    folder.mkdir()
    lines = ["filename,y,a,split"]
    for n in range(count + groups):
        write_jpeg(folder / f"{n}.jpg", size, seed=n)
        lines.append(f"{n}.jpg,{n % 2},{n % groups // 2},{int(n >= count)}")
    (folder / "metadata.csv").write_text("\n".join(lines), encoding="utf-8")
    return {"name": "table", "path": str(folder / "metadata.csv")}


def write_timm(folder: Path, architecture: str, **options: Any) -> str:
    import timm

    network = timm.create_model(architecture, **options)
    timm.models.save_for_hf(network, folder, model_args=options, safe_serialization=True)
    return str(folder)


def write_bert(folder: Path, **shape: Any) -> str:
    """BERT-Base unless `shape` says otherwise, with a tokenizer that knows one word."""
    import transformers

    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "word"]
    transformers.BertModel(transformers.BertConfig(**shape)).save_pretrained(folder)
    vocabulary = {token: code for code, token in enumerate(tokens)}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(folder)
    return str(folder)


def write_pairs(path: Path, count: int, classes: int) -> dict[str, Any]:
    """A `dataset` block: pairs whose lengths are spread about as MNLI's are, and a column `cue`."""
    lengths = np.random.default_rng(0).lognormal([3.0, 2.35], [0.6, 0.4], (count, 2))
    lines = ["first,second,label,cue,split"] + [
        f"{'word ' * first},{'word ' * second},{row % classes},{row // classes % 2},"
        + ("train" if row % 11 else "val")
        for row, (first, second) in enumerate(1 + lengths.astype(int))
    ]
    path.write_text("\n".join(lines), encoding="utf-8")
    return {"name": "table", "path": str(path), "text": ["first", "second"], "split": "split"}


def planned(**sweep: Any) -> Trial:
    """The trial of a sweep with these keys, or its first variant, with its inputs cached."""
    rows = sweep_of([read_mapping(sweep, Location("the benchmark", Path.cwd()))], "speed").rows
    trial, *_ = Planner(Machine.detect()).plan("speed", rows).trials.values()
    build_stages([trial.inputs], DEVICE)
    return trial


def run_inline(folder: Path, name: str, **sweep: Any) -> None:
    """A whole sweep on one thread of this process, with its records and MLflow's in `folder`."""
    sweep |= {"name": name, "resources": {"cpus": 1, "gpus": 0}}
    store = f"sqlite:///{folder}/mlflow.db"
    trials = run_sweep(sweep, out=folder / "runs" / name, inline=True, tracking_uri=store)
    assert set(trials.status) == {"finished"}, trials


def stepper(trial: Trial) -> Callable[[], object]:
    """Each call takes a step of the shipped loop, from drawing the batch to the update."""
    return partial(next, start_loop(trial, DEVICE).run())


def repeated(call: Callable[[], object], times: int) -> Callable[[], None]:
    def run() -> None:
        for _ in range(times):
            call()

    return run
