"""The best frozen backbone that this machine can run over the data in a few minutes."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from shortcutbench.data.splits import Data
from shortcutbench.data.texts import Texts
from shortcutbench.sweep.machine import Machine

BACKBONES = Path(__file__).with_name("backbones.yaml")
SECONDS = 300
CORE_GFLOPS = 50
GPU_GFLOPS = 5_000
"""Nominal, since a measured speed would let two runs on one machine choose differently."""
FOREIGN_LETTERS = 0.005
"""The share of letters outside ASCII that names and loanwords give an English text, at most."""
SAMPLED_TEXTS = 2_000


def choose_model(data: Data, machine: Machine) -> dict[str, Any]:
    """The keys of `model` that name the backbone and size its inputs."""
    inputs = data.splits["train"].inputs
    is_foreign = isinstance(inputs, Texts) and _has_foreign_letters(inputs)
    listed = YAML(typ="safe", pure=True).load(BACKBONES)
    options = listed["texts_beyond_english" if is_foreign else inputs.modality]
    cores = min(machine.cpus, machine.max_threads or machine.cpus)
    speed = GPU_GFLOPS if machine.gpus else cores * CORE_GFLOPS
    affordable = SECONDS * speed / sum(map(len, data.splits.values()))
    return next((own for own in options if own["gflop"] <= affordable), options[-1])["model"]


def _has_foreign_letters(texts: Texts) -> bool:
    stride = 1 + len(texts) // SAMPLED_TEXTS
    sample = "".join(text for side in (texts.first, texts.second or ()) for text in side[::stride])
    letters = [*filter(str.isalpha, sample)]
    return sum(not letter.isascii() for letter in letters) > FOREIGN_LETTERS * len(letters)
