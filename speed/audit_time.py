"""The CPU time of `bench audit` on 10,000 images beyond the forward passes, and its page's size.

The answers are given and there is no encoder, so the whole command counts, with its decoding.
"""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from large_sweeps import timed_bench
from measure import report
from PIL import Image

IMAGES, CLASSES, SIDE = 10_000, 10, 160
TARGET_SECONDS, TARGET_MEGABYTES = 30, 5


def write_images(table: Path, count: int, agreement: float) -> None:
    """Noise, which compresses worst. The model answers by the colour, which is a shortcut."""
    random = np.random.default_rng(count)
    colours = np.random.default_rng(0).integers(100, size=(CLASSES, 3), dtype=np.uint8)
    lines = ["file,label,answer,colour,site"]
    for n in range(count):
        label, name = n % CLASSES, f"{table.stem}_{n}.jpg"
        colour = label if random.random() < agreement else (label + 1) % CLASSES
        pixels = random.integers(150, size=(SIDE, SIDE, 3), dtype=np.uint8) + colours[colour]
        Image.fromarray(pixels).save(table.parent / name)
        lines.append(f"{name},{label},{colour},{colour},{random.integers(20)}")
    table.write_text("\n".join(lines), encoding="utf-8")


def main() -> None:
    with TemporaryDirectory() as name:
        folder = Path(name)
        write_images(table := folder / "new.csv", IMAGES, agreement=0.8)
        flags = ["--prediction=answer", "--image=file", "--encoder=none", f"--out={folder}/audit"]
        _, seconds = timed_bench(
            "audit", str(table), *flags, "--attribute=colour", "--attribute=site"
        )
        slices = json.loads((folder / "audit/audit.json").read_bytes())["slices"]
        size = (folder / "audit/index.html").stat().st_size
    what = f"`bench audit` on {IMAGES:,} images"
    report(f"{what}: beyond the forward passes", seconds, "", at_most=TARGET_SECONDS, unit=" s")
    detail = f"{len(slices)} slices, in images of noise"
    report(f"{what}: its page", size / 1e6, detail, at_most=TARGET_MEGABYTES, unit=" MB")


if __name__ == "__main__":
    main()
