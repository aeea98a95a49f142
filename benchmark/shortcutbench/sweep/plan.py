"""From validated runs to keyed trials: this is where data and backbones are first looked at."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from shortcutbench.data.dataset import Data, DataCard, Dataset
from shortcutbench.errors import SettingError, under
from shortcutbench.evaluate.metrics import Metrics
from shortcutbench.files import cache_folder
from shortcutbench.hashing import digest
from shortcutbench.models.model import SIZE_KEYS, Model
from shortcutbench.models.source import BackboneSource, find_backbone
from shortcutbench.models.tuning import Tuning
from shortcutbench.store.formats import Manifest
from shortcutbench.store.recording import describe
from shortcutbench.sweep.resources import Machine
from shortcutbench.sweep.run_settings import ModelKeys, RunSettings, located, read_model
from shortcutbench.sweep.tree import Node, plain
from shortcutbench.train.method import Method
from shortcutbench.train.run import score_split
from shortcutbench.train.stages import stages_of
from shortcutbench.train.trial import Trial, under_stage

KEYS_OF_ONE_MODALITY = {
    "model.image_size": "images",
    "model.max_length": "texts",
    "train.augment": "images",
}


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

        def check(trial: Trial) -> None:
            recipe, adapts = trial.recipe, type(trial.method).adapt
            memory_savers = (recipe.activation_checkpointing, recipe.uses_micro_batches)
            if (kind := (repr(trial.model), adapts, memory_savers)) not in checked:
                checked.add(kind)
                trial.build_model(cached=trial.inputs.done)
            for name, earlier in trial.earlier_runs.items():
                if earlier.model != trial.model:
                    with under_stage(name):
                        check(earlier)

        for key in keys:
            with located(self.settings[key].tree):
                check(self.trials[key])


class Planner:
    """Reads each dataset and finds each backbone once."""

    def __init__(
        self, machine: Machine, find: Callable[[str, Path], BackboneSource] = find_backbone
    ) -> None:
        self._machine = machine
        self._cache = cache_folder()
        self._loaded: dict[str, tuple[Data, Metrics]] = {}
        self._find_backbone = cache(find)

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
        _check_keys_of_one_modality(settings, trials)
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
        model = self._model(run.model, run.tuning, run.tree.find("model.backbone"))
        stage_models = dict(self._stage_models(run, method, data.card))
        recipe = run.recipe
        if data.card.modality == "texts":
            recipe = recipe.model_copy(update={"augment": False})
        for seed in run.seeds:
            parts = (run.dataset, data.card, model, method, recipe, run.select)
            yield Trial(*parts, seed, self._cache, stage_models)

    def _model(self, keys: ModelKeys, tuning: Tuning, written: Node) -> Model:
        with under("model.backbone"):
            backbone = self._find_backbone(keys.backbone, written.place.folder)
        return Model(backbone, getattr(keys, SIZE_KEYS[backbone.modality]), tuning)

    def _stage_models(
        self, run: RunSettings, method: Method, card: DataCard
    ) -> Iterator[tuple[str, Model]]:
        for name, earlier in method.stages().items():
            yield from self._stage_models(run, earlier.method.resolve(card), card)
            if earlier.model is not None:
                path = (
                    f"method.{name}.backbone" if "backbone" in earlier.model else "model.backbone"
                )
                with under_stage(name):
                    keys, tuning = read_model(run.model.model_dump() | dict(earlier.model))
                    yield digest(earlier.model), self._model(keys, tuning, run.tree.find(path))


def _check_keys_of_one_modality(
    runs: Mapping[str, RunSettings], trials: Mapping[str, Trial]
) -> None:
    modalities = {trial.card.modality for trial in trials.values()}
    for path, modality in KEYS_OF_ONE_MODALITY.items():
        block, key = path.split(".")
        for run in runs.values() if modality not in modalities else ():
            if key in plain(run.tree.find(block)):
                raise run.tree.find(path).place.error(
                    f"{path}: no run uses it, since no dataset holds {modality}. Remove it."
                )


def _load(dataset: Dataset) -> tuple[Data, Metrics]:
    """The data, and the val metrics of a model that knows nothing: they show which are defined."""
    with under("dataset"):
        data = dataset.load()
    no_opinion = np.zeros((len(data.splits["val"]), len(data.classes)), dtype=np.float32)
    return data, score_split(data, "val", no_opinion)
