"""Each plugin's defaults and short seeded loss curve, as pins.json holds them for its version.

`make pins` runs this file. It pins new plugins, settings and versions, and changes no other pin.
"""

import json
from pathlib import Path

import pytest

from shortcutbench import Sampler
from shortcutbench.plugins import registry
from shortcutbench.plugins.catalogue import describe
from shortcutbench.testing.harness import Harness, train
from shortcutbench.testing.suite import plugins_under_test
from shortcutbench.train.recipe import Recipe
from shortcutbench.train.trial import NUMERICS_VERSION

FILE = Path(__file__).with_suffix(".json")
TOLERANCE = 1e-4
"""Other processors round differently."""
SMALL = {"random_features": 64, "images_per_concept": 2}
"""Settings whose defaults are too slow for a test."""
STEADY = {"dpe": ["heads=3", "head_steps=6"], "gsr": ["rounds=4", "penalty=0.1"]}
"""At their defaults, these magnify a processor's rounding beyond the tolerance."""
FORMS = ["methods/cpt/form=epo", "methods/group_dro/form=argmax"]


def names():
    plugins = [
        f"{kind}/{name}"
        for kind in ("methods", "backbones", "tunings")
        for name in registry.installed(kind)
        if not name.startswith("sample_")
    ]
    return ["engine", *plugins, *FORMS]


def measure(name, harness):
    if name == "engine":
        defaults = Recipe(steps=1).model_dump(mode="json", exclude={"steps", "sampler"})
        defaults |= Sampler(name="balanced").values()
        return {"version": [NUMERICS_VERSION], "defaults": defaults, "curve": []}
    kind, name, *settings = name.split("/")
    plugin = registry.load(kind, name)
    settings += [f"{key}={value}" for key, value in SMALL.items() if key in plugin.model_fields]
    (tested,) = plugins_under_test([plugin], [*settings, *STEADY.get(name, [])], harness)
    history = train(tested.trial(train={"eval_every": 1})).history
    return {
        "version": [NUMERICS_VERSION, plugin.version],
        "defaults": {item["name"]: item["default"] for item in describe(plugin)["settings"]},
        "curve": [round(row["val.loss"], 6) for row in history],
    }


def changes(pinned, found):
    """What would give other numbers under the pinned version's trial keys."""
    defaults = found["defaults"]
    changed = [key for key, was in pinned["defaults"].items() if defaults.get(key, ...) != was]
    if found["curve"] != pytest.approx(pinned["curve"], abs=TOLERANCE):
        changed.append("the loss curve")
    return changed


def updated(pinned, found):
    if pinned is None or pinned["version"] != found["version"]:
        return found
    return pinned | {"defaults": found["defaults"] | pinned["defaults"]}


if __name__ == "__main__":
    pins = json.loads(FILE.read_bytes()) if FILE.exists() else {}
    with Harness() as harness:
        pins = {name: updated(pins.get(name), measure(name, harness)) for name in names()}
    lines = (f" {json.dumps(name)}: {json.dumps(pin)}" for name, pin in pins.items())
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
