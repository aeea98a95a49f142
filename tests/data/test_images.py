import numpy as np
import pytest
import torch
from PIL import Image

from harness import build_stages
from shortcutbench import ImageFiles, ImageTransform, InputError
from shortcutbench.data.pixels import centre_crop, random_crop


@pytest.mark.parametrize(("mode", "suffix"), [("L", "png"), ("RGBA", "png"), ("CMYK", "tiff")])
def test_any_colour_mode_loads_as_rgb(tmp_path, mode, suffix):
    path = tmp_path / f"grey.{suffix}"
    Image.new("RGB", (4, 4), (90, 90, 90)).convert(mode).save(path)
    assert ImageFiles([path]).open(0).getpixel((0, 0)) == (90, 90, 90)


def test_a_photo_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (8, 4)).save(tmp_path / "photo.jpg", exif=exif)
    assert ImageFiles([tmp_path / "photo.jpg"]).open(0).size == (4, 8)


def test_an_unreadable_image_is_named(tmp_path):
    (tmp_path / "broken.jpg").write_text("not an image")
    with pytest.raises(InputError, match=r"broken\.jpg is not a readable image"):
        ImageFiles([tmp_path / "broken.jpg"]).open(0)


def test_evaluation_takes_the_centre():
    assert centre_crop(torch.arange(16).view(4, 4), 2).tolist() == [[5, 6], [9, 10]]


def test_random_boxes_have_the_asked_area_and_half_are_mirrored():
    ramp = (torch.arange(64) + 0.5) / 64
    coordinates = torch.stack([ramp.expand(64, 64), ramp.expand(64, 64).T, torch.zeros(64, 64)])
    transform = ImageTransform(crop_area=(0.3, 0.6))
    crops = random_crop(coordinates.expand(400, -1, -1, -1), 8, transform, np.random.default_rng(0))
    widths = (crops[:, 0, 0, -1] - crops[:, 0, 0, 0]) * 8 / 7
    heights = (crops[:, 1, -1, 0] - crops[:, 1, 0, 0]) * 8 / 7
    areas = widths.abs() * heights
    assert (areas.min(), areas.max()) == pytest.approx((0.3, 0.6), abs=0.01)
    assert (widths < 0).float().mean() == pytest.approx(0.5, abs=0.08)


def test_the_cache_holds_the_images_in_order(trial):
    planned = trial(tuning="full")
    build_stages([planned.inputs])
    originals = planned.dataset.load().splits["test"].inputs.pixels
    assert np.array_equal(planned.inputs.open("test"), originals.transpose(0, 3, 1, 2))
