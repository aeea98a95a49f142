"""The examples of docs/shipping.md, on the demo's sweep with a tiny backbone."""

from pathlib import Path

import manual
from commands import write_image
from shortcutbench.export.bundle import Bundle

PAGE = "shipping.md"


def test_the_examples_run(run_commands, sweep, backbones, capsys):
    tiny = {"model__backbone": backbones / "hf_vit", "model__image_size": 8, "seeds": [0]}
    tiny |= {"train__steps": 12, "train__lr": 0.05, "resources": {"cpus": 1, "gpus": 0}}
    assert sweep("cpt_c_grid", **tiny).code == 0
    write_image(Path("photo.png"))
    assert all(run_commands(manual.commands(PAGE)))
    exec("".join(manual.blocks(PAGE, "python")), {})
    names, prediction, _ = capsys.readouterr().out.splitlines()
    assert names.count("c=[") == 3
    assert prediction in ("['low']", "['high']")


def test_every_field_of_a_bundle_is_described():
    text = (manual.DOCS / PAGE).read_text(encoding="utf-8")
    assert [name for name in Bundle.model_fields if f"`{name}`" not in text] == []
