"""The stages that a trial needs, and those among them that are training runs themselves."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from shortcutbench.data.dataset import load_planned
from shortcutbench.stage import OnProgress, Stage
from shortcutbench.train.loop import Loop
from shortcutbench.train.trial import Trial


@dataclass(frozen=True)
class EarlierRunStage(Stage):
    """Stores the last step's logits on the training split."""

    trial: Trial

    kind = "earlier_runs"

    @property
    def label(self) -> str:
        return f"earlier run of {self.trial.method.name}, seed {self.trial.seed}"

    @property
    def needs(self) -> tuple[Stage, ...]:
        return stages_of(self.trial)

    def identity(self) -> dict[str, Any]:
        return self.trial.identity()

    def write(self, folder: Path, device: str, on_progress: OnProgress) -> None:
        loop = start_loop(self.trial, device)
        for _ in loop.run(on_progress):
            pass
        np.save(folder / "train.npy", loop.predict("train"))


def stages_of(trial: Trial) -> tuple[Stage, ...]:
    return (trial.inputs, *_earlier_stages(trial).values())


def start_loop(trial: Trial, device: str) -> Loop:
    """A loop at step 0. The trial's stages must be done."""
    stage_logits = {
        name: torch.from_numpy(np.load(stage.folder / "train.npy")).to(device)
        for name, stage in _earlier_stages(trial).items()
    }
    train = load_planned(trial.dataset, trial.card.fingerprint).splits["train"]
    return Loop(trial, train, device, stage_logits)


def _earlier_stages(trial: Trial) -> dict[str, EarlierRunStage]:
    return {name: EarlierRunStage(trial.cache, run) for name, run in trial.earlier_runs.items()}
