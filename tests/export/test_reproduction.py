"""An exported model gives the logits that its trial recorded, from raw images and texts."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch

import shortcutbench
from commands import write_waterbirds
from shortcutbench import Texts
from shortcutbench.models.backbones.pretrained import PretrainedSource
from shortcutbench.records.predictions import read_predictions
from shortcutbench.testing.harness import DEVICES
from shortcutbench_methods.trees.forest import Forest

IMAGE_MODELS = [
    ("erm", "head", "timm_resnet"),
    ("erm", "full", "hf_resnet"),
    ("erm", "feature_adapter", "hf_vit"),
    ("cpt", "visual_prompt", "timm_vit"),
    ("erm", "lora", "hf_dinov2"),
    ("dfr", "full", "timm_resnet"),
    ("afr", "visual_prompt", "hf_vit"),
    ("cim", "full", "hf_vit"),
    ("dm_ada", "full", "hf_vit"),
    ("lff", "head", "hf_vit"),
    ("zero_shot", "head", "clip_vit"),
    ({"name": "fairer_clip", "random_features": 32}, "head", "clip_vit"),
    ("cpt", "text_prompt", "clip_vit"),
    ("dfr", "text_prompt", "clip_vit"),
    ("clip_spurious", "projection", "clip_vit"),
    ("contrastive_adapter", "feature_adapter", "clip_vit"),
]
TEXT_MODELS = [
    *(("erm", tuning, "hf_bert") for tuning in ("head", "full", "adalora", "bitfit", "prompt")),
    ("erm", "prefix", "hf_roberta"),
    ("erm", "lora", "hf_llama"),
    ("curriculum", "adapter", "hf_bert_dropout"),
]
C_VALUES = [[1, 1, 1, 1], [8, 1, 1, 8], [1, 8, 8, 1]]
IN_A_NEW_PROCESS = """
import json, sys
import torch
import shortcutbench

torch.manual_seed(123)
logits = [shortcutbench.load(path).logits(inputs).tolist() for path, inputs in json.load(sys.stdin)]
print(json.dumps([logits, [name for name in ("ray", "mlflow") if name in sys.modules]]))
"""


def examples_of(trial):
    """From the test split, which the export's own check never sees."""
    inputs = trial.dataset.load().splits["test"].inputs
    if isinstance(inputs, Texts):
        return list(zip(inputs.first, inputs.second, strict=True))
    return [inputs.open(row) for row in range(len(inputs))]


def recorded(record, step=None):
    return read_predictions(record, record.result().steps if step is None else step, "test").logits


def close(found, expected):
    return np.allclose(found, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("method", "tuning", "backbone"), IMAGE_MODELS + TEXT_MODELS, ids=str)
def test_each_kind_of_model(trial, text_trial, record, export, method, tuning, backbone):
    make = text_trial if (method, tuning, backbone) in TEXT_MODELS else trial
    planned = make(method, tuning, backbone, train__eval_every=None)
    (trained,) = record(planned)
    done = export()
    assert (done.code, done.out) == (0, "bundle\n"), done.err
    assert close(shortcutbench.load("bundle").logits(examples_of(planned)), recorded(trained))


@pytest.mark.slow
def test_in_a_new_process_without_ray_the_records_or_the_cache(
    trial, text_trial, record, bench, tmp_path, monkeypatch
):
    # Waterbirds' images are not square, and are read through a central crop.
    birds = {"name": "waterbirds", "root": write_waterbirds(tmp_path / "birds")}
    images, texts = trial("cpt", "visual_prompt", dataset=birds), text_trial()
    paths = [str(path) for path in images.dataset.load().splits["test"].inputs.paths]
    expected = [recorded(trained) for trained in record(images, texts)]
    for name in ("cpt", "erm"):
        assert bench("export", "out", "--select=last", "--rows", name, "--out", name).code == 0
    Path("out").rename("gone")
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "empty"))
    asked = json.dumps([["cpt", paths], ["erm", examples_of(texts)]])
    command = [sys.executable, "-c", IN_A_NEW_PROCESS]
    output = subprocess.run(command, input=asked, stdout=subprocess.PIPE, text=True, check=True)
    found, imported = json.loads(output.stdout)
    assert imported == []
    for logits, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(logits, wanted, atol=1e-5)


def test_the_exported_weights_are_those_of_the_picked_step(trial, record, bench):
    planned = trial("balanced", train__steps=12, train__eval_every=1, train__lr=2)
    (trained,) = record(planned)
    picked = bench("pick", "out", "--json").json()
    assert picked["step"] < 12
    assert bench("export", "out").code == 0
    model, data = shortcutbench.load("out/bundle"), planned.dataset.load()
    assert close(model.logits(examples_of(planned)), recorded(trained, picked["step"]))
    val = data.splits["val"]
    right = np.equal(model.predict(val.inputs.pixels), np.array(data.classes)[val.labels])
    worst = min(right[val.groups == code].mean() for code in range(len(data.groups)))
    assert worst == pytest.approx(picked["worst_group_acc"])


def test_a_model_in_mixed_precision(trial, record, export):
    planned = trial(tuning="visual_prompt", train__precision="bf16")
    (trained,) = record(planned)
    assert export().code == 0
    found = shortcutbench.load("bundle").logits(examples_of(planned))
    np.testing.assert_allclose(found, recorded(trained), atol=0.02)


@pytest.mark.parametrize("device", DEVICES)
def test_values_of_c_are_switched_over_one_backbone(trial, record, export, monkeypatch, device):
    methods = [{"name": "cpt", "c": c} for c in C_VALUES]
    planned = [trial(m, "visual_prompt", seeds=[seed]) for seed, m in enumerate(methods)]
    expected = [recorded(trained)[:40] for trained in record(*planned, trial())[:3]]
    assert not any(close(expected[n - 1], expected[n]) for n in range(3))
    assert export("--each=c").code == 0

    loads, load_backbone = [], PretrainedSource.load
    monkeypatch.setattr(PretrainedSource, "load", lambda *a: loads.append(a) or load_backbone(*a))
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    model, images = shortcutbench.load("bundle", device=device), examples_of(planned[0])[:40]
    assert sorted(model.variants) == sorted(f"c={c}" for c in C_VALUES)
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda c: model.logits(images, c), C_VALUES * 4))
    assert all(map(close, found, expected * 4))
    assert close(model.logits(images), model.logits(images, model.variants[0]))
    assert len(loads) == 1


@pytest.mark.parametrize(
    ("precision", "moved", "message"),
    [("bf16", 2, "into jumps"), ("bf16", 9, "nothing was"), ("fp32", 2, "nothing was")],
)
def test_only_a_few_answers_of_trees_in_bf16_may_jump(
    trial, record, export, monkeypatch, precision, moved, message
):
    record(trial({"name": "boosted_trees", "max_rounds": 5}, train__precision=precision))
    logits = Forest.logits
    jumps = 5 * (torch.arange(16) < moved)[:, None]
    monkeypatch.setattr(Forest, "logits", lambda own, rows: logits(own, rows) + jumps[: len(rows)])
    done = export()
    assert message in done.err
    assert Path("bundle").exists() == (message == "into jumps")
