"""From validated runs to keyed trials: this is where data and backbones are first looked at."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from shortcutbench.config.run_settings import ModelKeys, RunSettings, located, read_model
from shortcutbench.config.tree import to_python
from shortcutbench.data.dataset import Dataset
from shortcutbench.data.loading import known_data
from shortcutbench.data.splits import Data, DataCard
from shortcutbench.data.views import with_placeholder_attributes
from shortcutbench.errors import SettingError, error_prefix, suggest
from shortcutbench.evaluate.metrics import Metrics, registered_metrics
from shortcutbench.evaluate.selection import Rule, split_of
from shortcutbench.evaluate.splits import score_split
from shortcutbench.files import cache_folder
from shortcutbench.models.backbones.architecture import Architecture, ArchitectureSource
from shortcutbench.models.backbones.pretrained import BF16_WEIGHTS, PretrainedSource, find_backbone
from shortcutbench.models.backbones.source import BackboneSource
from shortcutbench.models.checkpoint_model import with_own_head
from shortcutbench.models.model import SIZE_KEYS, Model
from shortcutbench.models.tunings.base import Tuning
from shortcutbench.records.formats import Manifest
from shortcutbench.sweep.duplicates import Duplicates
from shortcutbench.sweep.machine import Machine
from shortcutbench.sweep.recording import describe
from shortcutbench.sweep.warnings import PlanningWarnings
from shortcutbench.train.compatibility import check_batch_norm, check_known_attributes
from shortcutbench.train.method import EarlierRun
from shortcutbench.train.sources.base import GroupSource
from shortcutbench.train.trial import Inference, Trial

logger = logging.getLogger(__name__)

KEYS_OF_ONE_MODALITY = {
    "dataset.framing": "images",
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

    def check_models(self, keys: Iterable[str], call: Callable[[Callable[[], Any]], Any]) -> None:
        """Build each distinct model once, so that one that cannot work stops the sweep up front.

        `call` does that where the trials will run. A large model is left to its first trial.
        """
        checked = set()

        def check(trial: Trial) -> None:
            recipe, method = trial.recipe, type(trial.method)
            needs: tuple[object, ...] = (method.adapt, method.needs_trained_features)
            memory_savers = (recipe.activation_checkpointing, recipe.uses_micro_batches)
            needs += (recipe.batch_size == 1,)
            if (
                kind := (repr(trial.model.identity()), trial.model.size, needs, memory_savers)
            ) not in checked:
                checked.add(kind)
                backbone = trial.model.backbone
                if not (isinstance(backbone, PretrainedSource) and backbone.is_large):
                    call(partial(try_model, trial))
            for name, earlier in trial.earlier_runs.items():
                if earlier.model is not trial.model:
                    with _stage_error_prefix(f"method.{name}"):
                        check(earlier)
            for run in trial.inference.runs if trial.inference else ():
                with _stage_error_prefix("groups"):
                    check(run)

        for key in keys:
            with located(self.settings[key].tree):
                check(self.trials[key])


class Planner:
    """Reads each dataset and finds each backbone once."""

    def __init__(
        self,
        machine: Machine,
        find: Callable[[str, Path], PretrainedSource] = find_backbone,
        cache_in: Path | None = None,
    ) -> None:
        self.machine = machine
        self._cache = cache_in or cache_folder()
        self._loaded: dict[str, tuple[Data, Data]] = {}
        """By dataset: with its true groups, and with those that are known."""
        self._seen: dict[str, tuple[DataCard, Metrics]] = {}
        self._metrics = tuple(registered_metrics().values())
        self._duplicates = Duplicates()
        self._note_dropped_head = cache(_note_dropped_head)
        self._warnings = PlanningWarnings()
        self._find_backbone = cache(find)

    def plan(self, name: str, rows: Iterable[Iterable[RunSettings]]) -> Plan:
        trials: dict[str, Trial] = {}
        settings: dict[str, RunSettings] = {}
        # Rows or configurations that turn out equal, as through ignored keys, count once.
        keyed_rows: dict[tuple[tuple[str, ...], ...], None] = {}
        for row in chain.from_iterable(map(self._by_variant, rows)):
            configurations: dict[tuple[str, ...], None] = {}
            for run, of_seeds in row:
                seeded = {trial.key: trial for trial in of_seeds}
                configurations[tuple(seeded)] = None
                for key in (key for key in seeded if key not in trials):
                    trials[key], settings[key] = seeded[key], run
            _check_same_validation_groups([keys[0] for keys in configurations], trials, settings)
            if configurations:
                keyed_rows[tuple(configurations)] = None
        _check_keys_of_one_modality(settings, trials)
        self._duplicates.check()
        manifest = Manifest(
            name=name,
            rows=[[list(configuration) for configuration in row] for row in keyed_rows],
            trials={
                key: describe(trial, self._data(trial.dataset)[0].card, self._warnings.of(trial))
                for key, trial in trials.items()
            },
        )
        return Plan(manifest, trials, settings, self.machine)

    def trials(self, run: RunSettings) -> list[Trial]:
        """One for each seed. Of a method with variants, the first."""
        with located(run.tree):
            self.machine.check(run.resources)
            card, blind_metrics = self._as_seen(run.dataset, run.source)
            check_known_attributes(run.method, run.recipe, card)
            with error_prefix("method"):
                method = run.method.resolve(card)
            for rule in run.select:
                self._check_rule(rule, run, card, blind_metrics)
            model = self._model(run.model, run.architecture, run.tuning, _folder(run), card)
            with error_prefix("model.tuning"):
                recipe = run.recipe.completed(model.default_recipe(card), card.size("train"))
            if card.modality != "images":
                recipe = recipe.model_copy(update={"augment": False})
            parts = (run.dataset, card, model, method, recipe, run.select)
            seeded = (Trial(*parts, seed, self._cache, self._metrics) for seed in run.seeds)
            grouped = (self._with_inference(trial, run) for trial in seeded)
            whole = (self._with_earlier_runs(trial, run) for trial in grouped)
            return [self._duplicates.first_like(trial, run) for trial in whole]

    def data_of(self, trial: Trial) -> Data:
        """With its true groups."""
        return self._data(trial.dataset)[0]

    def _check_rule(self, rule: Rule, run: RunSettings, card: DataCard, blind: Metrics) -> None:
        if (split := split_of(rule.name)) != "val":
            true = self._data(run.dataset)[0]
            if split not in true.splits:
                problem = f"the data has no split {split}. {suggest(split, true.splits)}"
                raise SettingError("select", problem)
            if rule.needs_groups and (run.source or run.dataset.known_attributes):
                raise SettingError(
                    "select",
                    f"{rule.name} would read true attributes, which this run hides or infers. "
                    f"Choose a rule that reads none, such as {split}.worst_class_acc.",
                )
            blind = _blind_metrics(true, split)
        if rule.score(blind) is None:
            remedy = "Choose another rule"
            if rule.needs_groups and card.unknown:
                remedy += ", such as worst_class_acc, or infer groups with `groups: xrm`"
            problem = f"{rule.name} is undefined on this {split} split. {remedy}."
            raise SettingError("select", problem)

    def _by_variant(
        self, row: Iterable[RunSettings]
    ) -> list[list[tuple[RunSettings, list[Trial]]]]:
        """Each variant is a row of its own, and chooses its own configuration."""
        rows: dict[int, list[tuple[RunSettings, list[Trial]]]] = defaultdict(list)
        for run in row:
            of_seeds = [trial.with_its_variants() for trial in self.trials(run)]
            for variant, trials in enumerate(zip(*of_seeds, strict=True)):
                rows[variant].append((run, [*trials]))
        return [*rows.values()]

    def _data(self, dataset: Dataset) -> tuple[Data, Data]:
        # By repr, since settings that hold lists cannot be hashed.
        if repr(dataset) not in self._loaded:
            with error_prefix("dataset"):
                true = self._warnings.load(dataset)
                self._loaded[repr(dataset)] = true, known_data(dataset, true)
        return self._loaded[repr(dataset)]

    def _as_seen(self, dataset: Dataset, source: GroupSource | None) -> tuple[DataCard, Metrics]:
        """With the blind metrics of its val split."""
        if (key := repr((dataset, source))) not in self._seen:
            _, data = self._data(dataset)
            if source:
                with error_prefix("groups"):
                    names = source.resolve(data.card).attributes(data.card)
                    data = with_placeholder_attributes(data, names)
            self._seen[key] = data.card, _blind_metrics(data, "val")
        return self._seen[key]

    def _with_inference(self, trial: Trial, run: RunSettings) -> Trial:
        if not run.source:
            return trial
        known = self._data(run.dataset)[1].card
        with _stage_error_prefix("groups"):
            stages = [candidate._as_run() for candidate in run.source.candidates()]
            runs = (self._earlier_run("groups", own, trial, known, run) for own in stages)
            inference = Inference(run.source, tuple(self._with_earlier_runs(r, run) for r in runs))
        return replace(trial, inference=inference, unresolved=run.method)

    def _with_earlier_runs(self, trial: Trial, run: RunSettings) -> Trial:
        earlier = {}
        for name, stage in trial.method.stages().items():
            path = f"method.{name}"
            with _stage_error_prefix(path) if stage.model is not None else nullcontext():
                own = self._earlier_run(path, stage, trial, trial.card, run)
            own = replace(own, inference=trial.inference, unresolved=stage.method)
            earlier[name] = self._without_idle_source(self._with_earlier_runs(own, run))
        return replace(trial, earlier_runs=earlier)

    def _without_idle_source(self, earlier: Trial) -> Trial:
        """An earlier run that reads no groups serves every source."""
        if not earlier.inference or earlier.needs_groups or earlier.trains_on_validation:
            return earlier
        return replace(earlier, inference=None, card=self._data(earlier.dataset)[1].card)

    def _earlier_run(
        self, path: str, stage: EarlierRun, later: Trial, card: DataCard, run: RunSettings
    ) -> Trial:
        method, model = stage.method.resolve(card), later.model
        blamed = "train" if stage.model is not None or path == "groups" else "method"
        if stage.model is not None:
            path = f"{path}.backbone" if "backbone" in stage.model else "model.backbone"
            # These describe the trial's own backbone.
            own = run.model.model_dump(
                exclude_unset=True,
                exclude={"head", "weights"} if "backbone" in stage.model else None,
            )
            values, folder = own | dict(stage.model), _folder(run, path)
            model = self._model(*read_model(values, folder), folder, card)
        with error_prefix(blamed):
            recipe = stage.recipe(later.recipe, model.default_recipe(card), card.size("train"))
        return replace(later, card=card, model=model, method=method, recipe=recipe, select=())

    def _model(
        self,
        keys: ModelKeys,
        architecture: Architecture | None,
        tuning: Tuning,
        folder: Path,
        card: DataCard,
    ) -> Model:
        with error_prefix("model.backbone"):
            name = str(keys.backbone["name"])
            source = (
                ArchitectureSource(architecture)
                if architecture
                else self._find_backbone(name, folder)
            )
        if keys.weights == "bf16":
            if not isinstance(source, PretrainedSource) or source.open_clip:
                raise SettingError("model.weights", "bf16 is for timm's and transformers' models.")
            source = source.corrected(BF16_WEIGHTS)
        size = card.width or getattr(keys, SIZE_KEYS[card.modality])
        model = Model(source, card.modality, size, tuning)
        if keys.head.name == "new":
            if not architecture:
                self._note_dropped_head(source)
            return model
        keeps_size = not keys.model_fields_set.isdisjoint(model.sizing)
        with error_prefix("model.head"):
            return with_own_head(model, card.classes, keys.head.classes, keeps_size)


def _blind_metrics(data: Data, split: str) -> Metrics:
    """Those of a model that knows nothing, which show the ones that are defined."""
    no_opinion = np.zeros((len(data.splits[split]), len(data.classes)), dtype=np.float32)
    return score_split(data, split, no_opinion)


def try_model(trial: Trial) -> None:
    check_batch_norm(trial.build_model(cached=trial.inputs.done), trial.model, trial.recipe)


def _note_dropped_head(source: BackboneSource) -> None:
    if isinstance(source, PretrainedSource) and source.has_classification_head():
        logger.info(
            "%s has a classification head, but each trial starts with a new one. To keep it, set "
            "model.head: pretrained.",
            source.name,
        )


def _folder(run: RunSettings, path: str = "model.backbone") -> Path:
    return run.tree.find(path).location.folder


@contextmanager
def _stage_error_prefix(parent: str) -> Iterator[None]:
    """Blame the setting `parent`, which holds a stage's model keys and its `train`."""
    try:
        yield
    except SettingError as error:
        path = error.path.removeprefix("model.")
        raise SettingError(f"{parent}.{path}", error.problem) from error


def _check_same_validation_groups(
    rivals: list[str], trials: Mapping[str, Trial], runs: Mapping[str, RunSettings]
) -> None:
    """A search would otherwise prefer the configuration whose groups happen to be easiest."""
    compared = [trials[key] for key in rivals if any(r.needs_groups for r in trials[key].select)]
    if len({trial.validation_groups for trial in compared}) > 1:
        raise (
            runs[rivals[0]]
            .tree.find("groups")
            .location.error(
                "groups: a searched setting also changes the validation groups, so the "
                "configurations' scores cannot be compared. Give the source its own value, as in "
                "`groups: {name: xrm, train: {lr: 0.01}}`, or use a grid."
            )
        )


def _check_keys_of_one_modality(
    runs: Mapping[str, RunSettings], trials: Mapping[str, Trial]
) -> None:
    modalities = {trial.card.modality for trial in trials.values()}
    for path, modality in KEYS_OF_ONE_MODALITY.items():
        block, key = path.split(".")
        for run in runs.values() if modality not in modalities else ():
            if key in to_python(run.tree).get(block, ()):
                raise run.tree.find(path).location.error(
                    f"{path}: no run uses it, since no dataset holds {modality}. Remove it."
                )
