"""From validated runs to keyed trials: this is where data and backbones are first looked at."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from shortcutbench.data.dataset import Data, Dataset
from shortcutbench.errors import SettingError, under
from shortcutbench.evaluate.metrics import Metrics
from shortcutbench.files import cache_folder
from shortcutbench.models.model import Model
from shortcutbench.models.source import find_backbone
from shortcutbench.store.formats import Manifest
from shortcutbench.store.recording import describe
from shortcutbench.sweep.resources import Machine
from shortcutbench.sweep.run_settings import RunSettings, located
from shortcutbench.train.run import score_split
from shortcutbench.train.stages import stages_of
from shortcutbench.train.trial import Trial


@dataclass(frozen=True)
class Plan:
    manifest: Manifest
    trials: dict[str, Trial]
    settings: dict[str, RunSettings]
    """By key: the run that first asked for each trial."""
    machine: Machine

    def check_models(self, keys: Iterable[str]) -> None:
        """Build each distinct model once, so that one that cannot work stops the sweep up front."""
        checked = set()
        for key in keys:
            trial, recipe = self.trials[key], self.trials[key].recipe
            adapts = type(trial.method).adapt
            kind = (
                repr(trial.model),
                adapts,
                recipe.activation_checkpointing,
                recipe.uses_micro_batches,
            )
            if kind not in checked:
                checked.add(kind)
                with located(self.settings[key].tree):
                    trial.build_model(cached=trial.inputs.done)


class Planner:
    """Reads each dataset and finds each backbone once."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._cache = cache_folder()
        self._loaded: dict[str, tuple[Data, Metrics]] = {}
        self._find_backbone = cache(find_backbone)

    def plan(self, name: str, rows: Iterable[Iterable[RunSettings]]) -> Plan:
        trials: dict[str, Trial] = {}
        settings: dict[str, RunSettings] = {}
        # Ignored keys and repeated draws can make rows or draws equal; they then count once.
        keyed_rows: dict[tuple[tuple[str, ...], ...], None] = {}
        for row in rows:
            draws: dict[tuple[str, ...], None] = {}
            for run in row:
                seeded = {trial.key: trial for trial in self.trials(run)}
                draws[tuple(seeded)] = None
                for key in (key for key in seeded if key not in trials):
                    trials[key], settings[key] = seeded[key], run
            keyed_rows[tuple(draws)] = None
        manifest = Manifest(
            name=name,
            rows=[[list(draw) for draw in row] for row in keyed_rows],
            trials={key: describe(trial) for key, trial in trials.items()},
        )
        return Plan(manifest, trials, settings, self._machine)

    def trials(self, run: RunSettings) -> list[Trial]:
        """One for each seed."""
        with located(run.tree):
            trials = list(self._trials(run))
            stages_of(trials[0])  # Declaring them checks their settings.
        return trials

    def _trials(self, run: RunSettings) -> Iterator[Trial]:
        self._machine.check(run.resources)
        # By repr, since settings that hold lists cannot be hashed.
        if repr(run.dataset) not in self._loaded:
            self._loaded[repr(run.dataset)] = _load(run.dataset)
        data, blind_metrics = self._loaded[repr(run.dataset)]
        with under("method"):
            method = run.method.resolve(data.card)
        for rule in run.select:
            if rule.score(blind_metrics) is None:
                raise SettingError(
                    "select", f"{rule.name} is undefined on this val split. Choose another rule."
                )
        with under("model.backbone"):
            folder = run.tree.find("model.backbone").place.folder
            backbone = self._find_backbone(run.model.backbone, folder)
        model = Model(backbone, run.model.image_size, run.tuning)
        for seed in run.seeds:
            yield Trial(
                run.dataset, data.card, model, method, run.recipe, run.select, seed, self._cache
            )


def _load(dataset: Dataset) -> tuple[Data, Metrics]:
    """The data, and the val metrics of a model that knows nothing: they show which are defined."""
    with under("dataset"):
        data = dataset.load()
    no_opinion = np.zeros((len(data.splits["val"]), len(data.classes)), dtype=np.float32)
    return data, score_split(data, "val", no_opinion)
