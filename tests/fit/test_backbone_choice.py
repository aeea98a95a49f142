"""The backbone follows the inputs, their number and the machine."""

import numpy as np
import pytest

from shortcutbench import Data, ImageArrays, Split, Texts
from shortcutbench.fit.backbones import choose_model
from shortcutbench.sweep.machine import Machine


def backbone_for(inputs, cpus=2, gpus=0, max_threads=None):
    codes = np.zeros(len(inputs), int)
    split = Split(ids=[*map(str, range(len(inputs)))], inputs=inputs, labels=codes, groups=codes)
    data = Data(classes=["a"], groups={"a": "a"}, splits={"train": split, "val": split})
    return choose_model(data, Machine(cpus, gpus, 0, max_threads=max_threads))["backbone"]


@pytest.mark.parametrize(
    ("rows", "machine", "name"),
    [
        (500, {}, "dinov2"),
        (5_000, {}, "resnet18"),
        (50_000, {}, "resnet18"),
        (5_000, {"cpus": 16}, "dinov2"),
        (5_000, {"cpus": 16, "max_threads": 1}, "resnet18"),
        (50_000, {"gpus": 1}, "dinov2"),
    ],
)
def test_more_images_or_fewer_cores_get_a_smaller_backbone(rows, machine, name):
    assert name in backbone_for(ImageArrays(np.zeros((rows, 2, 2, 3), np.uint8)), **machine)


@pytest.mark.parametrize(
    ("texts", "name"),
    [
        (["A fine film."] * 99 + ["The café was “fine” 🙂"], "all-mpnet"),
        (["A fine film."] * 5_000, "all-MiniLM"),
        (["Ein schöner Film, aber viel zu lang."], "multilingual"),
        (["很好看"], "multilingual"),
        (["123"], "all-mpnet"),
    ],
)
def test_texts_with_other_letters_get_a_multilingual_backbone(texts, name):
    assert name in backbone_for(Texts(texts))
