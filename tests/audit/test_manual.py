"""docs/audit.md, on a tiny checkpoint that has learnt a shortcut."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
import typer
from PIL import Image

import manual
from shortcutbench.cli.app import app

ANIMALS, PLACES = np.array(["cat", "dog"]), np.array(["indoors", "outdoors"])


def photos(animals, places):
    """The animal shows faintly in the green channel, and the place strongly in the red one."""
    colours = np.stack([60 + 120 * places, 100 + 50 * animals, 100 + 0 * places], axis=1)
    noise = np.random.default_rng(0).integers(40, size=(len(animals), 8, 8, 3))
    return (colours[:, None, None] + noise).astype(np.uint8)


def write_checkpoint():
    """Its head was fitted where every cat was indoors and every dog outdoors."""
    torch.manual_seed(0)
    shape = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
    shape |= {"num_attention_heads": 2, "image_size": 8, "patch_size": 4, "initializer_range": 0.2}
    config = transformers.ViTConfig(**shape, id2label=dict(enumerate(ANIMALS.tolist())))
    network = transformers.ViTForImageClassification(config).eval()
    processor = transformers.ViTImageProcessor(size={"height": 8, "width": 8})
    both = np.arange(64) % 2
    with torch.no_grad():
        pixels = processor([*photos(both, both)], return_tensors="pt")
        features = network.vit(**pixels).last_hidden_state[:, 0]
        means = torch.stack([features[both == label].mean(0) for label in (0, 1)])
        network.classifier.load_state_dict({"weight": means, "bias": -means.square().sum(1) / 2})
    for part in (network, processor):
        part.save_pretrained("in_production")


@pytest.mark.slow
def test_five_commands_turn_a_checkpoint_with_a_shortcut_into_an_onnx_file_without(
    run_commands, monkeypatch
):
    write_checkpoint()
    rows = np.arange(600)
    animals, places = rows // 10 % 2, (rows // 20 % 4 == 0) ^ (rows // 10 % 2)
    Path("img").mkdir()
    for row, pixels in enumerate(images := photos(animals, places)):
        Image.fromarray(pixels).save(f"img/{row}.png")
    known = np.where(rows % 10 == 0, PLACES[places], "")
    table = {"file": [f"img/{row}.png" for row in rows], "animal": ANIMALS[animals], "place": known}
    pd.DataFrame(table).to_csv("photos.csv", index=False)

    audit, sweep, *others = manual.commands("audit.md")[-5:]
    quick = ["--set=seeds=[0]", "--set=resources={cpus: 1, gpus: 0}"]
    verdict, _, compared, _, _ = run_commands([audit, [*sweep, *quick], *others])

    assert re.search(r"only 0.0% of .* with place = ", verdict)
    # The 60 photos with a place are too few to score, so the slices make the groups.
    assert "attribute: [slice]" in Path("audit/fix.yaml").read_text(encoding="utf-8")
    assert "| pretrained" in compared
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    inputs = {"pixel_values": images.transpose(0, 3, 1, 2).astype(np.float32) / 255}
    (logits,) = onnxruntime.InferenceSession("fixed/model.onnx").run(None, inputs)
    classes = np.array(json.loads(Path("fixed/export.json").read_bytes())["classes"])
    right = classes[logits.argmax(1)] == ANIMALS[animals]
    assert right[animals != places].mean() > 0.9


def test_the_manual_has_every_flag():
    text = (manual.DOCS / "audit.md").read_text(encoding="utf-8")
    command = typer.main.get_command(app).commands["audit"]
    options = [name for parameter in command.params for name in parameter.opts]
    assert [name for name in options if name.startswith("--") and f"`{name}" not in text] == []
