import numpy as np
import pytest
import torch
from torchvision.transforms import InterpolationMode
from torchvision.transforms.functional import adjust_hue, rotate

from shortcutbench import ImageTransform
from shortcutbench.inputs.augment import augmented, shift_hue
from shortcutbench.testing.harness import DEVICES

RAMP = ((torch.arange(64) + 0.5) / 64).expand(64, 64)
COORDINATES = torch.stack([RAMP, RAMP.T, torch.ones(64, 64)])
"""An image whose pixels say where they came from."""
WHOLE = {"crop_area": (1, 1), "crop_aspect": (1, 1), "flip": False}


def augment(image, count, size, device="cpu", **transform):
    images = image.expand(count, -1, -1, -1).to(device)
    return augmented(images, size, ImageTransform(**transform), np.random.default_rng(0)).cpu()


def spans(crops):
    """Each box's width and height, negative if it is flipped."""
    scale = crops.shape[-1] / (crops.shape[-1] - 1)
    widths = crops[:, 0, 0, -1] - crops[:, 0, 0, 0]
    heights = crops[:, 1, -1, 0] - crops[:, 1, 0, 0]
    return widths * scale, heights * scale


def test_random_boxes_have_the_asked_area_and_half_are_mirrored():
    widths, heights = spans(augment(COORDINATES, 400, 8, crop_area=(0.3, 0.6)))
    areas = widths.abs() * heights
    assert (areas.min(), areas.max()) == pytest.approx((0.3, 0.6), abs=0.01)
    assert (widths < 0).float().mean() == pytest.approx(0.5, abs=0.08)


def test_the_two_flips_are_independent():
    widths, heights = spans(augment(COORDINATES, 2000, 8, vertical_flip=True))
    shares = torch.bincount(2 * (widths < 0) + (heights < 0)) / 2000
    assert shares.tolist() == pytest.approx([0.25] * 4, abs=0.04)


def test_stored_trials_keep_their_draws():
    rng = np.random.default_rng(0)
    crops = augmented(COORDINATES.expand(3, -1, -1, -1), 8, ImageTransform(), rng)
    assert crops[:, :2, 0, 0].flatten().tolist() == pytest.approx(
        [0.1484, 0.0625, 0.0913, 0.2155, 0.0999, 0.0553], abs=1e-4
    )
    assert rng.integers(10**6) == 729496


@pytest.mark.parametrize("device", DEVICES)
def test_rotation_is_torchvisions_of_the_cropped_box(device):
    boxes = {"crop_area": (0.4, 0.5), "flip": False}
    upright = augment(COORDINATES, 60, 33, device, **boxes)
    turned = augment(COORDINATES, 60, 33, device, rotation=45, **boxes)
    # One pixel to the right of the centre, in units of the box.
    step = (turned[:, :2, 16, 17] - turned[:, :2, 16, 16]) / torch.stack(spans(upright), dim=1)
    angles = torch.atan2(step[:, 1], step[:, 0]).rad2deg()
    assert (angles.min(), angles.max()) == pytest.approx((-45, 45), abs=4)
    for box, ours, angle in zip(upright, turned, angles.tolist(), strict=True):
        theirs = rotate(box, angle, InterpolationMode.BILINEAR)
        # torchvision blends the pixels on the edge of the black corners.
        clear = (theirs[2] > 0.9999) | (theirs[2] == 0)
        assert torch.allclose(ours[:, clear], theirs[:, clear], atol=0.01)


@pytest.mark.parametrize("device", DEVICES)
def test_hue_shifts_are_torchvisions(device):
    # Few levels, so that there are greys, black, and ties between channels.
    images = torch.randint(5, (4, 3, 16, 16), generator=torch.Generator().manual_seed(0)) / 4
    turns = [-0.5, -0.2, 0.0, 0.13]
    theirs = torch.stack([adjust_hue(*pair) for pair in zip(images, turns, strict=True)])
    ours = shift_hue(images.to(device), torch.tensor(turns, device=device))
    assert torch.allclose(ours.cpu(), theirs, atol=1e-5)


def test_each_image_draws_a_hue_within_the_limit():
    red = torch.tensor([1.0, 0, 0]).view(3, 1, 1)
    _, green, blue = augment(red, 400, 1, hue=0.1, **WHOLE).flatten(1).T
    turns = (green - blue) / 6
    assert (turns.min(), turns.max()) == pytest.approx((-0.1, 0.1), abs=0.005)
