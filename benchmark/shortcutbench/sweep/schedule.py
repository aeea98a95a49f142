"""What a sweep still has to do, in waves: each stage comes before all that needs it."""

import logging
import math
from collections import Counter
from collections.abc import Set
from dataclasses import dataclass, replace
from functools import cache

from shortcutbench.config.resources import Resources
from shortcutbench.inputs.features import FeatureStage
from shortcutbench.inputs.stage import InputStage
from shortcutbench.records.folder import SweepFolder
from shortcutbench.records.naming.labels import trial_names
from shortcutbench.stage import Stage
from shortcutbench.sweep.jobs import Building, Job
from shortcutbench.sweep.plan import Plan
from shortcutbench.sweep.recording import Member, Recording
from shortcutbench.sweep.reselection import find_twins
from shortcutbench.sweep.upkeep import is_due
from shortcutbench.train.packs.fitness import has_light_steps
from shortcutbench.train.stages import EarlierRunStage, stages_of
from shortcutbench.train.trial import Trial

SETUP_STEPS = 100
"""A job's setup, evaluations and record take about as long as so many light steps."""

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Schedule:
    data_stages: list[Job]
    """The stages that need no other. They read every image, and so find the bad ones."""
    later_stages: list[list[Job]]
    trials: list[Job]
    settled: dict[str, Member]
    """By key, the trials that need no job."""
    needs: dict[str, list[str]]
    """By job key, the keys of the stages that must be done first."""
    names: dict[str, str]
    """By key, for all the sweep's trials."""
    all_stages: list[Stage]
    """Those that are done too."""

    @property
    def stages(self) -> list[Job]:
        return [job for wave in (self.data_stages, *self.later_stages) for job in wave]


def schedule(
    plan: Plan, folder: SweepFolder, size: int, checkpoint_seconds: float, prunable: Set[str]
) -> Schedule:
    """`size` counts the trials of the whole sweep, and `prunable` may be stopped early."""
    stages: dict[str, tuple[Stage, Resources]] = {}
    needs: dict[str, list[str]] = {}
    expected = {record.info.key: record for record in folder.expected_records()}
    missing = [key for key, record in expected.items() if is_due(plan.trials[key], record)]
    if tied := sum(expected[key].is_settled() for key in missing):
        message = "%d finished trials kept the first of some tied steps, and are trained again."
        logger.warning(message, tied)
    wanted: set[str] = set()
    is_published = cache(lambda key: stages[key][0].is_published)

    def visit(key: str, needed: tuple[Stage, ...], resources: Resources, want: bool) -> None:
        needs[key] = [stage.key for stage in needed]
        for stage in needed:
            stages.setdefault(stage.key, (stage, resources))
            if want and not is_published(stage.key):
                wanted.add(stage.key)
            # A trial's cost counts those of a finished stage too.
            visit(stage.key, stage.needs, resources, want)

    unsettled = set(missing)
    for key, trial in plan.trials.items():
        visit(key, stages_of(trial), plan.settings[key].resources, key in unsettled)

    # Shares go by the whole sweep, not by what is missing, so that a rerun uses the same threads.
    widths = Counter(_depth(stage) for stage, _ in stages.values())
    waves: list[list[Job]] = [[] for _ in widths]
    for key, (stage, resources) in stages.items():
        if key in wanted:
            if stage.folder.exists() and not stage.done:
                logger.warning("%s is damaged, and is built again: %s", stage.folder, stage.label)
            asked = resources if stage.runs_a_model else resources.model_copy(update={"gpus": 0})
            workers = min(stage.max_workers, plan.machine.workers(asked))
            request = plan.machine.request(asked, max(workers, widths[_depth(stage)]))
            first = Job(key, stage.label, request, Building(stage), checkpoint_seconds)
            if resources == Resources() and not request.gpus:
                first = replace(first, light_steps=_light_steps_of_stage(stage))
            others = [
                replace(first, key=f"{key}+{n}", label=f"{stage.label}, worker {n} of {workers}")
                for n in range(2, workers + 1)
            ]
            needs |= {job.key: needs[key] for job in others}
            waves[_depth(stage)] += [first, *others]

    names = trial_names(list(plan.manifest.trials.values()))
    twins = find_twins(folder, missing)
    if twins:
        logger.info("%d trials select among stored weights, and take no training step", len(twins))
    trials = []
    for key in missing:
        trial, record = plan.trials[key], folder.record(key)
        if damaged := record.damaged_file():
            logger.warning("%s is missing or damaged, so %s is trained again.", damaged, names[key])
        is_light = isinstance(trial.inputs, FeatureStage)
        request = plan.machine.request(plan.settings[key].resources, size, is_light)
        work = Recording((trial,), (record,), twins.get(key))
        job = Job(key, names[key], request, work, checkpoint_seconds, key in prunable)
        # A sweep that sets its resources, or stops trials early, counts on workers.
        if plan.settings[key].resources == Resources() and not (request.gpus or job.is_prunable):
            job = replace(job, light_steps=_light_steps(trial))
        trials.append(job)
    all_stages = sorted((stage for stage, _ in stages.values()), key=_depth)
    settled = {k: (plan.trials[k], record) for k, record in expected.items() if k not in unsettled}
    return Schedule(waves[0], waves[1:], trials, settled, needs, names, all_stages)


def _light_steps(trial: Trial) -> float:
    if not has_light_steps(trial):
        return math.inf
    recipe, examples = trial.recipe, trial.card.loaded_sizes["train"]
    steps = recipe.steps or (recipe.epochs or 0) * examples / recipe.batch_size
    return SETUP_STEPS + steps * trial.method.takes_steps


def _light_steps_of_stage(stage: Stage) -> float:
    if isinstance(stage, EarlierRunStage):
        return _light_steps(stage.trial)
    is_of_vectors = isinstance(stage, InputStage) and stage.card.modality == "vectors"
    return SETUP_STEPS if is_of_vectors else math.inf


def _depth(stage: Stage) -> int:
    return max((1 + _depth(needed) for needed in stage.needs), default=0)
