"""Tiny CLIP models with random weights, saved as open_clip saves them."""

import json

import torch
from safetensors.torch import save_file

from shortcutbench_datasets.colored_digits import ColoredDigits

TEXT = {"context_length": 32, "width": 16, "heads": 2, "layers": 2}
VISION = {
    "clip_vit": {"image_size": 8, "patch_size": 4, "width": 24, "head_width": 12, "layers": 2},
    # A CLIP ResNet shrinks its input 32-fold, so this one needs an image_size of at least 32.
    "clip_resnet": {"image_size": 32, "width": 2, "head_width": 32, "layers": [1, 1, 1, 1]},
}


def write_clip(folder, vision, text=TEXT, **options):
    import open_clip

    config = {"embed_dim": 16, "vision_cfg": vision, "text_cfg": text}
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        kind = open_clip.CustomTextCLIP if options.get("custom_text") else open_clip.CLIP
        network = kind(**config)
    if hasattr(network.visual, "ln_post"):
        _centre_on_digits(network.visual)
    folder.mkdir(parents=True)
    save_file(network.state_dict(), folder / "open_clip_model.safetensors")
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config | options}))
    return folder


@torch.no_grad()
def _centre_on_digits(tower):
    """Random weights embed all images much alike, so zero-shot would always guess one class."""
    from open_clip import OPENAI_DATASET_MEAN, OPENAI_DATASET_STD

    pixels = torch.tensor(ColoredDigits().load().splits["val"].inputs.pixels) / 255
    images = (pixels - torch.tensor(OPENAI_DATASET_MEAN)) / torch.tensor(OPENAI_DATASET_STD)
    pooled, _ = tower._pool(tower.transformer(tower._embeds(images.permute(0, 3, 1, 2))))
    tower.ln_post.bias -= pooled.mean(0)
