"""The one training loop, for every method and device."""

import random
import time
from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from shortcutbench.data.dataset import Split
from shortcutbench.errors import DivergedError
from shortcutbench.models.features import FeatureStage
from shortcutbench.stage import OnProgress
from shortcutbench.train.feed import Feed
from shortcutbench.train.monitor import Monitor
from shortcutbench.train.timetable import Timetable
from shortcutbench.train.trainer import Trainer
from shortcutbench.train.trial import Trial

Logits = NDArray[np.float32]


class Loop:
    def __init__(
        self, trial: Trial, train: Split, device: str, stage_logits: Mapping[str, Tensor]
    ) -> None:
        _reset_process_state(trial.seed)
        self._trial = trial
        self._device = device
        if isinstance(trial.inputs, FeatureStage):
            self.model = trial.inputs.build_head(trial.seed).to(device)
        else:
            self.model = trial.build_whole_model().to(device)
        # A copy, so that no state passes between the trials that share a process.
        self._method = trial.method.model_copy(deep=True)
        self._feed = Feed(
            train, trial.inputs, trial.recipe, trial.seed, device, self._method.needs_groups
        )
        self._monitor = Monitor(trial.card.train_groups, self._feed.groups)
        self.trainer = Trainer(
            self.model,
            trial.recipe,
            self._feed,
            self._monitor,
            trial.model.tuning.routes_examples,
            stage_logits,
        )
        self.train_seconds = 0.0

    def run(self, on_progress: OnProgress) -> Iterator[dict[str, float]]:
        """Train, pausing at each evaluation step to yield the training means since the last."""
        trainer, method = self.trainer, self._method
        method.setup(trainer)
        timetable = Timetable(
            partial(method.plan, trainer), self._trial.recipe, bool(self.model.batch_norms)
        )
        trainer.total_steps = timetable.total_steps
        resumed_at = time.perf_counter()
        for rows in timetable:
            method.step(trainer, self._feed.batch(rows, trainer.step))
            trainer.step += 1
            if trainer.step in timetable.evaluation_steps:
                means = self._monitor.flush()  # Waits for the device, so the time below is true.
                self.train_seconds += time.perf_counter() - resumed_at
                self._check_finite("the training loss", np.array([*means.values()]))
                yield means
                resumed_at = time.perf_counter()
            on_progress(trainer.step, trainer.total_steps)

    @torch.no_grad()
    def predict(self, split: str) -> Logits:
        inputs, recipe = self._trial.inputs, self._trial.recipe
        stored = inputs.open(split)
        # A pass without gradients fits a larger batch than training does.
        size = 4 * min(recipe.micro_batch_size or recipe.batch_size, recipe.batch_size)
        self.model.eval()
        parts = [
            self.model(inputs.prepare(torch.tensor(stored[at : at + size], device=self._device)))
            for at in range(0, len(stored), size)
        ]
        self.model.train()
        logits = torch.cat([part.logits for part in parts]).cpu().numpy()
        self._check_finite("the model's output", logits)
        return logits

    def _check_finite(self, what: str, values: NDArray[np.floating]) -> None:
        if not np.isfinite(values).all():
            raise DivergedError(f"{what} is not finite by step {self.trainer.step}")


def _reset_process_state(seed: int) -> None:
    """Workers are reused, and an earlier trial may have changed any of these."""
    random.seed(seed)
    np.random.seed(seed)
    torch.set_default_dtype(torch.float32)
    torch.set_grad_enabled(True)
    torch.set_float32_matmul_precision("highest")
    torch.backends.cudnn.benchmark = False
