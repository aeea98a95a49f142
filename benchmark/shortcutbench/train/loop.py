"""The one training loop, for every method and device."""

import random
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from shortcutbench import migrations
from shortcutbench.data.splits import Codes, Data
from shortcutbench.errors import DivergedError
from shortcutbench.models.classifier import use_precision
from shortcutbench.stage import Context
from shortcutbench.train.batches.examples import Examples, lent_validation_rows
from shortcutbench.train.batches.iterator import BatchIterator
from shortcutbench.train.checkpoint import Checkpoints
from shortcutbench.train.evaluated_weights import EvaluatedWeights
from shortcutbench.train.method_state import load_method_state, method_state
from shortcutbench.train.sources.base import GroupSource
from shortcutbench.train.trainer import Trainer
from shortcutbench.train.trial import Trial
from shortcutbench.train.updates.monitor import Monitor

Logits = NDArray[np.float32]


@dataclass(frozen=True)
class StageOutputs:
    tensors: Mapping[str, Mapping[str, Tensor]]
    weights: dict[str, Tensor] | None
    """Those of the earlier run that the trial continues, if any."""


class StepSelector(Protocol):
    """Evaluates the model while it trains, and remembers its best steps."""

    def evaluate(self, train_means: dict[str, float]) -> None: ...

    def state(self) -> dict[str, Any]: ...

    def load_state(self, state: dict[str, Any]) -> None: ...


