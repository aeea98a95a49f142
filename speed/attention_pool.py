"""A step of `projection` on CLIP RN50, beside the same step through open_clip's attention pool."""

import os
from unittest.mock import patch

from measure import interleaved, report
from text_prompt import CLASSES, SIZE, write_clip
from workloads import ENDLESS, ON_GPU, clock, planned, scratch, stepper, write_images

from shortcutbench.fast_paths import VARIABLE

BATCH = 128
ROUNDS, WARM_UP = (20, 3) if ON_GPU else (3, 1)


def main() -> None:
    with scratch() as folder:
        write_clip(folder / "clip")
        tuning = {"name": "projection", "class_names": CLASSES, "templates": "a {}."}
        trial = planned(
            dataset=write_images(folder / "images", 8),
            model={"backbone": str(folder / "clip"), "image_size": SIZE, "tuning": tuning},
            train=ENDLESS | {"batch_size": BATCH},
            method="erm",
        )
        steps = {}
        for name, plain in {"ours": "0", "open_clip": "1"}.items():
            with patch.dict(os.environ, {VARIABLE: plain}):
                steps[name] = stepper(trial)
        ours, theirs = interleaved(steps, ROUNDS, WARM_UP, clock).values()
        what = "A step of `projection` on RN50: faster than with open_clip's attention pool"
        report(what, theirs / ours, f"{ours}; {theirs}")


if __name__ == "__main__":
    main()
