"""Data in the manner of Waterbirds, with its group sizes: CIFAR-10's objects on Intel's scenes.

It reads $BENCH_DATA/cifar10/CLASS/* and $BENCH_DATA/intel/SCENE/*, which are folders of images.
"""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw, ImageFilter

DATA = Path(os.environ.get("BENCH_DATA", "."))
SIDE = 112
SIZES = {"train": [[3498, 184], [56, 1057]], "val": [[9, 9], [9, 9]], "test": [[400, 400]] * 2}
"""By class, then by kind of scene."""
TASKS = {
    "air": (["airplane bird", "ship frog"], ["forest", "sea glacier"]),
    "road": (["automobile horse", "truck deer"], ["street buildings", "forest glacier"]),
    "pets": (["cat ship", "dog airplane"], ["mountain forest", "sea street"]),
    "shore": (["bird frog", "airplane dog"], ["forest mountain", "sea"]),
}
"""The objects of each class, and the scenes of each kind."""


def pasted_objects(task: str) -> dict[str, Any]:
    """A `dataset` block. The images are written the first time."""
    folder = DATA / "pasted_objects" / task
    if not (table := folder / "images.csv").exists():
        folder.mkdir(parents=True, exist_ok=True)
        rng = np.random.default_rng(0)
        rows: list[dict[str, Any]] = []
        objects, scenes = (
            [_shuffled(DATA / source, names, rng) for names in sides]
            for source, sides in zip(("cifar10", "intel"), TASKS[task], strict=True)
        )
        # No scene is in two splits, though a scene may come twice in one.
        for split, part in zip(SIZES, (slice(500, None), slice(20), slice(20, 500)), strict=True):
            for (label, kind), size in np.ndenumerate(SIZES[split]):
                for scene in rng.choice(scenes[kind][part], size):
                    file = f"{len(rows)}.png"
                    _pasted(objects[label].pop(), scene, rng).save(folder / file)
                    rows.append({"file": file, "label": label, "attribute": kind, "split": split})
        pd.DataFrame(rows).to_csv(table, index=False)
    return {"name": "table", "path": str(table), "image": "file", "attribute": "attribute"}


def _shuffled(source: Path, names: str, rng: np.random.Generator) -> list[str]:
    files = sorted(str(file) for name in names.split() for file in (source / name).iterdir())
    return rng.permutation(files).tolist()


def _pasted(thing: str, scene: str, rng: np.random.Generator) -> Image.Image:
    image = Image.open(scene).convert("RGB").resize((SIDE, SIDE))
    side = int(SIDE * rng.uniform(0.5, 0.8))
    mask = Image.new("L", (side, side))
    ImageDraw.Draw(mask).rounded_rectangle((1, 1, side - 2, side - 2), side // 3, fill=255)
    left, top = rng.integers(SIDE - side + 1, size=2).tolist()
    front = Image.open(thing).convert("RGB").resize((side, side))
    image.paste(front, (left, top), mask.filter(ImageFilter.GaussianBlur(1.5)))
    return image
