"""Parts and layouts change the work of a frozen network, and not its answers."""

import numpy as np
import pytest
import torch

from shortcutbench.models import inference
from shortcutbench.models.backbones.architecture import BuiltBackbone
from shortcutbench.models.backbones.pretrained import find_backbone
from shortcutbench.models.backbones.text import PADDING
from shortcutbench.models.inference import in_parts, use_channels_last
from shortcutbench.testing.harness import quiet_context


@pytest.fixture(autouse=True)
def _small_parts(monkeypatch):
    torch.set_num_threads(1)
    monkeypatch.setattr(inference, "TOKENS_PER_THREAD", 20)


@pytest.fixture
def load(backbones):
    return lambda name: find_backbone(name, backbones).load((3, 8, 8), seed=0)


@pytest.mark.parametrize(
    ("device", "plain", "expected"),
    [
        ("cpu", "0", [([2], 25), ([4, 0], 9), ([5, 3, 1], 5)]),
        ("cuda", "0", [([2, 4, 0, 5], 25), ([3, 1], 3)]),
        ("cpu", "1", [([0, 1, 2, 3], 25), ([4, 5], 9)]),
    ],
)
def test_texts_of_similar_length_go_together(load, monkeypatch, device, plain, expected):
    monkeypatch.setenv("BENCH_PLAIN", plain)
    real = np.arange(25) < np.array([8, 2, 25, 3, 9, 5])[:, None]
    batch = np.where(real[..., None], [7, 0], PADDING)
    parts = in_parts(batch, load("hf_bert"), torch.device(device), batch_size=4)
    assert [(rows.tolist(), part.shape[1]) for rows, part in parts] == expected


@pytest.mark.parametrize(
    ("name", "side", "device", "sizes"),
    [
        ("timm_vit", 8, "cpu", [4, 4, 3]),
        ("timm_resnet", 32, "cpu", [4, 4, 3]),
        ("timm_resnet", 8, "cpu", [11]),
        ("timm_resnet", 96, "cpu", [1] * 11),
        ("timm_resnet", 96, "cuda", [11]),
    ],
)
def test_a_cpu_takes_larger_images_in_smaller_parts(load, name, side, device, sizes):
    parts = in_parts(np.zeros((11, 3, side, side)), load(name), torch.device(device), 32)
    assert [len(part) for _, part in parts] == sizes


def test_only_a_librarys_convolutions_become_channels_last(load):
    known, own = load("timm_resnet"), BuiltBackbone(torch.nn.Conv2d(3, 4, 3))
    use_channels_last(known)
    use_channels_last(own)
    assert not known.network.conv1[0].weight.is_contiguous()
    assert own.network.weight.is_contiguous()


@pytest.mark.parametrize("name", ["timm_resnet", "hf_vit", "hf_bert"])
def test_the_features_are_the_plain_ones_in_their_order(trial, text_trial, monkeypatch, name):
    stage = (text_trial if name == "hf_bert" else trial)(tuning="head", backbone=name).inputs
    inputs, found = stage.dataset.load().splits["train"].inputs, []
    for plain in ("0", "1"):
        monkeypatch.setenv("BENCH_PLAIN", plain)
        found.append(stage.converter(quiet_context())(inputs, range(12)))
    assert len(np.unique(found[1].round(3), axis=0)) > 6, "these could not show a wrong order"
    np.testing.assert_allclose(*found, atol=1e-5)