class Loop:
    def __init__(self, trial: Trial, data: Data, device: str, stages: StageOutputs) -> None:
        _reset_process_state(trial.seed, device)
        _keep_freed_memory()
        use_precision(trial.recipe.precision, device)
        self._trial = trial
        self.data = data
        """As training and selection see it."""
        self._device = device
        self.known_logits: dict[str, Logits] = {}
        """By split, the next answer of `predict`, if a pack has computed it with the others'."""
        self._splits: dict[str, Examples] = {}
        self._features: dict[str, Tensor] | None = None
        # A copy, so that no state passes between the trials that share a process.
        self.method = trial.method.model_copy(deep=True)
        self.model = trial.build_model(self.method, cached=True, start=stages.weights).to(device)
        train = self._examples("train", grouped=self.method.needs_groups)
        lent = None
        if self.method.trains_on_validation:
            lent = self._examples("val", lent_validation_rows(data, trial.seed), grouped=True)
        self.monitor = Monitor(trial.card.train_groups, train._host_groups, device)
        self.trainer = Trainer(
            self.model, trial.recipe, trial.seed, train, lent, self.monitor, stages.tensors
        )
        self.evaluated = EvaluatedWeights(self.method, self.trainer)

        started = time.perf_counter()
        self.method.setup(self.trainer)
        if self.trainer.epochs:
            self.trainer._epochs = self.method.count_epochs(self.trainer, self.trainer.epochs)
        plan, epochs = partial(self.method.plan, self.trainer), self.trainer.epochs or 0
        self.batches = BatchIterator(plan, trial.recipe, epochs, bool(self.model.batch_norms))
        self.trainer.total_steps = self.batches.total_steps * self.method.takes_steps
        self.train_seconds = 0.0 if self.method.takes_steps else time.perf_counter() - started

    def run(self) -> Iterator[dict[str, float] | None]:
        """Yield after every step: at an evaluation, the training means since the last one."""
        trainer = self.trainer
        if not trainer.total_steps:
            yield {}
            return
        trainer._learners[0]._optimizer.zero_grad()  # It is made here, outside the steps' time.
        while trainer.step < trainer.total_steps:
            started = time.perf_counter()
            self._take_step()
            trainer.step += 1
            self.evaluated.after_step()
            means = None
            if trainer.step in self.batches.evaluation_steps:
                means = self.training_means()  # Waits for the device, so its time counts below.
            self.train_seconds += time.perf_counter() - started
            yield means

    def run_resumably(
        self, checkpoint: Path, context: Context, selector: StepSelector | None = None
    ) -> int:
        """Train to the end, from the checkpoint if there is one. Returns that checkpoint's step."""
        checkpoints = Checkpoints(checkpoint, context)
        if state := checkpoints.load():
            self.load_state(state["loop"] if selector else state)
            if selector:
                selector.load_state(state["choices"])
            context.cost.seconds += self.train_seconds
        del state  # It would be one more copy of the weights on the device.
        trainer, resumed_from_step = self.trainer, self.trainer.step
        for train_means in self.run():
            if selector and train_means is not None:
                with self.evaluated.applied():
                    selector.evaluate(train_means)
            if trainer.step and checkpoints.is_due():
                own = self.state()
                checkpoints.save({"loop": own, "choices": selector.state()} if selector else own)
            context.on_progress(trainer.step, trainer.total_steps)
        self.method.finish(trainer)
        self.evaluated.apply()  # An earlier run passes these on.
        return resumed_from_step

    def training_means(self) -> dict[str, float]:
        """Since the last call."""
        means = self.monitor.flush()
        self._check_finite("the training loss", np.array([*means.values()]))
        return means

    def use_variant(self, trial: Trial) -> None:
        assert trial.variants
        with torch.no_grad():
            self.method.use_variant(self.model, trial.variants.values[trial.variant])

    @contextmanager
    def keeping_features(self) -> Iterator[None]:
        """While only the head changes, each split is encoded once."""
        self._features = {}
        yield
        self._features = None

    def inputs(self, split: str) -> Tensor:
        """All of them at once, which suits only vectors."""
        return (examples := self._whole(split)).batch(np.arange(len(examples))).inputs

    def features(self, split: str) -> Tensor:
        kept = {} if self._features is None else self._features
        if split not in kept:
            kept[split] = self.trainer.infer(self._whole(split)).features
        return kept[split]

    def outputs(self) -> dict[str, Tensor]:
        """What a later run gets of this one."""
        own = {name: tensor.cpu() for name, tensor in self.method.outputs(self.trainer).items()}
        return own | {"logits": torch.from_numpy(self.predict("train"))}

    def assign(self) -> tuple[dict[str, Tensor], float]:
        """Of a source that has run: its attributes by split, and its score."""
        source = self.method
        assert isinstance(source, GroupSource)
        train, val = source.assign(self.trainer, self._examples("val", grouped=source.needs_groups))
        return {"train": train, "val": val}, source.score(self.trainer)

    def predict(self, split: str, rows: Codes | None = None) -> Logits:
        if rows is None and split in self.known_logits:
            logits = self.known_logits.pop(split)
        elif rows is None and self._features is not None:
            with torch.no_grad():
                logits = self.model.head.eval()(self.features(split)).cpu().numpy()
            self.model.train()
        else:
            examples = self._whole(split) if rows is None else self._examples(split, rows)
            logits = self.trainer.infer(examples).logits.cpu().numpy()
        self._check_finite("the model's output", logits)
        return logits

    def state(self) -> dict[str, Any]:
        """All that the steps to come depend on."""
        on_gpu = self._device != "cpu"
        return {
            "trainer": self.trainer._state(),
            **method_state(self.method, self.model),
            "timetable": self.batches.state(),
            "mean_weights": self.evaluated.mean,
            "monitor": self.monitor.sums,
            "train_seconds": self.train_seconds,
            "random": torch.get_rng_state(),
            "device_random": torch.cuda.get_rng_state(self._device) if on_gpu else None,
        }

    def load_state(self, state: dict[str, Any]) -> None:
        state = migrations.loop_state(state)
        self.trainer._load_state(state["trainer"])
        load_method_state(self.method, self.model, state)
        self.batches.load_state(state["timetable"])
        self.evaluated.mean = state["mean_weights"]
        self.monitor.sums.copy_(state["monitor"])
        self.train_seconds = state["train_seconds"]
        torch.set_rng_state(state["random"])
        if self._device != "cpu" and state["device_random"] is not None:
            torch.cuda.set_rng_state(state["device_random"], self._device)

    def _whole(self, split: str) -> Examples:
        if split not in self._splits:
            self._splits[split] = self._examples(split)
        return self._splits[split]

    def _examples(self, split: str, rows: Codes | None = None, grouped: bool = False) -> Examples:
        rows = np.arange(len(self.data.splits[split])) if rows is None else rows
        return Examples(self.data, split, rows, self._trial.inputs, self._device, grouped)

    def _take_step(self) -> None:
        trainer = self.trainer
        try:
            batch = trainer.draw(trainer.train, self.batches.next_batch())
            trainer.train._read_ahead(self.batches.upcoming())
            self.method.step(trainer, batch)
        except Exception as error:
            # Solvers raise obscure errors on such input. Looking first would make the host wait.
            if not all(part.isfinite().all() for part in trainer._solver_input):
                problem = f"a group's loss or gradient is not finite at step {trainer.step + 1}"
                raise DivergedError(problem) from error
            raise

    def _check_finite(self, what: str, values: NDArray[np.floating]) -> None:
        if not np.isfinite(values).all():
            raise DivergedError(f"{what} is not finite by step {self.trainer.step}")


def _reset_process_state(seed: int, device: str) -> None:
    """Workers are reused, and an earlier trial may have changed any of these."""
    random.seed(seed)
    np.random.seed(seed)
    if device == "cpu":  # Seeding every kind of device takes a millisecond.
        torch.default_generator.manual_seed(seed)
    else:
        torch.manual_seed(seed)
    torch.set_default_dtype(torch.float32)
    torch.set_grad_enabled(True)
    torch.backends.cudnn.benchmark = False


@cache
def _keep_freed_memory() -> None:
    """Otherwise glibc hands a step's tensors back to the system, and the next step faults them in.

    It keeps twice as much as the largest block under 32 MiB that was ever freed: see mallopt(3).
    """
    np.empty(31 * 2**20, np.uint8)
