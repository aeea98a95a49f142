"""Loading bundles. Those in release/format_1 must open for ever, so never export them again.

Their backbones have random weights, and recorded_logits.json is from their trials' records.
"""

import json
import os
import re
import shutil
from pathlib import Path

import huggingface_hub.constants
import numpy as np
import pytest
import torch
from PIL import Image

from shortcutbench import InputError, load, read_table
from shortcutbench.export.network import reference_to
from shortcutbench.models.backbones.pretrained import find_backbone

pytestmark = pytest.mark.usefixtures("stored")

PHOTOS = ["img/36.png", "img/37.png", "img/38.png"]


def recorded(name):
    return json.loads(Path("recorded_logits.json").read_bytes())[name]


def edit(change):
    content = json.loads(Path("photos/bundle.json").read_bytes())
    change(content)
    Path("photos/bundle.json").write_text(json.dumps(content))


def cut(name):
    os.truncate(name, Path(name).stat().st_size - 9)


@pytest.mark.parametrize(
    ("name", "column", "classes"),
    [("photos", "file", ["blue", "red"]), ("reviews", "review", ["bad", "good"])],
)
def test_a_bundle_of_format_1_gives_its_recorded_logits(name, column, classes):
    inputs = [row.text(column) for row in read_table(Path(f"{name}.csv"), [column])]
    model = load(name, batch_size=2)
    assert (model.classes, model.variants) == (classes, list(recorded(name)))
    for variant, logits in recorded(name).items():
        np.testing.assert_allclose(model.logits(inputs, variant), logits, atol=1e-4)
    assert model.probabilities([]).shape == (0, 2)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda: Path("photos/bundle.json").unlink(), "holds no bundle.json"),
        (lambda: cut("photos/bundle.json"), "bundle.json is damaged (JSONDecodeError"),
        (lambda: Path("photos/bundle.json").write_text("[]"), "bundle.json is damaged"),
        (lambda: edit(lambda b: b.pop("tuning")), "damaged (tuning: Field required)"),
        (lambda: edit(lambda b: b.update(variants=[])), "damaged (variants: "),
        (lambda: edit(lambda b: b["data"].update(classes=[])), "bundle.json is damaged"),
        (lambda: edit(lambda b: b["inputs"].update(resized=4)), "bundle.json is damaged"),
        (lambda: edit(lambda b: b.update(format=99)), "Upgrade shortcutbench"),
        (lambda: edit(lambda b: b["tuning"].update(length=3)), "do not fit the network"),
        (lambda: edit(lambda b: b["tuning"].update(length=-1)), "cannot be rebuilt"),
        (lambda: edit(lambda b: b["tuning"].update(name="mine")), "needs the tuning 'mine'"),
        (lambda: edit(lambda b: b["inputs"].update(resized=8)), "no longer answers as it did"),
        (lambda: Path("photos/weights-1.safetensors").unlink(), "weights-1.safetensors is missing"),
        (lambda: cut("photos/weights-1.safetensors"), "weights-1.safetensors is damaged"),
        (lambda: shutil.rmtree("vit"), "cannot find the backbone"),
        (lambda: cut("vit/model.safetensors"), "but the weights belong to"),
    ],
)
def test_damage_is_named(damage, message):
    damage()
    with pytest.raises(InputError, match=re.escape(message)):
        load("photos")


def test_a_copy_of_the_backbone_will_do():
    expected = load("photos").logits(PHOTOS)
    Path("vit").rename("copy")
    assert np.array_equal(load("photos", backbone="copy").logits(PHOTOS), expected)


def test_a_new_upload_to_the_hub_does_not_change_the_model(monkeypatch, tmp_path):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    repository = tmp_path / "hub" / "models--lab--vit"
    (repository / "refs").mkdir(parents=True)

    def upload(commit, preprocessor):
        shutil.copytree("vit", repository / "snapshots" / commit)
        (repository / "snapshots" / commit / "preprocessor_config.json").write_text(preprocessor)
        (repository / "refs" / "main").write_text(commit)

    expected = load("photos").logits(PHOTOS)
    upload("a" * 40, '{"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}')
    edit(lambda b: b.update(backbone=dict(reference_to(find_backbone("hf:lab/vit", Path())))))
    upload("b" * 40, '{"image_mean": [0, 0, 0], "image_std": [1, 1, 1]}')
    assert np.array_equal(load("photos").logits(PHOTOS), expected)


def test_an_image_may_come_in_any_form():
    path = Path(PHOTOS[0])
    with Image.open(path) as image:
        exif = Image.Exif()
        exif[0x0112] = 6  # To be shown, it must be turned clockwise.
        image.rotate(90, expand=True).save("turned.png", exif=exif)
        forms = [path, str(path), path.read_bytes(), image, image.convert("RGBA"), np.array(image)]
        logits = load("photos").logits([*forms, "turned.png", Path("turned.png").read_bytes()])
    np.testing.assert_allclose(logits, recorded("photos")["c=[1, 1, 1, 1]"][:1] * 8, atol=1e-4)


@pytest.mark.parametrize(
    "variant", ["c=[4,1,1,4]", "4, 1, 1, 4", (4.0, 1, 1, 4), np.r_[4, 1, 1, 4]]
)
def test_a_variant_may_be_spelt_in_any_way(variant):
    logits = load("photos").logits(PHOTOS, variant)
    np.testing.assert_allclose(logits, recorded("photos")["c=[4, 1, 1, 4]"], atol=1e-4)


def test_the_callers_random_numbers_are_left_alone():
    before = torch.get_rng_state()
    load("photos").predict(PHOTOS)
    assert torch.get_rng_state().equal(before)


@pytest.mark.parametrize(
    ("name", "inputs", "message"),
    [
        ("photos", PHOTOS[0], "Give a list, even of one input"),
        ("photos", [np.zeros((8, 8, 3))], "input 0 is a float64 array of shape (8, 8, 3)"),
        ("photos", np.zeros((8, 8, 3), np.uint8), "Give a list of paths"),
        ("photos", [PHOTOS[0], b"text"], "input 1 is not a readable image"),
        ("photos", ["absent.png"], "absent.png is not a readable image"),
        ("reviews", "A text.", "Give a list, even of one input"),
        ("reviews", ["A text.", " "], "input 1 is ' '"),
        ("reviews", [float("nan")], "input 0 is nan"),
        ("reviews", [("A text.", "Its pair.")], "this model reads one text"),
    ],
)
def test_a_bad_input_is_explained(name, inputs, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load(name).predict(inputs)


@pytest.mark.parametrize(
    ("name", "inputs"),
    [("photos", PHOTOS), ("reviews", ["the dog", "it is not in the way", "no no no no no"])],
)
def test_a_batch_that_is_run_in_parts_keeps_its_order(monkeypatch, name, inputs):
    model = load(name, device="cpu")
    alone = np.concatenate([model.logits([one]) for one in inputs])
    assert np.abs(alone - np.roll(alone, 1, axis=0)).max(axis=1).min() > 1e-4
    monkeypatch.setattr("shortcutbench.models.inference.TOKENS_PER_THREAD", 1)
    np.testing.assert_allclose(model.logits(inputs), alone, atol=1e-5)
