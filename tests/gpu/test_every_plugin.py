"""Every method and tuning trains, resumes, exports and predicts, and frees the device."""

import gc
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import torch

import pins
import shortcutbench
from shortcutbench.inputs.types import INPUT_TYPES
from shortcutbench.plugins import registry
from shortcutbench.records.folder import SweepFolder
from shortcutbench.records.formats import Manifest
from shortcutbench.records.predictions import read_predictions
from shortcutbench.sweep.jobs import Job
from shortcutbench.sweep.machine import ResourceRequest
from shortcutbench.sweep.recording import Recording, describe
from shortcutbench.testing.harness import Harness, build_stages, train
from shortcutbench.testing.suite import plugins_under_test
from shortcutbench.train.checkpoint import StoppedError
from shortcutbench.train.stages import stages_of

SHORT = {"steps": 2, "eval_every": 2}
FEWER_ROUNDS = pins.STEADY | {"disc": ["rounds=1"]}
PLUGINS = [
    (kind, name)
    for kind in ("methods", "tunings", "group_sources")
    for name in registry.installed(kind)
    if not name.startswith("sample_") and name != "given"
]


@pytest.fixture(scope="module")
def harness():
    with Harness() as harness:
        yield harness


def planned(harness, kind, name, **changes):
    plugin = registry.load(kind, name)
    small = [f"{key}={value}" for key, value in pins.SMALL.items() if key in plugin.model_fields]
    (tested,) = plugins_under_test([plugin], small + FEWER_ROUNDS.get(name, []), harness)
    return tested.trial(**changes)


def stop(done, total):
    raise StoppedError


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize(("kind", "name"), PLUGINS)
def test_a_plugin_on_the_gpu(harness, bench, on_device, kind, name, precision):
    trial = planned(harness, kind, name, train=SHORT | {"precision": precision})
    build_stages(stages_of(trial), "cuda")
    manifest = Manifest(
        name="gpu",
        rows=[[[trial.key]]],
        trials={trial.key: describe(trial, trial.dataset.load().card)},
    )
    (folder := SweepFolder(Path("out").absolute(), manifest)).save_manifest()
    record = folder.record(trial.key)
    job = Job(trial.key, name, ResourceRequest(1, 1), Recording((trial,), (record,)), 0)

    with suppress(StoppedError), patch("shortcutbench.sweep.jobs.SECONDS_BETWEEN_REPORTS", 0):
        job.run(stop, None)
    gc.collect()
    constants = len(on_device())
    failure = job.run(lambda *_: None, None)
    assert failure is None, failure.details
    assert len(on_device()) <= constants
    assert not any(tensor.requires_grad for tensor in on_device())
    result = record.result()
    assert result.resumed_from_step == trial.method.takes_steps

    with patch.object(registry, "use_only"):  # It would forget the fixtures' dataset and method.
        done = bench("export", "out", "--out", "bundle")
        assert done.code == 0, done.err
        model = shortcutbench.load("bundle", device="cuda")
    inputs = trial.dataset.load().splits["val"].inputs
    found = model.logits(INPUT_TYPES[inputs.modality].examples(inputs, range(8)))
    stored = read_predictions(record, result.steps, "val").logits[:8]
    tolerance = 1e-3 if precision == "fp32" else 0.1
    np.testing.assert_allclose(found, stored, atol=tolerance * max(1, abs(stored).max()))


@pytest.mark.parametrize(
    ("kind", "name"), [("methods", "cpt"), ("methods", "lff"), ("tunings", "lora")]
)
def test_a_resumed_trial_draws_the_same_masks_and_needs_no_collector(
    harness, on_device, kind, name
):
    trial = planned(harness, kind, name)
    gc.disable()
    try:
        straight = train(trial, "cuda").history
        assert not any(tensor.requires_grad for tensor in on_device())
    finally:
        gc.enable()
    resumed = train(trial, "cuda", killed_at=2).history
    assert resumed[-1]["val.loss"] == pytest.approx(straight[-1]["val.loss"], abs=1e-4)


@pytest.mark.parametrize("tuning", ["lora", "prompt", "adapter", "bitfit"])
def test_frozen_weights_in_bf16_train_like_those_in_float32(text_trial, tuning):
    def loss(weights):
        trial = text_trial("erm", tuning, train__precision="bf16", model__weights=weights)
        model = trial.build_model()
        frozen = {p.dtype for p in model.parameters() if p.ndim > 1 and not p.requires_grad}
        assert frozen == {torch.bfloat16 if weights == "bf16" else torch.float32}
        assert {p.dtype for p in model.trainable.values()} == {torch.float32}
        return train(trial, "cuda").history[-1]["val.loss"]

    assert loss("bf16") == pytest.approx(loss("fp32"), abs=0.05)
