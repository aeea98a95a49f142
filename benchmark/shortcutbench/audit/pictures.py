"""What pictures look like: a few plain measures, and a frozen encoder's features."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from shortcutbench.audit.traits import Traits
from shortcutbench.data.images import ImageArrays, ImageFiles
from shortcutbench.errors import InputError
from shortcutbench.export.predictor import move_to
from shortcutbench.inputs.types.base import InputSpec
from shortcutbench.inputs.types.images import ImageInput, decoded_batches
from shortcutbench.models.backbones.pretrained import find_backbone
from shortcutbench.stage import OnProgress

Pictures = ImageFiles | ImageArrays

ENCODER = "timm:resnet18.a1_in1k"
NO_ENCODER = "none"
ENCODED_SIDE, MEASURED_SIDE, THUMBNAIL_SIDE = 160, 32, 8
SAMPLED = 16


def default_encoder(pictures: Pictures) -> str:
    """An encoder of photos sees no more in a tiny picture than its pixels show."""
    rows = np.linspace(0, len(pictures) - 1, SAMPLED).astype(int)
    is_tiny = all(max(pictures.open(row).size) < MEASURED_SIDE for row in rows)
    return NO_ENCODER if is_tiny else ENCODER


def load_encoder(reference: str) -> torch.nn.Module | None:
    if reference == NO_ENCODER:
        return None
    source = find_backbone(reference, Path())
    if source.modality != "images":
        raise InputError(f"--encoder: {source.name} reads texts. Give a model of images, or none.")
    with torch.random.fork_rng(devices=[]):
        return source.load((3, ENCODED_SIDE, ENCODED_SIDE), seed=0).eval()


def traits_of(
    pictures: Pictures,
    encoder: torch.nn.Module | None,
    device: str | None,
    batch_size: int,
    on_progress: OnProgress,
) -> Traits:
    """Without an encoder, pictures are alike if their thumbnails are."""
    side, place = (ENCODED_SIDE, move_to(device, encoder)) if encoder else (MEASURED_SIDE, None)
    bits = {"bits": pictures.bits} if isinstance(pictures, ImageFiles) else {}
    spec = InputSpec.model_validate({"columns": ["image"], "size": side, **bits})
    examples = ImageInput().examples(pictures, range(len(pictures)))
    points, measures = [], defaultdict(list)
    for rows, batch in decoded_batches(examples, batch_size, spec):
        pixels = torch.from_numpy(batch)
        small = torch.nn.functional.avg_pool2d(pixels, side // MEASURED_SIDE)
        for name, values in _measures(pixels, small).items():
            measures[name].append(values.double().numpy().round(3))
        points.append(_points(pixels.to(place), encoder))
        on_progress(rows[-1] + 1, len(pictures))
    columns = {name: np.concatenate(parts) for name, parts in measures.items()}
    return Traits(columns=columns, points=np.concatenate(points), are_recognisable=bool(encoder))


@torch.no_grad()
def _points(pixels: torch.Tensor, encoder: torch.nn.Module | None) -> NDArray[np.float32]:
    if encoder:
        return torch.nn.functional.normalize(encoder(pixels).float()).cpu().numpy()
    return torch.nn.functional.adaptive_avg_pool2d(pixels, THUMBNAIL_SIDE).flatten(1).numpy()


def _measures(pixels: torch.Tensor, small: torch.Tensor) -> dict[str, torch.Tensor]:
    """All but sharpness come from a small copy, which is quicker."""
    red, green, blue = small.mean((2, 3)).unbind(1)
    return {
        "brightness": small.mean((1, 2, 3)),
        "contrast": small.mean(1).std((1, 2)),
        "colourfulness": (small.amax(1) - small.amin(1)).mean((1, 2)),
        "red minus green": red - green,
        "blue minus yellow": blue - (red + green) / 2,
        "sharpness": pixels[:, 1].diff().abs().mean((1, 2)),
    }
